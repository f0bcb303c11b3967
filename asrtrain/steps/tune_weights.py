"""tune-weights: the LM weight and word penalty that suit held-out lattices."""

import logging
from collections.abc import Iterator
from pathlib import Path

from asrtrain.base.errors import UserError, first_few
from asrtrain.base.files import locked, write_lines
from asrtrain.lattice.lattice import Lattice
from asrtrain.lattice.weight_sweep import WeightSweep
from asrtrain.lattice.weights import GridOptions
from asrtrain.runtime.decode_dir import DecodeDir
from asrtrain.scoring.errors import ErrorCounts, count_errors
from asrtrain.scoring.transcripts import TextTable, read_texts
from asrtrain.steps.step import Step

log = logging.getLogger(__name__)


@Step
def tune_weights(decode_dir: Path, ref: str, options: GridOptions) -> str:
    """Choose the LM weight and word penalty on lattices, without decoding again.

    DECODE_DIR holds the lattices of held-out speakers, and REF their transcripts, as score takes
    them. The choice goes to DECODE_DIR/weights.conf, which decode takes with --config, and the
    hypotheses that it gives to DECODE_DIR/text_tuned.
    """
    decoded, references = DecodeDir(decode_dir), read_texts(ref)[0]
    with locked(decode_dir):
        lattices = _checked_lattices(decoded, references, ref)
        weights = WeightSweep.over(lattices, references, decoded.spell, options).chosen()
        hypotheses = decoded.write_best_words(
            decoded.lattices(), weights, decode_dir / "text_tuned"
        )
        write_lines(decode_dir / "weights.conf", weights.flags())
    if absent := [key for key in references if key not in hypotheses]:
        log.warning("%s has utterances that were not decoded: %s.", ref, first_few(absent))
    scored = (key for key in hypotheses if key in references)
    errors = sum((count_errors(references[key], hypotheses[key]) for key in scored), ErrorCounts())
    return " ".join([errors.line(), *weights.flags()])


def _checked_lattices(
    decoded: DecodeDir, references: TextTable, ref: str
) -> Iterator[tuple[str, Lattice]]:
    unknown, num_words, has_choices = [], 0, False
    for key, lattice in decoded.lattices():
        if key not in references:
            unknown.append(key)
            continue
        yield key, lattice
        num_words += len(references[key])
        has_choices |= len(lattice.arcs) >= lattice.num_states
    if num_words == 0:
        raise UserError(
            f"{ref} has no words for any lattice in {decoded.path}. "
            "Name the text of the data dir that was decoded."
        )
    if unknown:
        log.warning("%s lacks utterances, which are left out: %s.", ref, first_few(unknown))
    if not has_choices:
        log.warning("Each lattice has one path, so weights change nothing. Raise --lattice-beam.")
