"""A manifest: a row for each utterance, with its audio file, transcript, speaker and times."""

import os
import re
import unicodedata
from dataclasses import replace
from pathlib import Path

from asrtrain.corpus.audio_source import AudioSource
from asrtrain.corpus.candidates import AUDIO_SUFFIXES, Candidate, Listing, Problem
from asrtrain.corpus.manifest_rows import read_rows
from asrtrain.corpus.paths import best_base, is_file

_TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?((?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d\d?)?) ?s?", re.I)
_MAX_TIME_LENGTH = 40
_ROWS_TRIED = 20


def list_manifest(path: Path, encoding: str) -> Listing:
    listing = Listing()
    rows = []
    for number, cells in read_rows(path, encoding):
        place = f"{path}:{number}"
        if isinstance(cells, str):
            listing.problems.append(Problem("unreadable row", f"{place}: {cells}.", place))
        else:
            rows.append((place, cells))
    # Common Voice keeps its audio in clips/ and does not say so.
    folder = path.parent
    bases = [folder, folder / "clips", folder / "wavs", folder / "audio", Path.cwd(), folder.parent]
    names = [cells.get("audio", "").replace("\\", "/") for _, cells in rows]
    extension = _missing_extension(bases, names)
    base = best_base(bases, [name + extension for name in names])
    listing.has_ids = all(cells.get("id") for _, cells in rows)
    candidates = [_candidate(place, cells, base, extension) for place, cells in rows]
    listing.candidates = _deduplicate(candidates, listing.problems)
    return listing


def _missing_extension(bases: list[Path], names: list[str]) -> str:
    """LJSpeech's manifest, among others, names its files without their extension."""
    sample = [name for name in names[:_ROWS_TRIED] if name]
    for extension in ("", *AUDIO_SUFFIXES):
        if any(is_file(base / (name + extension)) for base in bases for name in sample):
            return extension
    return ""


def _candidate(place: str, cells: dict[str, str], base: Path, extension: str) -> Candidate:
    audio = _locate(cells["audio"] + extension, base) if cells.get("audio") else None
    name = cells.get("id") or (audio.stem if audio else "no_audio")
    source = AudioSource(audio) if audio else None
    speaker = unicodedata.normalize("NFC", " ".join(cells.get("speaker", "").split()))
    candidate = Candidate(name, place, source, cells.get("text"), speaker)
    if audio is None or candidate.text is None:
        lack = "no transcript" if audio else "no audio"
        return replace(candidate, fault=Problem(lack, f"{place}: the row has {lack}. Fill it in."))
    try:
        start, end = _span(cells)
    except ValueError as error:
        return replace(candidate, fault=Problem("bad times", f"{place}: {error}."))
    if start is not None and not cells.get("id"):
        name = f"{name}-{round(start * 100):07d}"
    return replace(candidate, name=name, start=start, end=end)


def _locate(name: str, base: Path) -> Path:
    """The file, though the manifest may come from a system that spells names another way."""
    slashed = os.path.expanduser(name.replace("\\", "/"))  # noqa: PTH111 (Path raises on ~nobody)
    spellings = [name, *(unicodedata.normalize(form, slashed) for form in ("NFC", "NFD"))]
    return next(filter(is_file, (base / spelling for spelling in spellings)), base / name)


def _span(cells: dict[str, str]) -> tuple[float | None, float | None]:
    start, end = _seconds(cells, "start"), _seconds(cells, "end")
    if start is None and end is not None:
        raise ValueError("there is an end and no start. Fill it in")
    # A duration without a start only describes the file.
    if start is not None and end is None and (duration := _seconds(cells, "duration")) is not None:
        end = round(start + duration, 6)
    if start is not None and end is not None and end <= start:
        raise ValueError(f"the end, {end:g} s, is not after the start, {start:g} s")
    return start, end


def _seconds(cells: dict[str, str], role: str) -> float | None:
    written = cells.get(role) or cells.get(f"{role}_ms")
    if not written or (role == "end" and written in ("-1", "-1.0")):
        return None
    match = _TIME.fullmatch(unicodedata.normalize("NFKC", written).replace(",", "."))
    if match is None or len(written) > _MAX_TIME_LENGTH:
        raise ValueError(
            f"the {role}, {written[:_MAX_TIME_LENGTH]!r}, is not a time. Write 75.5, 75,5 or 1:15.5"
        )
    hours, minutes, seconds = (float(part or 0) for part in match.groups())
    return round((3600 * hours + 60 * minutes + seconds) / (1 if cells.get(role) else 1000), 6)


def _deduplicate(candidates: list[Candidate], problems: list[Problem]) -> list[Candidate]:
    kept = []
    first_use: dict[tuple[object, ...], Candidate] = {}
    for candidate in candidates:
        first = first_use.setdefault((candidate.source, candidate.start, candidate.end), candidate)
        if first is candidate or candidate.fault:
            kept.append(candidate)
        elif replace(candidate, place=first.place) == first:
            message = f"{candidate.place} repeats {first.place}, and is read once."
            problems.append(Problem("repeated line", message, harmless=True))
        else:
            message = (
                f"{candidate.place} has the same audio as {first.place}. Both are kept; "
                "if they are parts of it, add columns named start and end."
            )
            problems.append(Problem("audio used twice", message, harmless=True))
            kept.append(candidate)
    return kept
