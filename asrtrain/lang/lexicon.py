"""Pronunciation lexicons as Kaldi, CMUdict, Sphinx and the Montreal Forced Aligner write them."""

import logging
import re
import unicodedata
from collections import Counter
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from asrtrain.base.errors import UserError, counted, first_few
from asrtrain.base.files import read_lines
from asrtrain.corpus.normalise import is_tag
from asrtrain.lang.phone_set import SILENCE, SPOKEN_NOISE
from asrtrain.lang.texts import Spelling
from asrtrain.lang.words import RESERVED

log = logging.getLogger(__name__)

# For each word, the probability of each of its phone sequences.
Lexicon = dict[str, dict[tuple[str, ...], float]]

_COMMENT = re.compile(r"^\s*(;;;|##|#(\s|$)).*|\s#(\s|\w\w).*")
_VARIANT = re.compile(r"(?<=.)\(\d+\)$")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_QUOTED = re.compile(r'^"(.+)"$')  # a spreadsheet's cell
_BAD_NUMBER = re.compile(r"[-+]?(\d+[.,\uff0e]\d+|inf|nan)|n/a", re.IGNORECASE)
_COLUMN_NAMES = re.compile(r"\W*words?\W.*(phone|pronunciation|transcription|ipa)", re.IGNORECASE)
_SILENCE_NAMES = {"sil": SILENCE, "spn": SPOKEN_NOISE}
_MFA_COLUMNS = 4  # the pronunciation's probability, then three figures about silence
_LARGE_LEXICON = 50
_MAX_TITLE_LINES = 5


class _Entry(NamedTuple):
    line: int
    word: str
    probability: float
    phones: tuple[str, ...]


def read_lexicon(path: Path, spelling: Spelling) -> Lexicon:
    """Read a lexicon. Words that are equal once normalised pool their pronunciations."""
    entries = _usable(_read_entries(path), spelling, path)
    if not entries:
        raise UserError(f"{path} has no pronunciations. Each line is a word and then its phones.")
    names = _phone_names(entries)
    _warn_of_rare_phones(entries, path)
    lexicon: Lexicon = {}
    for entry in entries:
        variants = lexicon.setdefault(entry.word, {})
        phones = tuple(names[phone] for phone in entry.phones)
        variants[phones] = max(entry.probability, variants.get(phones, 0.0))
    return lexicon


def read_rows(path: Path) -> dict[int, list[str]]:
    """The fields of each line that is no comment, by its number."""
    stripped = ((number, _COMMENT.sub("", line).strip()) for number, line in read_lines(path))
    lines = _csv_as_tabs({number: line for number, line in stripped if line})
    # Only where tabs are the rule can a space be part of the word.
    tabbed = sum(bool(re.match(r"\S+ *\t", line)) for line in lines.values()) > len(lines) / 2
    return {number: _split(line, tabbed) for number, line in lines.items()}


def _read_entries(path: Path) -> list[_Entry]:
    rows = read_rows(path)
    for number in _title_lines(rows):
        title = " ".join(rows.pop(number))
        log.warning("%s:%d: left out as a title: %r.", path, number, title[:80])
    # Digits are phones in SAMPA, so a column of probabilities has to show itself as one.
    numbers = [row[1] for row in rows.values() if len(row) > 1 and _NUMBER.fullmatch(row[1])]
    weighted = len(numbers) == len(rows) > 1 or not all(map(str.isdigit, numbers))
    entries, faults = [], []
    for number, row in rows.items():
        try:
            entries.append(_parse(number, row, weighted))
        except ValueError as fault:
            faults.append(f"{path}:{number}: {fault}")
    if faults:
        raise UserError(first_few(faults, limit=10, separator="\n"))
    return entries


def _csv_as_tabs(lines: dict[int, str]) -> dict[int, str]:
    """A spreadsheet saved as CSV has a comma or a semicolon straight after most words."""
    for delimiter in ";,":
        cell = re.compile(rf"[^\s{delimiter}]+{delimiter}[^\t]+")
        if sum(bool(cell.fullmatch(line)) for line in lines.values()) > len(lines) / 2:
            filled = re.compile(rf'"[^"]*"|[^{delimiter}]+')
            rows = {number: filled.findall(line) for number, line in lines.items()}
            return {number: "\t".join(row) for number, row in rows.items() if row}
    return lines


