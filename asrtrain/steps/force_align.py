"""force-align: the times of a transcript's words and phones."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from asrtrain.base.destinations import TEXT_GRID_DIR, check_not_inputs
from asrtrain.base.errors import UserError, counted, first_few
from asrtrain.base.files import fitted_name, locked
from asrtrain.base.logs import progress
from asrtrain.base.options import option
from asrtrain.base.own_files import OwnFiles
from asrtrain.corpus.audio import probe_audio, stream_segment
from asrtrain.corpus.candidates import Candidate, Listing, is_audio
from asrtrain.corpus.folder_tree import list_recording
from asrtrain.corpus.ids import safe_id
from asrtrain.corpus.source_options import SourceOptions
from asrtrain.corpus.sources import list_source
from asrtrain.lang.guesses import list_guesses
from asrtrain.model.model import Model
from asrtrain.model.options import DeviceOptions
from asrtrain.reporting.clips import Excerpt
from asrtrain.reporting.listening import LISTENING_PAGE, DoubtfulStretches
from asrtrain.runtime.alignment_files import (
    FAILED_FILE,
    FIT_FILE,
    UNKNOWN_FILE,
    UNSPOKEN_FILE,
    UNTRANSCRIBED_FILE,
    AlignmentFiles,
)
from asrtrain.runtime.audio_inputs import output_names
from asrtrain.runtime.boundaries import RefiningAligner
from asrtrain.runtime.forced_alignment import ForcedAligner
from asrtrain.runtime.pronouncing import ModelPronouncer, TranscriptWords
from asrtrain.runtime.tiers import Part
from asrtrain.steps.step import Step

log = logging.getLogger(__name__)

_WORST_SHOWN = 10


@dataclass(frozen=True)
class ForceAlignOptions:
    """Forced alignment."""

    transcript: Path | None = option(
        None,
        "the text or annotation file of SOURCE, if that is one audio file and has none beside it",
    )
    allow_commands: bool = option(True, "run the commands in a Kaldi data dir's wav.scp")
    lexicon: Path | None = option(None, "pronunciations to add to the model's, or to replace them")
    language: str | None = option(
        None, "in which numbers in digits are spoken, such as en, if the model does not know"
    )
    embed_audio: bool = option(True, "put the audio of the doubtful stretches in listen.html")
    reading: SourceOptions = SourceOptions()
    hardware: DeviceOptions = DeviceOptions("cpu")


@Step
def force_align(model: Path, source: Path, out: Path, options: ForceAlignOptions) -> Iterator[str]:
    """Find the times of a transcript's words and phones, and print the transcripts that fit worst.

    MODEL is a model folder. SOURCE is one audio file, or any corpus that import-corpus takes.
    OUT receives words.ctm, phones.ctm and a Praat TextGrid for each recording. A TextGrid or an
    ELAN file that was read is copied there, with tiers of words and phones added. OUT's fit.txt
    lists every sentence, worst fit first, and listen.html plays the worst. An utterance of over 30
    seconds may have text that nobody says, listed in unspoken.txt, and speech with no text, in
    untranscribed.txt. guessed_lexicon.txt has the pronunciations that were guessed,
    unknown_words.txt the words with none, and failed.txt what could not be aligned. If anything is
    in that, the command fails at the end.
    """
    listing = _listing(source, options)
    recordings = _by_recording(utt for utt in listing.candidates if not utt.fault)
    TEXT_GRID_DIR.check(out)
    check_not_inputs(
        (
            out / fitted_name(name, suffix)
            for name in recordings
            for suffix in (".TextGrid", ".eaf")
        ),
        {utt.origin.path for utt in listing.candidates if utt.origin},
    )
    loaded = Model.load(model, options.hardware.device)
    pronouncer = ModelPronouncer(loaded, options.lexicon, options.language)
    words = TranscriptWords(pronouncer, [utt.text for utt in listing.candidates if utt.text])
    aligner = (RefiningAligner if loaded.folder.refines_boundaries else ForcedAligner)(
        loaded, words
    )
    with locked(out), ExitStack() as stack:
        files = AlignmentFiles(out, stack, words.unspaced, options.reading.encoding)
        guessed = {} if pronouncer.spells else words.added
        list_guesses(out, guessed, options.lexicon, "give it as --lexicon")
        files.failures += (fault.message for fault in listing.problems if not fault.harmless)
        files.failures += (utt.fault.message for utt in listing.candidates if utt.fault)
        doubtful = DoubtfulStretches()
        for name, utterances in progress(recordings.items(), "Aligning", "recordings"):
            _align_recording(aligner, name, utterances, files, doubtful, options.allow_commands)
    page = doubtful.page(options.embed_audio, options.allow_commands)
    OwnFiles(out).write_lines(out / LISTENING_PAGE, [page])
    aligned = counted(files.utterances, "utterance")
    log.info("Aligned %s into %s. See %s and %s.", aligned, out, FIT_FILE, LISTENING_PAGE)
    if files.unknown:
        log.warning(
            "Found no pronunciation for %s, aligned as any sound: %s. See %s.",
            counted(len(files.unknown), "word"), first_few(list(files.unknown)), out / UNKNOWN_FILE,
        )  # fmt: skip
    if files.unspoken_words:
        unspoken = counted(files.unspoken_words, "word")
        log.warning(
            "Did not find %s of the text in the audio. See %s.", unspoken, out / UNSPOKEN_FILE
        )
    if files.untranscribed_seconds:
        log.warning(
            "The text lacks %.1f s of the speech. See %s.",
            files.untranscribed_seconds, out / UNTRANSCRIBED_FILE,
        )  # fmt: skip
    yield from map(str, files.misfits[:_WORST_SHOWN])
    if files.failures:
        listed = first_few(files.failures, separator="\n  ")
        raise UserError(f"{len(files.failures)} failed, as {out / FAILED_FILE} lists:\n  {listed}")


def _listing(source: Path, options: ForceAlignOptions) -> Listing:
    if options.transcript is None and not is_audio(source):
        return list_source(source, options.reading)
    if not source.is_file():
        raise UserError(f"{source} is not a file. Check the path, or leave out --transcript.")
    listing = list_recording(source, options.transcript, options.reading)
    if all(faults := [utt.fault for utt in listing.candidates]) and faults[0]:
        raise UserError(faults[0].message)
    return listing


def _by_recording(candidates: Iterable[Candidate]) -> dict[str, list[Candidate]]:
    groups = defaultdict(list)
    for utt in candidates:
        groups[utt.recording, utt.source].append(utt)
    # A file's own name is a safe one, and lets Praat pair it with its TextGrid.
    stems = [
        source.path.stem if source and source.path and not recording else safe_id(recording)
        for recording, source in groups
    ]
    return dict(zip(output_names(stems), groups.values(), strict=True))


def _align_recording(
    aligner: ForcedAligner,
    name: str,
    utterances: list[Candidate],
    files: AlignmentFiles,
    doubtful: DoubtfulStretches,
    allow_commands: bool,
) -> None:
    parts: list[Part] = []
    seconds = 0.0
    for utt in utterances:
        try:
            if utt.source is None or utt.text is None:
                raise UserError("it needs both audio and a transcript")
            blocks = stream_segment(
                utt.source, aligner.sample_rate, utt.start, utt.end, allow_commands
            )
            parts.append((utt, aligned := aligner.align(blocks, utt.text, utt.start or 0)))
            whole = Excerpt(utt.source, utt.start or 0, (utt.start or 0) + aligned.seconds)
            for part in aligned.sentences:
                doubtful.add(utt.place, whole, aligned.words, part.misfit, part.worst_time)
            if not seconds:
                is_whole = utt.start is None and utt.end is None
                seconds = aligned.seconds if is_whole else probe_audio(utt.source)[1]
        except UserError as error:
            files.failures.append(
                str(error) if utt.place in str(error) else f"{utt.place}: {error}"
            )
    if parts:
        files.add(name, seconds, utterances, parts)
