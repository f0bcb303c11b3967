"""Pronunciations for the words of a user's transcript, and a lang dir's lexicon in plain phones."""

from dataclasses import replace
from typing import NamedTuple

from asrtrain.corpus.normalise import is_tag, normalise
from asrtrain.lang.lang_dir import LangDir
from asrtrain.lang.lexicon import Lexicon
from asrtrain.lang.phone_set import POSITIONS, PhoneSet, with_positions
from asrtrain.lang.vocabulary import spelt_lexicon
from asrtrain.lang.words import RESERVED, is_pause


class Token(NamedTuple):
    """A word as the user wrote it. It may be several of the lexicon's, as either/or is."""

    written: str
    word_ids: list[int]


class Pronouncer:
    """`lang` is a copy of the lang dir, which gains an id for each word that is spelt."""

    def __init__(self, lang: LangDir, spells_words: bool) -> None:
        self.lang = replace(lang, pronunciations=dict(lang.pronunciations))
        self._letters = PhoneSet.read(lang.path / "phones.txt") if spells_words else None
        self._spelt: dict[str, int] = {}
        self._first_new_id = max(map(lang.words.id_of, lang.words)) + 1

    def tokens(self, text: str) -> list[Token]:
        """Without what takes no time: lone punctuation, and marks such as <s> and <sil>."""
        spoken = (word for word in text.split() if word not in RESERVED and not is_pause(word))
        return [Token(word, ids) for word in spoken if (ids := self._word_ids(word))]

    def is_unknown(self, token: Token) -> bool:
        return self.lang.oov_id in token.word_ids and not is_tag(token.written)

    def _word_ids(self, written: str) -> list[int]:
        if found := self.lang.find(written):
            return [found]
        return [i for word in normalise(written, self.lang.case).split() for i in self._of(word)]

    def _of(self, word: str) -> list[int]:
        if found := self.lang.find(word) or self._spell(word):
            return [found]
        parts = [self.lang.find(part) or 0 for part in word.split("-")]
        return parts if all(parts) else [self.lang.oov_id]

    def _spell(self, word: str) -> int | None:
        if self._letters is not None and word not in self._spelt:
            for units in spelt_lexicon([word], self._letters, self.lang.case).get(word, ()):
                if set(units) <= set(self._letters.speech):
                    self._spelt[word] = self._first_new_id + len(self._spelt)
                    phones = tuple(map(self.lang.phones.id_of, with_positions(units)))
                    self.lang.pronunciations[self._spelt[word]] = [(1.0, phones)]
        return self._spelt.get(word)


def base_phone(lang: LangDir, phone: int) -> str:
    """A phone's name without its position in the word."""
    symbol = lang.phones.symbol_of(phone)
    return symbol[:-2] if symbol[-2:] in POSITIONS else symbol


def lexicon_of(lang: LangDir) -> Lexicon:
    return {
        lang.words.symbol_of(word): {
            tuple(base_phone(lang, phone) for phone in phones): probability
            for probability, phones in variants
        }
        for word, variants in lang.pronunciations.items()
    }


def is_spelt(lang: LangDir) -> bool:
    """Whether the units are letters, so that any word has a pronunciation."""
    lexicon = lexicon_of(lang)
    spelt = spelt_lexicon(lexicon, PhoneSet.read(lang.path / "phones.txt"), lang.case)
    return 2 * sum(lexicon[word].keys() == spelt[word].keys() for word in spelt) > len(spelt)
