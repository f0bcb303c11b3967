"""rescore: the best of each n-best list under a recurrent language model and the n-gram."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from asrtrain.base.destinations import HYPOTHESIS_DIR, check_not_inputs
from asrtrain.base.errors import UserError, counted, first_few
from asrtrain.base.files import write_lines
from asrtrain.base.logs import progress
from asrtrain.base.options import option
from asrtrain.base.outputs import MODEL_FILE, Output
from asrtrain.corpus.keyed_files import read_transcripts
from asrtrain.lang.texts import sentences_of
from asrtrain.lattice.lattice import Lattice
from asrtrain.lattice.weight_sweep import choose_weights
from asrtrain.lattice.weights import GridOptions, RankingOptions, Weights
from asrtrain.model.options import DeviceOptions
from asrtrain.runtime.decode_dir import DecodeDir, record_data_dir, recorded_data_dir
from asrtrain.scoring.errors import ErrorCounts, count_errors
from asrtrain.scoring.transcripts import TextTable
from asrtrain.steps.step import Step

if TYPE_CHECKING:
    from asrtrain.tasks.rnnlm.rescoring import Rescorer

log = logging.getLogger(__name__)

_PRODUCTS = ("text", "weights.conf", "tuning.txt")


@dataclass(frozen=True)
class RescoreOptions:
    """Rescoring."""

    n: int = option(100, "the most hypotheses for an utterance", at_least=1, below=2**31)
    rnnlm_weight: float = option(
        0.5, "the recurrent model's share of each word's probability", at_least=0, at_most=1
    )
    tune: Path | None = option(
        None,
        "held-out transcripts on which to choose --rnnlm-weight, --lm-weight and --word-penalty",
        affects_result=False,  # its content is fingerprinted instead
    )
    ranking: RankingOptions = RankingOptions()
    grid: GridOptions = GridOptions()
    hardware: DeviceOptions = DeviceOptions()


@Step
def rescore(
    decode_dir: Path, arpa: Path, rnnlm: Path, out: Path, options: RescoreOptions
) -> str | None:
    """Rescore the best hypotheses of each lattice with a recurrent language model.

    DECODE_DIR  a directory that decode wrote
    ARPA        the n-gram that its graph was built from
    RNNLM       a directory that train-rnnlm wrote
    OUT         the directory for the new text

    With --tune, the weights are chosen first and written to OUT/weights.conf, which rescore takes
    with --config. Neither language model may have been trained on those transcripts.
    """
    from asrtrain.nnet.device import choose_device
    from asrtrain.tasks.rnnlm.rescoring import Rescorer

    device = choose_device(options.hardware.device)
    decoded = DecodeDir(decode_dir)
    references: TextTable | None = read_transcripts(options.tune) if options.tune else None
    HYPOTHESIS_DIR.check(out)
    check_not_inputs([out / "text"], [options.tune])
    inputs: dict[str, Path | str] = {
        "the lattices": decoded.fingerprint,
        "the first pass's text": decode_dir / "text",
        "the n-gram": arpa,
        "the recurrent model": rnnlm / MODEL_FILE,
        "the transcripts": options.tune or "none",
    }
    output = Output(out, "rescore", options, inputs, _PRODUCTS)
    if not output.is_current():
        rescorer = Rescorer(decoded, arpa, rnnlm, device)
        keys = decoded.utterances()
        _warn_if_trained_on(keys, decoded, rnnlm)
        if references is not None:
            references = _of_utterances(references, keys, options)
        with output.rebuilding():
            _rescore(rescorer, len(keys), references, out, options)
    if data := recorded_data_dir(decode_dir):
        record_data_dir(out, data)
    return (out / "tuning.txt").read_text().strip() if options.tune else None


def _warn_if_trained_on(keys: list[str], decoded: DecodeDir, rnnlm: Path) -> None:
    from asrtrain.tasks.rnnlm.task import training_utterances

    if seen := sorted(training_utterances(rnnlm).intersection(keys)):
        log.warning(
            "%s was trained on utterances with ids that %s has: %s. If they are the same ones, "
            "the result is too good to be true.",
            rnnlm, decoded.path, first_few(seen),
        )  # fmt: skip


def _of_utterances(references: TextTable, keys: list[str], options: RescoreOptions) -> TextTable:
    if not any(references.get(key) for key in keys):
        raise UserError(
            f"{options.tune} has no words for any decoded utterance. "
            "Name the text of the data dir that was decoded."
        )
    if unmatched := sorted(references.keys() ^ set(keys)):
        log.warning("Not tuned on, with no transcript or no lattice: %s.", first_few(unmatched))
    return {key: references[key] for key in keys if key in references}


def _rescore(
    rescorer: "Rescorer",
    num_utterances: int,
    references: TextTable | None,
    out: Path,
    options: RescoreOptions,
) -> None:
    from asrtrain.tasks.rnnlm.rescoring import Perplexities

    decoded, ranking = rescorer.decoded, options.ranking.settled(rescorer.decoded.weights)

    def lists(share: float) -> Iterable[tuple[str, Lattice]]:
        rescored = rescorer.lists(options.n, ranking, share)
        return progress(rescored, "Rescoring", "utterances", total=num_utterances)

    def write_text(share: float, weights: Weights) -> dict[str, list[str]]:
        found = decoded.write_best_words(lists(share), weights, out / "text")
        log.info("Rescored %s into %s.", counted(len(found), "utterance"), out / "text")
        return found

    if references is None:
        write_text(options.rnnlm_weight, ranking)
        return
    sentences = sentences_of(references.values())
    fit = Perplexities.at_best_weight(rescorer.ngram, rescorer.rnnlm, sentences)
    weights = choose_weights(lists(fit.weight), references, decoded.spell, options.grid)
    found = write_text(fit.weight, weights)
    errors = sum((count_errors(words, found[k]) for k, words in references.items()), ErrorCounts())
    flags = [f"--rnnlm-weight={fit.weight:g}", *weights.flags()]
    write_lines(out / "weights.conf", flags)
    write_lines(out / "tuning.txt", [str(fit), " ".join([errors.line(), *flags])])
