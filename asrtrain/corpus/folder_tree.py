"""A folder of audio with transcripts: beside it, in a parallel tree, or as LibriSpeech has them."""

import os
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from asrtrain.base.errors import UserError
from asrtrain.base.files import read_lines
from asrtrain.corpus.audio_source import AudioSource
from asrtrain.corpus.candidates import Candidate, Listing, Problem, is_audio
from asrtrain.corpus.keyed_files import KeyedFile
from asrtrain.corpus.paths import walk

_DOCUMENTATION = re.compile(r"read_?me|licen[cs]e|copying|notes|metadata|manifest", re.I)
_TRANSCRIPT_FOLDER = re.compile(r"txts?|texts?|labs?|labels?|transcript(ion)?s?", re.I)
# TIMIT's .TXT and HTK's .lab count samples or 100 ns units; Audacity's labels count seconds.
_TIMED_LINE = re.compile(r"\s*(\d+)(?:\.\d+)?\s+(?:\d{4,}|\d+\.\d+)\s+(\S.*)")


def list_folder(root: Path, encoding: str) -> Listing:
    """List a folder tree. A file's speaker is its folder, if the audio is in more than one."""
    listing = Listing()
    tree = dict(walk(root, listing.problems))
    _join_parallel_trees(tree, root)
    folders = [item for item in tree.items() if any(map(is_audio, item[1]))]
    top = Path(os.path.commonpath([folder for folder, _ in folders] or [root]))
    for folder, files in folders:
        if any(file.name.endswith(".trans.txt") for file in files):
            listing.candidates += _librispeech_chapter(files, encoding, listing.problems)
        else:
            speaker = "/".join(folder.relative_to(top).parts)
            listing.candidates += (replace(c, speaker=speaker) for c in _pairs(files, encoding))
    return listing


def may_pair(audio: Path, transcripts: Path) -> bool:
    """Whether files in the second folder can be the transcripts of audio in the first."""
    parts = transcripts.parts
    return audio == transcripts or any(
        (audio.parts[:at], audio.parts[at + 1 :]) == (parts[:at], parts[at + 1 :])
        for at, name in enumerate(parts)
        if _TRANSCRIPT_FOLDER.fullmatch(name)
    )


def _join_parallel_trees(tree: dict[Path, list[Path]], root: Path) -> None:
    """List the transcripts of txt/anna with wav/anna, and those of anna/txt with anna/wav."""
    apart: dict[tuple[tuple[str, ...], tuple[str, ...]], list[Path]] = {}
    for folder, files in tree.items():
        parts = folder.relative_to(root).parts
        for at, name in enumerate(parts):
            if _TRANSCRIPT_FOLDER.fullmatch(name) and not any(map(is_audio, files)):
                twin = apart.setdefault((parts[:at], parts[at + 1 :]), [])
                twin += filter(_is_transcript, files)
    users = {key: list[Path]() for key in apart}
    for folder, files in tree.items():
        parts = folder.relative_to(root).parts
        for at in range(len(parts) + 1):
            if (key := (parts[:at], parts[at + 1 :])) in apart and _untranscribed(files):
                users[key].append(folder)
    for key, folders in users.items():
        _assign_transcripts(apart[key], [tree[folder] for folder in folders])


def _untranscribed(files: list[Path]) -> set[str]:
    """The names that a transcript could have, for the audio that has none among these files."""
    present = {_fold_name(file.stem) for file in files if _is_transcript(file)}
    choices = ({_fold_name(file.name), _fold_name(file.stem)} for file in files if is_audio(file))
    return {name for names in choices if not names & present for name in names}


def _assign_transcripts(transcripts: list[Path], folders: list[list[Path]]) -> None:
    """Those that no folder wants go to the first, to be reported as having no audio."""
    unclaimed = dict.fromkeys(transcripts)
    for files in folders:
        wanted = _untranscribed(files)
        files += (file for file in transcripts if _fold_name(file.stem) in wanted)
        for file in files:
            unclaimed.pop(file, None)
    if len(unclaimed) < len(transcripts):
        folders[0][:0] = unclaimed


def _pairs(files: list[Path], encoding: str) -> Iterator[Candidate]:
    transcripts = list(filter(_is_transcript, files))
    # Of a.lab and a.txt, a.txt comes later and wins.
    exact = {file.stem: file for file in transcripts}
    loose = {_fold_name(file.stem): file for file in transcripts}
    paired = set()
    for audio in filter(is_audio, files):
        names = (audio.name, audio.stem)
        matches = [*map(exact.get, names), *map(loose.get, map(_fold_name, names))]
        candidate = Candidate(audio.stem, str(audio), AudioSource(audio), None)
        if transcript := next(filter(None, matches), None):
            paired.add(transcript.stem)
            yield _with_transcript(candidate, transcript, encoding)
        else:
            message = f"{audio} has no transcript. Put {audio.stem}.txt beside it."
            yield replace(candidate, fault=Problem("no transcript", message))
    for stem, file in exact.items():
        if stem not in paired and not _DOCUMENTATION.fullmatch(stem):
            fault = Problem("no audio", f"{file} has no audio file of the same name beside it.")
            yield _with_transcript(
                Candidate(stem, str(file), None, None, fault=fault), file, encoding
            )


def _with_transcript(candidate: Candidate, path: Path, encoding: str) -> Candidate:
    try:
        lines = [line for _, line in read_lines(path, encoding)]
    except UserError as error:
        return replace(candidate, fault=Problem("unreadable transcript", str(error)))
    timed = [match for line in lines if (match := _TIMED_LINE.fullmatch(line))]
    if timed and len(timed) == len(lines) and (len(lines) > 1 or timed[0][1] == "0"):
        lines = [match[2] for match in timed]
    return replace(candidate, text=" ".join(lines))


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


def _is_transcript(path: Path) -> bool:
    return path.suffix.lower() in (".txt", ".lab")


def _fold_name(name: str) -> str:
    """Names that look the same, and that are the same on macOS or Windows."""
    return unicodedata.normalize("NFC", name).casefold()
