"""Pronunciations for the words that a lexicon lacks."""

import logging
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, islice, product

from asrtrain.base.errors import first_few
from asrtrain.corpus.normalise import is_tag
from asrtrain.lang import numbers
from asrtrain.lang.lexicon import Lexicon
from asrtrain.lang.texts import Spelling

log = logging.getLogger(__name__)

Units = tuple[str, ...]
Guess = Callable[[str], Units | None]

_JOINERS = "-'_./\u00b7\u200c"
_LONGEST_CLITIC, _MOST_VARIANTS = 2, 8


class Pronouncer:
    """Tries the lexicon, then a number's readings, then a word's known parts, and then `guess`.

    `guess` is a G2P model, or spells the word if the units are letters. If it `spells`, parts are
    not looked for, since it would give the same.
    """

    def __init__(
        self, lexicon: Lexicon, spelling: Spelling, guess: Guess | None, spells: bool = False
    ) -> None:
        self.spelling, self.spells = spelling, spells
        self._lexicon, self._guess = lexicon, guess or (lambda word: None)
        joiners = "".join(mark for mark in _JOINERS if mark not in spelling.orthography.letters)
        self._joiner = re.compile(f"([{re.escape(joiners)}\0])")

    def pronounce(self, words: Iterable[str]) -> Lexicon:
        """Entries for those of these words that the lexicon lacks, where there is a way."""
        new = (word for word in dict.fromkeys(words) if word not in self._lexicon)
        ways = {word: self._ways(word) for word in new if word.split() == [word]}
        return {word: dict.fromkeys(found, 1.0) for word, found in ways.items() if found}

    def spoken_forms(self, word: str) -> list[list[str]]:
        """The words of each reading of a number. Empty for other words, or with no language."""
        language = self.spelling.orthography.language
        said = numbers.readings(word, language) if language and self._has_number(word) else []
        return [self.spelling.split(reading) for reading in said]

    def warn_of_numbers(self, words: Iterable[str], cure: str) -> None:
        found = sorted(
            word
            for word in set(filter(numbers.is_number, words))
            if (self.spells or word not in self._lexicon) and self._has_number(word)
        )
        if found and not self.spelling.orthography.language:
            log.warning(
                "Numbers in digits %s: %s. Write them as words, or have them spoken out with %s.",
                "are spelt digit by digit" if self.spells else "have no pronunciation",
                first_few(found), cure,
            )  # fmt: skip

    def _has_number(self, word: str) -> bool:
        """A digit with a spelling rule, such as 7 for a glottal stop, is a letter within a word."""
        digits = set(filter(str.isdecimal, word))
        are_letters = digits <= set("".join(self.spelling.orthography.rules))
        return bool(digits) and not (are_letters and any(map(str.isalpha, word)))

    def _ways(self, word: str) -> list[Units]:
        if is_tag(word):
            return []
        if forms := self.spoken_forms(word):
            # A number has enough variants with one for each of its words.
            ways = (_joined([self._of_word(part)[:1] for part in form]) for form in forms)
            return list(chain.from_iterable(ways))
        return self._of_word(word)

    def _of_word(self, word: str) -> list[Units]:
        if self.spells:
            return self._known(word) or self._guessed(word)
        return self._known(word) or self._from_parts(word) or self._guessed(word)

    def _known(self, word: str) -> list[Units]:
        variants = self._lexicon.get(word) or self._lexicon.get(word.replace("'", "\u2019"), {})
        return sorted(variants, key=lambda units: (-variants[units], units))

    def _guessed(self, word: str) -> list[Units]:
        is_number = numbers.is_number(word) and self._has_number(word)
        units = self._guess(word) if self.spells or not is_number else None
        return [units] if units else []

    def _from_parts(self, word: str) -> list[Units]:
        """Takes the longest known stretch each time, and guesses only the parts between those."""
        pieces = ["", *self._joiner.split(word), ""]  # a joiner on either side of each part
        parts, start, any_known = [], 1, False
        while start < len(pieces):
            for end in range(len(pieces) - 1, start, -2):
                before, part, after = pieces[start - 1], "".join(pieces[start:end]), pieces[end]
                if ways := self._known_part(before, part, after):
                    break
            is_clitic = "'" in (before, after) and len(part) <= _LONGEST_CLITIC
            if part and not ways and is_clitic:
                return []  # out of its word, the s of dog's would be guessed as a letter's name
            parts += [(part, ways)] if part else []
            start, any_known = end + 1, any_known or bool(ways)
        return _joined([ways or self._guessed(part) for part, ways in parts]) if any_known else []

    def _known_part(self, before: str, part: str, after: str) -> list[Units]:
        plain = self._known(part)
        marked = (after and self._known(part + after)) or (before and self._known(before + part))
        if "'" not in (before, after) or len(part) > _LONGEST_CLITIC:
            return marked or plain
        # The lexicon's l may be l' without its apostrophe, or the letter's name, which is longer.
        names = [units for units in plain if len(units) > len(part)]
        return [units for units in marked or plain if units not in names]


def _joined(parts: Sequence[list[Units]]) -> list[Units]:
    """Empty if any part has no pronunciation."""
    ways = islice(product(*parts), _MOST_VARIANTS) if parts else ()
    return [tuple(chain.from_iterable(way)) for way in ways]
