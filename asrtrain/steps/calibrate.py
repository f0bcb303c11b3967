"""calibrate: confidences that say how often a word is right."""

from pathlib import Path

from asrtrain.base.errors import UserError, counted
from asrtrain.base.options import NoOptions
from asrtrain.corpus.keyed_files import read_transcripts
from asrtrain.scoring.confidences import Calibration, JudgedWords
from asrtrain.scoring.transcripts import read_texts
from asrtrain.steps.step import Step


@Step
def calibrate(decode_dir: Path, ref: str, options: NoOptions) -> str:
    """Fit word confidences to how often held-out words are right.

    DECODE_DIR is what decode or rescore wrote for held-out speakers, with the weights that the
    model will have and a language model that has not seen their text. REF is their transcripts, as
    score takes them. The fit goes to DECODE_DIR/calibration.json, for export-model --calibration.
    """
    references = read_texts(ref)[0]
    words = JudgedWords.of(decode_dir, references)
    if references.keys().isdisjoint(read_transcripts(decode_dir / "text")):
        raise UserError(
            f"{ref} has no utterance of {decode_dir}. Name the text of the decoded data dir."
        )
    calibration = Calibration.fit(words)
    calibration.write(decode_dir)
    before, after = words.calibration_error, calibration.applied(words).calibration_error
    return (
        f"Expected calibration error on {counted(len(words.right), 'word')}: "
        f"{before:.3f} before, {after:.3f} after."
    )
