"""Pronunciations for the words of a user's transcript."""

from typing import NamedTuple

from asrtrain.corpus.normalise import is_tag, normalise
from asrtrain.lang.lang_dir import LangDir
from asrtrain.lang.words import RESERVED, is_pause
from asrtrain.model.units import Speller


class WrittenWord(NamedTuple):
    """A word as the user wrote it. It may be several of the lexicon's, as either/or is."""

    written: str
    word_ids: list[int]


class Pronouncer:
    """Adds to `lang` an id and a pronunciation for each word that it spells."""

    def __init__(self, lang: LangDir, speller: Speller | None) -> None:
        self.lang, self._speller = lang, speller
        self._spelt: dict[str, int] = {}
        self._first_new_id = max(map(lang.words.id_of, lang.words)) + 1

    def tokens(self, text: str) -> list[WrittenWord]:
        """Without what takes no time: lone punctuation, and marks such as <s> and <sil>."""
        spoken = (word for word in text.split() if word not in RESERVED and not is_pause(word))
        return [WrittenWord(word, ids) for word in spoken if (ids := self._word_ids(word))]

    def is_unknown(self, token: WrittenWord) -> bool:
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
        if self._speller and word not in self._spelt and (units := self._speller(word)):
            self._spelt[word] = self._first_new_id + len(self._spelt)
            self.lang.pronunciations[self._spelt[word]] = [(1.0, units)]
        return self._spelt.get(word)
