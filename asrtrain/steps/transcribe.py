"""transcribe: audio files into text."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from asrtrain.base.errors import UserError, counted, first_few, message_of
from asrtrain.base.files import fitted_name
from asrtrain.base.options import auto, option
from asrtrain.base.own_files import OwnFiles
from asrtrain.decoder.word_times import TimedWord
from asrtrain.lattice.weights import RankingOptions
from asrtrain.model.options import DeviceOptions
from asrtrain.runtime.audio_inputs import audio_files, output_names
from asrtrain.runtime.live.standard_input import StandardInput
from asrtrain.runtime.recogniser import Recogniser
from asrtrain.runtime.transcripts import Transcript, on_one_line
from asrtrain.steps.step import Step

log = logging.getLogger(__name__)

_STANDARD_INPUT = Path("-")
_TO_CORRECT = ("textgrid", "eaf", "vtt")
_SHORTEST_GRID = 0.001  # seconds. Praat needs a length, even for a file with no samples.


@dataclass(frozen=True)
class TranscribeOptions:
    """Transcribing."""

    format: Literal["text", "json", "ctm", "srt", "textgrid", "eaf", "vtt"] = option(
        "text",
        "json and ctm have each word's times and confidence; srt is subtitles; textgrid, eaf and "
        "vtt have utterances to correct in Praat, ELAN or a subtitle editor",
    )
    output_dir: Path | None = option(
        None, "write a file in that format here for each recording, and print only its text"
    )
    ranking: RankingOptions = RankingOptions()
    beam: float | None = auto("as in decode; auto is the model's", above=0)
    hardware: DeviceOptions = DeviceOptions("cpu")


@Step
def transcribe(model: Path, audio: list[Path], options: TranscribeOptions) -> Iterator[str]:
    """Turn audio files into text, and print a line for each: its path, a tab and its words.

    MODEL is a model folder, from a recipe or from export-model. Each AUDIO is a file of any length,
    or a folder to search for audio. A file that cannot be read is reported, the others are done,
    and the command then fails. With - for AUDIO, it listens to a WAV on standard input, and prints
    a line as each utterance ends.
    """
    if _STANDARD_INPUT in audio:
        yield from _transcribe_live(model, audio, options)
        return
    files, faults = audio_files(audio)
    if options.format in ("srt", *_TO_CORRECT) and options.output_dir is None and len(files) > 1:
        raise UserError(
            f"In --format {options.format}, several files cannot share one output. "
            "Give --output-dir."
        )
    names = output_names([file.stem for file in files])
    own = OwnFiles(options.output_dir or Path())
    if options.format in ("text", *_TO_CORRECT) and options.output_dir is not None:
        _check_no_true_transcripts(files, options.output_dir, _suffix(options), own)
    recogniser, done = _recogniser(model, options), 0
    for file, name in zip(files, names, strict=True):
        try:
            transcript = recogniser.transcribe(file)
        except (UserError, OSError) as error:
            message = message_of(error)
            faults.append(message if str(file) in message else f"{file}: {message}")
            if len(files) > 1:
                log.error("%s", faults[-1])
        else:
            done += 1
            yield _write_transcript(transcript, file, name, own, options)
    if len(faults) == 1 and not done:
        raise UserError(faults[0])
    if faults:
        listed = first_few(faults, separator="\n  ")
        raise UserError(
            f"Transcribed {counted(done, 'file')}, and failed on {len(faults)}:\n  {listed}"
        )


def _recogniser(model: Path, options: TranscribeOptions) -> Recogniser:
    given = {**vars(options.ranking), "beam": options.beam}
    search = {name: value for name, value in given.items() if value is not None}
    return Recogniser(model, device=options.hardware.device, **search)


def _transcribe_live(model: Path, audio: list[Path], options: TranscribeOptions) -> Iterator[str]:
    """A format that is one document, and any file in --output-dir, is written at the end."""
    if len(audio) > 1:
        raise UserError("Standard input cannot be transcribed with files. Give - alone.")
    if options.format == "eaf":
        raise UserError("An eaf links to its recording, so it needs a file. Use textgrid or vtt.")
    own, name = OwnFiles(options.output_dir or Path()), "stdin"
    in_lines = options.output_dir is None and options.format in ("text", "json", "ctm")
    lines = replace(options, format=options.format if in_lines else "text", output_dir=None)
    if options.output_dir is not None:
        options.output_dir.mkdir(parents=True, exist_ok=True)  # fail before anything is said
    source, words, unspaced = StandardInput(), list[TimedWord](), False
    with source.until_stopped():
        for utterance in source.utterances(_recogniser(model, options)):
            if in_lines or options.output_dir is not None:
                yield _write_transcript(utterance, _STANDARD_INPUT, name, own, lines)
            if not in_lines:
                words += utterance.words
                unspaced = utterance.unspaced
        if not in_lines:
            whole = Transcript(tuple(words), source.seconds, unspaced)
            document = _write_transcript(whole, _STANDARD_INPUT, name, own, options)
            if options.output_dir is None:
                yield document


def _check_no_true_transcripts(files: list[Path], folder: Path, suffix: str, own: OwnFiles) -> None:
    """A backup would not do: the corpus would then train on the hypotheses."""
    from asrtrain.corpus.pairing import may_pair  # slow to import

    for file in files:
        text = folder / fitted_name(file.stem, suffix)
        if own.is_foreign(text) and may_pair(file.parent.resolve(), folder.resolve()):
            raise UserError(
                f"{text} would be overwritten, and may be the true transcript of {file}. "
                "Name another place for the output."
            )


def _suffix(options: TranscribeOptions) -> str:
    return {"text": ".txt", "textgrid": ".TextGrid"}.get(options.format, f".{options.format}")


def _write_transcript(
    transcript: Transcript, file: Path, name: str, own: OwnFiles, options: TranscribeOptions
) -> str:
    """Write the file that was asked for, if any, and return what to print."""
    line = f"{on_one_line(str(file))}\t{transcript.text}"
    content = {
        "text": lambda: transcript.text,
        "json": lambda: transcript.to_json(str(file)),
        "ctm": lambda: transcript.to_ctm(name),
        "srt": transcript.to_srt,
    }.get(options.format, lambda: _to_correct(transcript, file, options))()
    if options.output_dir is None:
        return line if options.format == "text" else content
    own.write_lines(
        options.output_dir / fitted_name(name, _suffix(options)), [content] if content else []
    )
    return line


def _to_correct(transcript: Transcript, file: Path, options: TranscribeOptions) -> str:
    # Importing these would add a tenth to the time of a short file's text.
    from asrtrain.corpus.annotations.elan import new_eaf
    from asrtrain.corpus.annotations.praat import text_grid
    from asrtrain.corpus.annotations.subtitles import web_vtt
    from asrtrain.corpus.annotations.tiers import UTTERANCES, Tier
    from asrtrain.runtime.tiers import utterances_at_pauses

    utterances = utterances_at_pauses(transcript.words, transcript.duration, transcript.unspaced)
    tiers = [Tier(UTTERANCES, utterances)]
    if options.format == "textgrid":
        return text_grid(tiers, max(transcript.duration, _SHORTEST_GRID))
    if options.format == "eaf":
        return new_eaf(tiers, file, options.output_dir or Path())
    return web_vtt(utterances)
