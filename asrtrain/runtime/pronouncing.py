"""A model folder's pronouncer, and the words of a user's transcripts."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from asrtrain.corpus.normalise import is_tag, notes_as_tags
from asrtrain.corpus.unspaced import cut, has_unspaced, is_unspaced
from asrtrain.g2p.guesser import Guesser
from asrtrain.lang import vocabulary
from asrtrain.lang.lang_dir import G2P_FILE, LangDir
from asrtrain.lang.letters import Speller
from asrtrain.lang.lexicon import Lexicon, read_lexicon
from asrtrain.lang.numbers import language_code
from asrtrain.lang.phone_set import PhoneSet, with_positions
from asrtrain.lang.pronouncer import Guess, Pronouncer
from asrtrain.lang.texts import Spelling
from asrtrain.lang.words import RESERVED, is_pause
from asrtrain.model.folder import LANG
from asrtrain.model.model import Model
from asrtrain.tables.symbols import SymbolTable

# Between the words of a transcript. With training's even chance, a stop's closure becomes a pause.
_SILENCE_PROBABILITY = 0.1


class ModelPronouncer(Pronouncer):
    """A model folder's. The entries of `lexicon` replace its own, and so does `language`."""

    def __init__(self, model: Model, lexicon: Path | None, language: str | None) -> None:
        lang = LangDir.load(model.folder.path / LANG)
        self.phones = phones = PhoneSet.read(lang.path / "phones.txt")
        self.asked = read_lexicon(lexicon, lang.spelling) if lexicon else {}
        self.given = vocabulary.restricted(self.asked, phones)
        self.lexicon = vocabulary.lexicon_of(lang) | self.given
        orthography = lang.orthography
        if language is not None:
            orthography = replace(orthography, language=language_code(language))
        if orthography.unspaced:
            orthography = orthography.cutting_into(self.given)
        self.lang = replace(lang, orthography=orthography)
        refines = model.folder.refines_boundaries
        self.silence_probability = _SILENCE_PROBABILITY if refines else lang.silence_probability
        self.guesser = Guesser(self.lexicon, lang.path / G2P_FILE)
        self.by_name = model.folder.settings.spells_words and model.units.greedy is not None
        spells = model.folder.settings.spells_words
        guess: Guess = self.guesser
        if self.by_name:
            guess = lambda word: phones.speech[:1]  # noqa: E731 (any phone will do)
        elif spells:
            guess = Speller(lang.orthography.rules, lang.case, phones.speech)
        spelling = Spelling(lang.case, self.lexicon, orthography)
        super().__init__(self.lexicon, spelling, guess, spells)

    def pronounce(self, words: Iterable[str]) -> Lexicon:
        return vocabulary.restricted(super().pronounce(words), self.phones)


class WrittenWord(NamedTuple):
    """A word as the user wrote it. It may be several of the lexicon's, as either/or is."""

    written: str
    word_ids: list[int]


class TranscriptWords:
    """`lang` is the model's lang dir with all that can be pronounced of the words in `texts`."""

    def __init__(self, pronouncer: ModelPronouncer, texts: list[str]) -> None:
        self._pronouncer = pronouncer
        orthography = pronouncer.lang.orthography
        # Where the user has put spaces between words, those are the words to be timed.
        one_stretch = all(sum(map(has_unspaced, text.split())) < 2 for text in texts)
        self.unspaced = is_unspaced(texts) or (orthography.unspaced and one_stretch)
        if self.unspaced and not orthography.unspaced:
            orthography = orthography.cutting_into(pronouncer.lexicon)
        self._spelling = replace(pronouncer.spelling, orthography=orthography)
        written = dict.fromkeys(word for text in texts for word in self._written(text))
        self._words = {word: self._spoken(word) for word in written}
        spoken = [word for words in self._words.values() for word in words]
        pronouncer.warn_of_numbers(spoken, "--language")
        self.added = pronouncer.pronounce(spoken)
        lang = _extended(pronouncer.lang, pronouncer.given | self.added)
        self.lang = replace(lang, silence_probability=pronouncer.silence_probability)

    def tokens(self, text: str, lang: LangDir) -> list[WrittenWord]:
        """For one of the texts. `lang` is `self.lang` as an aligner has it."""
        spoken = (word for word in self._written(text) if self._words[word])
        return [WrittenWord(word, lang.word_ids(self._words[word])) for word in spoken]

    def is_unknown(self, token: WrittenWord) -> bool:
        return self.lang.oov_id in token.word_ids and not is_tag(token.written)

    def _written(self, text: str) -> list[str]:
        """Without what takes no time, such as <s> and <sil>."""
        words = notes_as_tags(text, self._spelling.orthography.letters).split()
        if self.unspaced:
            words = [part for word in words for part in cut(word, self._spelling.orthography.words)]
        return [word for word in words if word not in RESERVED and not is_pause(word)]

    def _spoken(self, written: str) -> list[str]:
        """Empty for lone punctuation."""
        word = self._spelling.word(written)
        words = [word] if word in self._spelling.known else self._spelling.split(written)
        if not self._pronouncer.by_name:
            return words
        forms = (self._pronouncer.spoken_forms(word) or [[word]] for word in words)
        return [part for likeliest, *_ in forms for part in likeliest]


def _extended(lang: LangDir, entries: Lexicon) -> LangDir:
    ids = {word: lang.words.id_of(word) for word in lang.words}
    new = (word for word in entries if word not in ids)
    ids |= {word: number for number, word in enumerate(new, max(ids.values()) + 1)}
    pronunciations = {
        ids[word]: [
            (probability, tuple(map(lang.phones.id_of, with_positions(phones))))
            for phones, probability in variants.items()
        ]
        for word, variants in entries.items()
    }
    return replace(
        lang, words=SymbolTable(ids), pronunciations=lang.pronunciations | pronunciations
    )
