"""rescore: the best of each n-best list under neural language models and the n-gram."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from asrtrain.base.destinations import HYPOTHESIS_DIR, check_not_inputs
from asrtrain.base.errors import UserError, counted, first_few
from asrtrain.base.files import write_lines
from asrtrain.base.logs import progress
from asrtrain.base.options import option
from asrtrain.base.outputs import MODEL_FILE, Output, fingerprint
from asrtrain.corpus.keyed_files import read_transcripts
from asrtrain.graph.spelt_words import whole_words, word_confidences
from asrtrain.lang.texts import sentences_of
from asrtrain.lattice.weight_sweep import WeightSweep
from asrtrain.lattice.weights import GridOptions, RankingOptions
from asrtrain.model.options import DeviceOptions, check_device_name
from asrtrain.model.rescoring import RESCORING_FILE, Rescoring
from asrtrain.runtime.decode_dir import DecodeDir, record_data_dir, recorded_data_dir
from asrtrain.runtime.rescorer import NBest, Rescorer, as_lattice
from asrtrain.scoring.confidences import CONFIDENCES, write_confidences
from asrtrain.scoring.errors import ErrorCounts, count_errors
from asrtrain.scoring.transcripts import TextTable
from asrtrain.steps.step import Step

log = logging.getLogger(__name__)

_PRODUCTS = ("text", "weights.conf", "tuning.txt", CONFIDENCES, RESCORING_FILE)
_PRETRAINED_WEIGHTS = [0.0, 0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]


@dataclass(frozen=True)
class RescoreOptions:
    """Rescoring."""

    n: int = option(100, "the most hypotheses for an utterance", at_least=1, below=2**31)
    rnnlm_weight: float = option(
        0.5, "the recurrent model's share of each word's probability", at_least=0, at_most=1
    )
    pretrained_lm: Path | None = option(
        None,
        "a folder that import-lm or adapt-lm wrote",
        affects_result=False,  # it counts among the inputs
    )
    pretrained_weight: float = option(
        0.6, "the pretrained model's share of a hypothesis's graph cost", at_least=0, at_most=1
    )
    tune: Path | None = option(
        None,
        "held-out transcripts on which to choose the three weights and --word-penalty",
        affects_result=False,  # its content is fingerprinted instead
    )
    ranking: RankingOptions = RankingOptions()
    grid: GridOptions = GridOptions()
    hardware: DeviceOptions = DeviceOptions()


@Step
def rescore(
    decode_dir: Path, arpa: Path, rnnlm: Path | None, out: Path, options: RescoreOptions
) -> str | None:
    """Rescore the best hypotheses of each lattice with a recurrent or a pretrained LM, or both.

    DECODE_DIR  a directory that decode wrote
    ARPA        the n-gram that its graph was built from
    RNNLM       a directory that train-rnnlm wrote, or none to use only --pretrained-lm
    OUT         the directory for the new text

    With --tune, the weights are chosen first and written to OUT/weights.conf, which rescore takes
    with --config. No language model may have been trained on those transcripts.
    """
    if not (rnnlm or options.pretrained_lm):
        raise UserError("There is nothing to rescore with. Name an RNNLM or a --pretrained-lm.")
    check_device_name(options.hardware.device)
    decoded = DecodeDir(decode_dir)
    references: TextTable | None = read_transcripts(options.tune) if options.tune else None
    HYPOTHESIS_DIR.check(out)
    check_not_inputs([out / "text"], [options.tune])
    rescoring = Rescoring(
        options.n,
        options.ranking.settled(decoded.weights),
        rnnlm,
        options.rnnlm_weight,
        options.pretrained_lm,
        options.pretrained_weight,
    )
    inputs: dict[str, Path | str] = {
        "the lattices": decoded.fingerprint,
        "the first pass's text": decode_dir / "text",
        "the n-gram": arpa,
        "the recurrent model": rnnlm / MODEL_FILE if rnnlm else "none",
        "the transcripts": options.tune or "none",
    }
    if options.pretrained_lm:
        inputs["the pretrained model"] = fingerprint(*rescoring.files().values())
    output = Output(out, "rescore", options, inputs, _PRODUCTS)
    if Rescoring.has_lost_its_models(out) or not output.is_current():
        rescorer = Rescorer(rescoring, decoded.words, arpa, options.hardware.device)
        keys = decoded.utterances()
        if rnnlm:
            _warn_if_trained_on(keys, decoded, rnnlm)
        if references is not None:
            references = _of_utterances(references, keys, options)
        with output.rebuilding():
            _rescore(decoded, rescorer, rescoring, references, out, options.grid)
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
    decoded: DecodeDir,
    rescorer: Rescorer,
    rescoring: Rescoring,
    references: TextTable | None,
    out: Path,
    grid: GridOptions,
) -> None:
    keys, ranking, notes = decoded.utterances(), rescoring.weights, []
    if references and rescorer.recurrent:
        fit = rescorer.recurrent.perplexities(sentences_of(references.values()))
        rescoring, notes = replace(rescoring, rnnlm_weight=fit.weight), [str(fit)]
    lattices = progress(decoded.lattices(), "Rescoring", "utterances", total=len(keys))
    lists: Iterable[tuple[str, NBest]]
    lists = ((key, rescorer.nbest(lattice, ranking, rescoring)) for key, lattice in lattices)
    if references:
        lists = list(lists)
        rescoring = _tuned(rescoring, lists, references, decoded, grid)
    found: dict[str, list[str]] = {key: [] for key in keys}
    confidences: dict[str, list[float]] = {}
    for key, nbest in lists:
        best, of_symbols = nbest.best(rescoring)
        symbols = decoded.symbols(nbest.hypotheses[best].words)
        found[key], confidences[key] = whole_words(symbols), word_confidences(symbols, of_symbols)
    write_lines(out / "text", (" ".join([key, *words]) for key, words in sorted(found.items())))
    write_confidences(out, sorted(confidences.items()))
    rescoring.write(out)
    log.info("Rescored %s into %s.", counted(len(found), "utterance"), out / "text")
    if references:
        counts = (count_errors(words, found[key]) for key, words in references.items())
        tuned = " ".join([sum(counts, ErrorCounts()).line(), *rescoring.flags()])
        write_lines(out / "weights.conf", rescoring.flags())
        write_lines(out / "tuning.txt", [*notes, tuned])


def _tuned(
    rescoring: Rescoring,
    lists: list[tuple[str, NBest]],
    references: TextTable,
    decoded: DecodeDir,
    grid: GridOptions,
) -> Rescoring:
    def sweep(share: float) -> WeightSweep:
        lattices = ((key, as_lattice(nbest.mixed(share))) for key, nbest in lists)
        return WeightSweep.over(lattices, references, decoded.spell, grid)

    shares = _PRETRAINED_WEIGHTS if rescoring.pretrained_lm else [rescoring.pretrained_weight]
    sweeps = {share: sweep(share) for share in shares}
    best = min(shares, key=lambda share: sweeps[share].smoothed.min())
    return replace(rescoring, pretrained_weight=best, weights=sweeps[best].chosen())
