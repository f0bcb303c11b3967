"""A folder of audio with a transcript for each file, or with one for each LibriSpeech chapter."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from asrtrain.base.errors import UserError
from asrtrain.corpus.audio_source import AudioSource
from asrtrain.corpus.candidates import Candidate, Listing, Problem, is_audio
from asrtrain.corpus.copies import by_preference, folder_of_any_form, left_out, name_of_any_form
from asrtrain.corpus.keyed_files import KeyedFile
from asrtrain.corpus.pairing import LIBRITTS_ENDING, Pairing
from asrtrain.corpus.paths import walk
from asrtrain.corpus.source_options import SourceOptions
from asrtrain.corpus.transcript_files import TranscriptReader

_DOCUMENTATION = re.compile(r"read_?me|licen[cs]e|copying|notes|metadata|manifest", re.I)
_LIBRITTS_SPEAKER = re.compile(r"\d+(?=_\d+_)")


def list_folder(root: Path, options: SourceOptions) -> Listing:
    """List a folder tree. A file's speaker is its folder, if the audio is in more than one."""
    listing, reader = Listing(), TranscriptReader(options)
    tree = dict(walk(root, listing.problems))
    pairing = Pairing(tree, root, options.transcript_ending)
    audio = {
        folder: found
        for folder, files in tree.items()
        if (found := [*filter(is_audio, files), *pairing.outside.get(folder, ())])
    }
    pairs = {file: pairing.transcript_of(file) for files in audio.values() for file in files}
    copies = _copies(pairs, listing.problems)
    audio = {folder: files for folder, files in audio.items() if not copies.issuperset(files)}
    top = Path(os.path.commonpath([*audio] or [root]))
    orphans = _orphans(pairing, audio, pairs)
    for folder in dict.fromkeys([*audio, *orphans]):
        if any(file.name.endswith(".trans.txt") for file in tree[folder]):
            chapter = _librispeech_chapter(tree[folder], options.encoding, listing.problems)
            listing.candidates += chapter
            continue
        speaker = "/".join(folder.relative_to(top).parts) if folder in audio else ""
        for file in (file for file in audio.get(folder, ()) if file not in copies):
            listing.candidates += _utterances(file, pairs[file], speaker, reader, options)
        for name, file in orphans[folder].items():
            fault = Problem("no audio", f"{file} has no audio file of the same name beside it.")
            lone = Candidate(name, str(file), None, None, speaker, fault=fault)
            listing.candidates += reader.utterances(lone, file)
    pairing.warn_of_unread()
    reader.finish()
    return listing


def list_recording(audio: Path, transcript: Path | None, options: SourceOptions) -> Listing:
    """One file, read as it would be in its folder."""
    if transcript is None:
        pairing, _ = _pairing_beside(audio, options.transcript_ending, lambda file: True)
        transcript = pairing.transcript_of(audio.parent.resolve() / audio.name)
        pairing.warn_of_unread()
    if transcript is None:
        ending = options.transcript_ending or ".txt"
        raise UserError(f"{audio} has no {audio.stem}{ending} beside it. Give --transcript.")
    reader = TranscriptReader(options)
    listing = Listing(_utterances(audio, transcript, "", reader, options))
    reader.finish()
    return listing


def audio_of(transcript: Path) -> Path | None:
    """The recording that an annotation file links to, or that lies beside it."""
    pairing, files = _pairing_beside(transcript, transcript.suffix, transcript.__eq__)
    return min(filter(pairing.transcript_of, files), key=by_preference, default=None)


def _pairing_beside(
    path: Path, ending: str | None, is_wanted: Callable[[Path], bool]
) -> tuple[Pairing, list[Path]]:
    """Of the audio and the wanted files in one folder. The audio is returned too."""
    folder, files = next(walk(path.parent.resolve(), []), (path.parent, []))
    pairing = Pairing({folder: [f for f in files if is_audio(f) or is_wanted(f)]}, folder, ending)
    return pairing, [*filter(is_audio, files), *pairing.outside[folder]]