def _title_lines(rows: dict[int, list[str]]) -> list[int]:
    """The first lines, if they name the columns or hold words where the rest have phones."""
    entries = list(rows.values())
    uses = Counter(field for row in entries for field in set(row[1:]))
    common = [field for field, count in uses.items() if count > 1 and not _NUMBER.fullmatch(field)]
    # Where whole words or syllables are the units, a unit that occurs once is no sign of a title.
    has_phones = len(common) > len(uses) / 2
    weights = [len(row) > 1 and bool(_NUMBER.fullmatch(row[1])) for row in entries]
    only_titles_lack_weights = any(weights) and all(weights[weights.index(True) :])
    longest = max([3, *map(len, common)])

    def is_title(row: list[str]) -> bool:
        if is_tag(row[0]):
            return False
        singletons = [field for field in row[1:] if uses[field] == 1 and field.isalpha()]
        if singletons and _COLUMN_NAMES.match(" ".join(row)):
            return True
        wordy = any(len(field) > longest for field in singletons)
        if only_titles_lack_weights:
            return wordy and not _NUMBER.fullmatch(row[1])
        return wordy and has_phones and sum(field in common for field in row[1:]) < len(singletons)

    return list(rows)[: len(list(takewhile(is_title, entries[:_MAX_TITLE_LINES])))]


def _split(line: str, tabbed: bool) -> list[str]:
    if tabbed and "\t" in line:
        word, *cells = (_QUOTED.sub(r"\1", cell.strip()) for cell in line.split("\t"))
        return [word, *" ".join(cells).split()]
    return line.split()


def _parse(number: int, row: list[str], weighted: bool) -> _Entry:
    word, *fields = row
    figures = list(takewhile(_NUMBER.fullmatch, fields)) if weighted else []
    figures = figures[: _MFA_COLUMNS if _MFA_COLUMNS <= len(figures) < len(fields) else 1]
    fields = fields[len(figures) :]
    if not fields:
        raise ValueError(
            f"{word[:40]!r} has no phones. Put them after the word, with spaces between, "
            "or delete the line."
        )
    if misplaced := next(filter(_BAD_NUMBER.fullmatch, fields if weighted else ()), None):
        raise ValueError(
            f"{misplaced!r} is not a phone. Write the word, a probability such as 0.5 if it has "
            "one, and then the phones."
        )
    probability = float(figures[0].replace(",", ".")) if figures else 1.0
    if not 0 < probability <= 1:
        raise ValueError(
            f"the probability of {word!r} is {figures[0]}. Make it above 0 and at most 1."
        )
    return _Entry(number, _VARIANT.sub("", word), probability, tuple(fields))


def _usable(entries: list[_Entry], spelling: Spelling, path: Path) -> list[_Entry]:
    """The entries with normalised words, less those that no transcript could hold."""
    kept, skipped = [], []
    written = {spelling.fold(entry.word) for entry in entries}
    for entry in entries:
        word = spelling.word(entry.word)
        # 'EM is no way to say EM, so it keeps its apostrophe if the lexicon has both.
        folded = spelling.fold(entry.word)
        if word != folded and entry.word not in spelling.known and word in written:
            word = folded
        if len(entry.word.split()) != 1:
            skipped.append(f"{entry.word!r} (line {entry.line})")
        elif word not in RESERVED:
            kept.append(entry._replace(word=word))
    if skipped:
        phrases = counted(len(skipped), "entry", "entries")
        log.warning("%s: left out %s of several words: %s.", path, phrases, first_few(skipped))
    return kept


def _phone_names(entries: list[_Entry]) -> dict[str, str]:
    """Our name for each phone. One that only noises use, such as NSN, is spoken noise."""
    spoken = {phone for entry in entries if not is_tag(entry.word) for phone in entry.phones}
    names = {}
    for phone in {phone for entry in entries for phone in entry.phones}:
        name = unicodedata.normalize("NFC", phone) if phone in spoken else SPOKEN_NOISE
        names[phone] = _SILENCE_NAMES.get(phone.lower(), name)
    return names


def _warn_of_rare_phones(entries: list[_Entry], path: Path) -> None:
    """A typo or a heading makes phones that nothing else uses."""
    spoken = [entry for entry in entries if not is_tag(entry.word)]
    uses = Counter(phone for entry in spoken for phone in set(entry.phones))
    singletons = [
        f"{phone!r} (line {entry.line})"
        for entry in spoken
        for phone in dict.fromkeys(entry.phones)
        if uses[phone] == 1
    ]
    if singletons and len(spoken) >= _LARGE_LEXICON:
        log.warning("%s: check these phones, which occur once: %s.", path, first_few(singletons))
