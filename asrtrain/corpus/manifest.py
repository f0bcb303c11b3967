"""A manifest: a row for each utterance, with its audio file, transcript, speaker and times."""

import logging
import os
import re
import unicodedata
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from asrtrain.base.errors import UserError, first_few
from asrtrain.corpus.audio_source import AudioSource
from asrtrain.corpus.candidates import AUDIO_SUFFIXES, Candidate, Listing, Problem
from asrtrain.corpus.copies import by_preference, left_out, name_of_any_form
from asrtrain.corpus.manifest_columns import Row, check_no_times_unused
from asrtrain.corpus.manifest_rows import NoManifest, read_rows
from asrtrain.corpus.paths import best_base, is_file

log = logging.getLogger(__name__)

_TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?((?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d\d?)?) ?s?", re.I)
_MAX_TIME_LENGTH = 40
_ROWS_TRIED, _ROWS_CHECKED = 20, 1000
# Common Voice, among others, does not say which folder its audio is in.
_AUDIO_FOLDERS = ("clips", "wavs", "audio"), ("audios", "wav", "data")
_DATA_ROOT = re.compile(r"^(\{data_root\}|\$data_root)/")  # SpeechBrain's
_AUDIO_DICT = re.compile(r"""\{.*['"]path['"]: *(['"])(.+?)\1.*\}""")  # Hugging Face's, in a CSV
_SPONTANEOUS_SPEECH = {"audio_id", "prompt_id", "transcription"}  # Common Voice's columns


def list_manifest(path: Path, encoding: str) -> Listing:
    listing = Listing()
    rows = [(f"{path}:{row.number}", row.cells) for row in _rows(path, encoding, listing.problems)]
    for _, cells in rows:
        cells["audio"] = _file_name(cells.get("audio", ""))
    names = [cells["audio"].replace("\\", "/") for _, cells in rows]
    if names and all(name.lower().endswith(".eaf") for name in names):
        raise NoManifest(f"{path} names ELAN files, not audio. Import the .eaf files themselves.")
    bases = _bases(path)
    extension = _missing_extension(bases, names)
    base = best_base(bases, [name + extension for name in names])
    listing.has_ids = all(cells.get("id") for _, cells in rows)
    candidates = [_candidate(place, cells, base, extension) for place, cells in rows]
    listing.candidates = _deduplicate(candidates, listing.problems)
    listing.candidates = _without_copies(listing.candidates, listing.problems)
    return listing


def _rows(path: Path, encoding: str, problems: list[Problem]) -> list[Row]:
    rows = []
    for row in read_rows(path, encoding):
        place = f"{path}:{row.number}"
        if not isinstance(row, Row):
            problems.append(Problem("unreadable row", f"{place}: {row.message}.", place))
        elif _SPONTANEOUS_SPEECH.issubset(row.columns.names) and not row.cells.get("text"):
            message = f"{place} is left out: nobody has transcribed it yet."
            problems.append(Problem("clip that awaits its transcript", message, harmless=True))
        else:
            rows.append(row)
    if rows:
        log.info("Reading %s: %s.", path, rows[0].columns)
        if not any("text" in row.columns.roles for row in rows):
            keys = first_few([repr(name[:40]) for name in rows[0].columns.names], 10)
            raise UserError(f"{path} has no key for the text, only {keys}. Name it text.")
        check_no_times_unused(rows[:_ROWS_CHECKED], str(path))
        _warn_of_splits(rows, path)
    return rows


def _warn_of_splits(rows: list[Row], path: Path) -> None:
    cells = (dict(zip(row.columns.names, row.values, strict=False)) for row in rows)
    if "split" in rows[0].columns.names and len(names := {c.get("split") for c in cells}) > 1:
        log.warning(
            "%s: every split is imported (%s). To keep one for testing, give it a list of its own.",
            path, first_few(sorted(filter(None, names))),
        )  # fmt: skip


def _file_name(cell: str) -> str:
    nested = _AUDIO_DICT.fullmatch(cell[:2000])
    return nested[2] if nested else _DATA_ROOT.sub("", cell)


def _bases(path: Path) -> list[Path]:
    """The folders that its relative paths may start from. train.csv may go with audio/train/."""
    folder = path.parent
    first, later = ([folder / name for name in names] for names in _AUDIO_FOLDERS)
    by_part = [parent / path.stem for parent in (folder, *first, *later)]
    return [folder, *first, Path.cwd(), folder.parent, *later, *by_part]


def _missing_extension(bases: list[Path], names: list[str]) -> str:
    """LJSpeech's manifest, among others, names its files without their extension."""
    sample, bases = list(filter(None, names[:_ROWS_TRIED])), list(filter(os.path.isdir, bases))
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


def _without_copies(candidates: list[Candidate], problems: list[Problem]) -> list[Candidate]:
    """Rows that differ only in the format of their audio are one utterance."""
    forms = defaultdict(list)
    for number, cand in enumerate(candidates):
        if not cand.fault and cand.source and (audio := cand.source.path):
            said = name_of_any_form(audio), cand.text, cand.speaker, cand.start, cand.end
            forms[said].append((audio, number))
    copies = set()
    for rows in (rows for rows in forms.values() if len(rows) > 1):
        (kept, at), *others = sorted(rows, key=lambda r: (not is_file(r[0]), by_preference(r[0])))
        for audio, number in others:
            if audio != kept:
                copies.add(number)
                problems.append(left_out(audio, kept, candidates[at].place))
    return [cand for number, cand in enumerate(candidates) if number not in copies]
