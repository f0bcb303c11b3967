"""Pronunciation lexicons as Kaldi, CMUdict, Sphinx and the Montreal Forced Aligner write them."""

import logging
import re
import unicodedata
from collections import Counter
from itertools import chain, takewhile
from pathlib import Path
from typing import NamedTuple

from asrtrain.base.errors import UserError, counted, first_few
from asrtrain.corpus.apostrophes import with_one_form
from asrtrain.corpus.normalise import is_tag, plain_punctuation
from asrtrain.lang.lexicon_columns import (
    COLUMN_NAMES,
    NUMBER,
    read_entries,
    unenclosed,
    without_parts_of_speech,
)
from asrtrain.lang.phone_set import SILENCE, SPOKEN_NOISE
from asrtrain.lang.texts import Spelling
from asrtrain.lang.words import RESERVED

log = logging.getLogger(__name__)

# For each word, the probability of each of its phone sequences.
Lexicon = dict[str, dict[tuple[str, ...], float]]

_VARIANT = re.compile(r"(?<=.)\(\d+\)$")
_DECIMAL = re.compile(r"[-+]?\d+[.,\uff0e]\d+")
_NO_NUMBER = re.compile(r"[-+]?(inf|nan)|n/a|none|null", re.IGNORECASE)
# Slashes around some of the fields, or the end of Festival's ("cat" n (k ae t)).
_SLASHED = re.compile(r"(^| )/\S.*\S/( |$)|\(.* .*\)\)$")
_SILENCE_NAMES = {"sil": SILENCE, "spn": SPOKEN_NOISE}
_MFA_COLUMNS = 4  # the pronunciation's probability, then up to three figures about silence
_MFA_FLOOR = 0.01  # for one that it has rounded to 0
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


def _read_entries(path: Path) -> list[_Entry]:
    rows = read_entries(path)
    for number in _title_lines(rows):
        title = " ".join(rows.pop(number))
        log.warning("%s:%d: left out as a title: %r.", path, number, title[:80])
    rows = without_parts_of_speech(rows, path)
    # Digits are phones in SAMPA, so a column of probabilities has to show itself as one.
    figures = [list(takewhile(NUMBER.fullmatch, row[1:])) for row in rows.values()]
    weighted = (all(figures) and len(rows) > 1) or not "".join(chain(*figures, "0")).isdigit()
    entries, faults = {}, []
    for number, row in rows.items():
        try:
            entries[number] = _parse(number, row, weighted)
        except ValueError as fault:
            faults.append(f"{path}:{number}: {fault}")
    if faults:
        raise UserError(first_few(faults, limit=10, separator="\n"))
    spoken = {n: list(entry.phones) for n, entry in entries.items() if not is_tag(entry.word)}
    variants = unenclosed(spoken, path)
    return [
        _checked(entry, phones, path)
        for number, entry in entries.items()
        for phones in variants.get(number, [list(entry.phones)])
    ]


def _checked(entry: _Entry, phones: list[str], path: Path) -> _Entry:
    if not phones or _SLASHED.search(" ".join(phones)):
        raise UserError(
            f"{path}:{entry.line}: {' '.join(entry.phones)[:60]!r} is not just phones. Write the "
            "word and then its phones, or put anything else in a column of its own, after a tab."
        )
    return _Entry(entry.line, entry.word, entry.probability, tuple(phones))


def _title_lines(rows: dict[int, list[str]]) -> list[int]:
    """The first lines, if they name the columns or hold words where the rest have phones."""
    entries = list(rows.values())
    uses = Counter(field for row in entries for field in set(row[1:]))
    common = [field for field, count in uses.items() if count > 1 and not NUMBER.fullmatch(field)]
    # Where whole words or syllables are the units, a unit that occurs once is no sign of a title.
    has_phones = len(common) > len(uses) / 2
    weights = [len(row) > 1 and bool(NUMBER.fullmatch(row[1])) for row in entries]
    only_titles_lack_weights = any(weights) and all(weights[weights.index(True) :])
    longest = max([3, *map(len, common)])

    def is_title(row: list[str]) -> bool:
        if is_tag(row[0]):
            return False
        singletons = [field for field in row[1:] if uses[field] == 1 and field.isalpha()]
        if singletons and COLUMN_NAMES.match(" ".join(row)):
            return True
        wordy = any(len(field) > longest for field in singletons)
        if only_titles_lack_weights:
            return wordy and not NUMBER.fullmatch(row[1])
        return wordy and has_phones and sum(field in common for field in row[1:]) < len(singletons)

    top = entries[:_MAX_TITLE_LINES]
    names = (
        n for n, row in enumerate(top, 1) if COLUMN_NAMES.match(" ".join(row)) and is_title(row)
    )
    return list(rows)[: max([len(list(takewhile(is_title, top))), *names])]


def _parse(number: int, row: list[str], weighted: bool) -> _Entry:
    word, *fields = row
    figures = list(takewhile(NUMBER.fullmatch, fields))[:_MFA_COLUMNS] if weighted else []
    if not _MFA_COLUMNS == len(figures) < len(fields):
        while len(figures) > 1 and figures[-1].isdigit():
            figures.pop()
    fields = fields[len(figures) :]
    if not fields:
        raise ValueError(
            f"{word[:40]!r} has no phones. Put them after the word, with spaces between, "
            "or delete the line."
        )
    spoilt = (f for f in fields if _DECIMAL.fullmatch(f) or (weighted and _NO_NUMBER.fullmatch(f)))
    if misplaced := next(spoilt, None):
        raise ValueError(
            f"{misplaced!r} is not a phone. Write the word, a probability such as 0.5 if it has "
            "one, and then the phones."
        )
    probability = float(figures[0].replace(",", ".")) if figures else 1.0
    if probability == 0 and len(figures) > 1:
        probability = _MFA_FLOOR
    if not 0 < probability <= 1:
        raise ValueError(
            f"the probability of {word!r} is {figures[0]}. Make it above 0 and at most 1."
        )
    return _Entry(number, _VARIANT.sub("", word), probability, tuple(fields))


def _usable(entries: list[_Entry], spelling: Spelling, path: Path) -> list[_Entry]:
    """The entries with normalised words, less those that no transcript could hold."""
    kept, skipped = [], []
    marked = {entry.word: _as_written(entry.word, spelling) for entry in entries}
    written = set(marked.values())
    for entry in entries:
        word = spelling.word(entry.word)
        # 'EM is no way to say EM, so it keeps its apostrophe if the lexicon has both.
        folded = marked[entry.word]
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


def _as_written(word: str, spelling: Spelling) -> str:
    """With its punctuation, in the forms that transcripts are given."""
    if not word.isascii() or not word.isalnum():
        word = with_one_form(plain_punctuation(word), spelling.apostrophe) or word
    return spelling.fold(word)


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