def _utterances(
    audio: Path,
    transcript: Path | None,
    speaker: str,
    reader: TranscriptReader,
    options: SourceOptions,
) -> list[Candidate]:
    whole = Candidate(audio.stem, str(audio), AudioSource(audio), None, speaker)
    if transcript is None:
        name = audio.stem + (options.transcript_ending or ".txt")
        fault = Problem("no transcript", f"{audio} has no transcript. Put {name} beside it.")
        return [replace(whole, fault=fault)]
    if transcript.name.endswith(LIBRITTS_ENDING) and (who := _LIBRITTS_SPEAKER.match(audio.stem)):
        whole = replace(whole, speaker=who[0])
    return reader.utterances(whole, transcript)


def _copies(pairs: dict[Path, Path | None], problems: list[Problem]) -> set[Path]:
    """Audio that shares a transcript with another form of it, or has the same one under its name.

    Speakers' folders may share a prompt.
    """
    sharing, namesakes = defaultdict(list), defaultdict(list)
    for audio, transcript in pairs.items():
        if transcript is not None:
            is_linked = transcript.suffix.lower() == ".eaf"
            sharing[transcript, "" if is_linked else folder_of_any_form(audio)].append(audio)
    copies = set()

    def keep_best(files: list[Path], transcript: Path) -> Path:
        first, *others = sorted(files, key=by_preference)
        copies.update(others)
        problems.extend(left_out(other, first, transcript.name) for other in others)
        return first

    for (transcript, _), files in sharing.items():
        best = keep_best(files, transcript)
        namesakes[name_of_any_form(best)].append((best, transcript))
    for group in (group for group in namesakes.values() if len(group) > 1):
        alike = defaultdict(list)
        for audio, transcript in group:
            with suppress(OSError):  # reported when it is read
                alike[transcript.read_bytes().strip()].append((audio, transcript))
        for forms in alike.values():
            keep_best([audio for audio, _ in forms], forms[0][1])
    return copies


def _orphans(
    pairing: Pairing, audio: dict[Path, list[Path]], pairs: dict[Path, Path | None]
) -> dict[Path, dict[str, Path]]:
    """Transcripts without audio, by name, under the first folder of audio that uses their own."""
    users = {folder: folder for folder in audio}
    for folder, files in audio.items():
        for transcript in filter(None, map(pairs.get, files)):
            users.setdefault(transcript.parent, folder)
    orphans: dict[Path, dict[str, Path]] = defaultdict(dict)
    for folder, files in pairing.transcripts.items():
        for file in files:
            name = pairing.name_of(file)
            is_expected = folder in users or file.suffix.lower() == ".eaf"
            if is_expected and file not in pairing.used and not _DOCUMENTATION.fullmatch(name):
                orphans[users.get(folder, folder)][name] = file
    return orphans


def _librispeech_chapter(
    files: list[Path], encoding: str, problems: list[Problem]
) -> Iterator[Candidate]:
    """Ids are speaker-chapter-number, and one file holds the chapter's transcripts."""
    audio = {file.stem: file for file in files if is_audio(file)}
    for path in (file for file in files if file.name.endswith(".trans.txt")):
        found: list[Problem] = []
        table = KeyedFile(path, found, encoding)
        problems += (problem for problem in found if not problem.harmless)
        for key, text in table.values.items():
            file, place = audio.pop(key, None), table.place(key)
            source = AudioSource(file) if file else None
            fault = None if file else Problem("no audio", f"{place}: {key} has no audio file.")
            if key not in table.ambiguous:
                yield Candidate(key, place, source, text, key.split("-")[0], fault=fault)
    for key, file in audio.items():
        fault = Problem("no transcript", f"{file} is missing from the .trans.txt beside it.")
        yield Candidate(key, str(file), AudioSource(file), None, fault=fault)
