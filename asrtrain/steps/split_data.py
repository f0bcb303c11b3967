"""split-data: a data dir in two parts."""

import logging
from dataclasses import dataclass
from pathlib import Path

from asrtrain.base.errors import UserError, counted
from asrtrain.base.options import option
from asrtrain.base.outputs import Output, fingerprint
from asrtrain.corpus import splitting
from asrtrain.corpus.data_dir import DATA_FILES, PRODUCTS, DataDir, carried_channels, claim_output
from asrtrain.steps.step import Step

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SplitOptions:
    """What to hold out."""

    fraction: float = option(0.1, "about this much of the audio", above=0, below=1)
    max_hours: float = option(2.0, "but no more than about this", above=0)
    speakers: Path | None = option(
        None,
        "instead, the speakers in this file, one a line",
        affects_result=False,  # Its content is an input.
    )
    seed: int = option(0, "for the choice of speakers", at_least=0)


@Step
def split_data(data: Path, rest: Path, held_out: Path, options: SplitOptions) -> None:
    """Split a data dir in two, with no speaker in both parts.

    DATA is the data dir, whose features, if it has any, are carried along.
    REST and HELD_OUT are the data dirs to write. If DATA has too few speakers, recordings or
    utterances are held out, with a warning.
    """
    if rest.resolve() == held_out.resolve():
        raise UserError(f"REST and HELD_OUT are both {rest}. Name two directories.")
    whole = DataDir.load(data)
    channels = carried_channels(whole.channels)
    inputs: dict[str, Path | str] = {
        "the data dir": fingerprint(*(data / name for name in DATA_FILES), whole.case),
        "the audio's place": fingerprint(*(audio.entry() for audio in whole.recordings.values())),
        "the features": fingerprint(*(data / name for name in splitting.FEATURE_FILES)),
        "the speaker list": options.speakers or "",
        **whole.orthography.as_input(),
        **channels,
    }
    # Features are not among the products: make-fbank may replace them, and they are then its own.
    outputs, products = [], (*PRODUCTS, *channels)
    for part, path in (("rest", rest), ("held out", held_out)):
        claim_output(path, inputs=[data])
        outputs.append(Output(path, "split-data", options, {**inputs, "the part": part}, products))
    if all(output.is_current() for output in outputs):
        return
    if whole.without_audio:
        lost = counted(len(whole.without_audio), "transcript")
        log.warning("%s has %s without audio, which neither part gets.", data, lost)
    chosen = _choose(whole, options)
    seconds = splitting.durations(whole)
    for output, keys in zip(outputs, (whole.utterances.keys() - chosen, chosen), strict=True):
        with output.rebuilding():
            subset = whole.subset(output.directory, keys)
            subset.write(whole.case, seconds)
            splitting.carry_features(data, subset)
        log.info("%s.", subset.describe(seconds))


def _choose(data: DataDir, options: SplitOptions) -> set[str]:
    if options.speakers is not None:
        return splitting.utterances_of_speakers(data, options.speakers)
    seconds = splitting.weights(data)
    target = options.fraction * sum(seconds.values())
    if target > 3600 * options.max_hours:
        log.info("--max-hours limits the held-out part to about %g hours.", options.max_hours)
        target = 3600 * options.max_hours
    return splitting.choose_held_out(data, seconds, target, options.seed)
