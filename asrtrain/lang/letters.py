"""Letters as units, for a language with no pronunciation lexicon."""

import unicodedata
from collections.abc import Container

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
        elif _is_accent(character):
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


def _is_accent(character: str) -> bool:
    generic = unicodedata.name(character, "").startswith("COMBINING")
    return generic or unicodedata.combining(character) == _NUKTA


def _is_sounded(character: str) -> bool:
    if unicodedata.combining(character) in _SILENT_CLASSES:
        return False
    if "VARIATION SELECTOR" in unicodedata.name(character, ""):
        return False
    return unicodedata.category(character)[0] in "LMNS"
