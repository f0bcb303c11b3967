"""Reading a file of spelling rules: on each line some letters, and then their units."""

import logging
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from asrtrain.base.errors import UserError, first_few
from asrtrain.corpus.normalise import plain_punctuation
from asrtrain.corpus.orthography import SpellingRules
from asrtrain.lang.letters import is_accent
from asrtrain.lang.lexicon_columns import read_rows
from asrtrain.lang.phone_set import POSITIONS
from asrtrain.lang.words import EPSILON

log = logging.getLogger(__name__)

_SILENT = "-"
_DOTTED_CIRCLE = "\u25cc"  # the base on which character maps show a lone accent
_ARROWS = ("->", "=>", ">", "=", "\u2192")
_LONGEST = 8  # characters on the left. Schtsch has seven.
_TITLE = re.compile(r"(letters?|spelling|graphemes?|from|rules?)\W*", re.IGNORECASE)


def read_spelling_rules(path: Path) -> SpellingRules:
    rules: dict[str, tuple[str, ...]] = {}
    earlier: dict[str, tuple[int, str]] = {}
    for number, row in read_rows(path).items():
        fields = [_tidy(field) for field in row]
        if not rules and _TITLE.fullmatch(fields[0].partition(" ")[0]):
            log.warning("%s:%d: left out as a title: %r.", path, number, " ".join(row)[:80])
            continue
        letters, units = _parse(fields, f"{path}:{number}")
        said = " ".join(units).lower()
        line, before = earlier.setdefault(letters.lower(), (number, said))
        if before != said:
            raise UserError(
                f"{path}:{number}: line {line} has another rule for {letters}. Keep one."
            )
        rules[letters] = units
    if not rules:
        raise UserError(f"{path} has no rules. Each line is some letters and then their units.")
    return rules


def warn_of_unused_rules(rules: SpellingRules, texts: Iterable[str], path: Path) -> None:
    text = _comparable(plain_punctuation("\n".join(texts)))
    ignored = (mark for mark, units in rules.items() if not units and all(map(is_accent, mark)))
    text += text.translate(dict.fromkeys(map(ord, "".join(ignored))))  # they part no digraph
    if unused := [letters for letters in rules if _comparable(letters) not in text]:
        log.warning("%s: the transcripts never have %s.", path, first_few(unused, 10))


def _comparable(text: str) -> str:
    return unicodedata.normalize("NFD", text.casefold())


def _tidy(field: str) -> str:
    return unicodedata.normalize("NFC", plain_punctuation(field.replace(_DOTTED_CIRCLE, "")))


def _parse(fields: list[str], place: str) -> tuple[str, tuple[str, ...]]:
    letters, *units = fields
    if len(units) > 1 and units[0] in _ARROWS:
        del units[0]
    is_word = len(letters.split()) == 1 and len(letters) <= _LONGEST
    if not is_word or (not units and re.fullmatch(r".+(->|[=\u2192,;]).+", letters)):
        raise UserError(
            f"{place}: {letters[:40]!r} is not a letter or a few letters. Write a rule as `c k` or "
            "`x k s`, and begin a comment with `# `."
        )
    if units == [_SILENT] or (not units and all(map(is_accent, letters))):
        return letters, ()
    for unit in units:
        if unit in ("", _SILENT, EPSILON) or unit.startswith("#") or unit[-2:] in POSITIONS:
            raise UserError(f"{place}: a unit cannot be called {unit!r}. Choose another name.")
    return letters, tuple(units or [letters])
