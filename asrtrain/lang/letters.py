"""Letters as units, for a language with no pronunciation lexicon."""

import re
import unicodedata
from collections.abc import Collection, Container, Iterable

from asrtrain.corpus.normalise import Case, fold, normalise_word
from asrtrain.corpus.orthography import Orthography, SpellingRules

_NUKTA = 7
# Combining classes of marks that take no time: the virama, and Thai and Lao tone marks.
_SILENT_CLASSES = (9, 107, 122)


def spell(word: str) -> tuple[str, ...]:
    """The units of a word.

    An accent stays with its letter. A vowel sign, as in Devanagari, Thai or Arabic, is a unit of
    its own, and so is each jamo of a Hangul syllable. Punctuation and joiners have no unit.
    """
    units: list[str] = []
    for character in word:
        if "\uac00" <= character <= "\ud7a3":
            units.extend(unicodedata.normalize("NFD", character))
        elif is_accent(character):
            if units:
                units[-1] += character
        elif _is_sounded(character):
            units.append(character)
    return tuple(units)


def spell_with(word: str, known: Container[str]) -> tuple[str, ...]:
    """The units of a word, with plain letters for accented ones that are not `known`."""
    return tuple(
        unit if unit in known else unicodedata.normalize("NFD", unit)[0] for unit in spell(word)
    )


class Speller:
    """Spells normalised words by the rules of an orthography, and by `spell` where none applies.

    If `known` has units, an accented letter that is not among them becomes the plain letter.
    """

    def __init__(self, rules: SpellingRules, case: Case, known: Collection[str] = ()) -> None:
        self._case, self._known = case, set(known)
        self._rules = {
            _decomposed(fold(letters, case)): tuple(fold(unit, case) for unit in units)
            for letters, units in rules.items()
        }
        self._punctuation = Orthography(rules).letters
        accents = {key for key in self._rules if all(map(is_accent, key))}
        ignored = {key for key in accents if not self._rules[key]}
        # Ignored accents go first, so as to part no digraph, except from letters with a rule.
        spared = (key for key in self._rules.keys() - ignored if any(a in key for a in ignored))
        self._ignoring = re.compile(f"({_any_of(spared)})|{_any_of(ignored)}")
        # A rule for n is none for ñ, unless the tilde has a rule too.
        self._rule = re.compile(
            f"({_any_of(self._rules)})(?:(?={_any_of(accents)})|(?![\u0300-\u036f\u093c\u09bc]))"
        )

    def __call__(self, word: str) -> tuple[str, ...]:
        word = normalise_word(word, self._case, self._punctuation)
        if not self._rules:
            return self._plain(word)
        parts = self._rule.split(self._ignoring.sub(r"\1", _decomposed(word)))
        units: list[str] = []
        for position, part in enumerate(parts):
            is_rule = position % 2
            units += self._rules[part] if is_rule else self._plain(fold(part, "keep"))
        return tuple(units)

    def _plain(self, letters: str) -> tuple[str, ...]:
        if not self._known:
            return spell(letters)
        plain = spell_with(letters, self._known)
        # The plain letter may have a rule that its accented form lacked.
        return tuple(unit for letter in plain for unit in self._rules.get(letter, [letter]))


def _decomposed(text: str) -> str:
    return unicodedata.normalize("NFD", text)


def _any_of(strings: Iterable[str]) -> str:
    """A pattern that takes the longest."""
    return "|".join(map(re.escape, sorted(strings, key=len, reverse=True))) or "(?!)"


def is_accent(character: str) -> bool:
    generic = unicodedata.name(character, "").startswith("COMBINING")
    return generic or unicodedata.combining(character) == _NUKTA


def _is_sounded(character: str) -> bool:
    if unicodedata.combining(character) in _SILENT_CLASSES:
        return False
    if "VARIATION SELECTOR" in unicodedata.name(character, ""):
        return False
    return unicodedata.category(character)[0] in "LMNS"
