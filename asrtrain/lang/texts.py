"""Reading words from transcripts and plain text, so that all are spelt as the corpus's are."""

import re
import unicodedata
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from asrtrain.base.errors import UserError
from asrtrain.base.files import read_lines
from asrtrain.corpus.data_dir import DataDir
from asrtrain.corpus.keyed_files import read_transcripts
from asrtrain.corpus.normalise import Case, case_of, is_tag, normalise, normalise_word
from asrtrain.lang.words import RESERVED, lower_if_special

_CASE_SAMPLE_LINES = 10_000
_LETTERS = re.compile(r"[^\W_]+")


@dataclass(frozen=True)
class Spelling:
    """Normalises words to the corpus's case, except those that the corpus already has."""

    case: Case = "keep"
    known: Container[str] = frozenset()

    @classmethod
    def of(cls, sources: Sequence[Path]) -> "Spelling":
        """The spelling of the data dirs among `sources`, or else the case of the first text."""
        texts = [text_file(source) for source in sources if is_data(source)]
        if not texts:
            lines = islice(read_lines(sources[0]), _CASE_SAMPLE_LINES)
            return cls(case_of(word for _, line in lines for word in line.split()))
        transcripts = (words for text in texts for words in read_transcripts(text).values())
        known = {lower_if_special(word) for words in transcripts for word in words}
        return cls(DataDir.load(texts[0].parent).case, known)

    def word(self, word: str) -> str:
        if word in self.known:
            return word
        word = lower_if_special(word)
        if word in RESERVED:
            return word
        if (folded := self.fold(word)) in self.known:
            return folded
        return normalise_word(word, self.case)

    def fold(self, word: str) -> str:
        """The word in the corpus's case, with its punctuation."""
        if is_tag(word):
            return lower_if_special(word)
        composed = unicodedata.normalize("NFC", word)
        return _LETTERS.sub(lambda run: normalise_word(run[0], self.case), composed)

    def sentences(self, source: Path) -> Iterator[list[str]]:
        """The words of each transcript in a data dir, or of each line in a plain text."""
        lines: Iterable[Sequence[str]]
        if is_data(source):
            lines = read_transcripts(text_file(source)).values()
        else:
            lines = (self._split(line) for _, line in read_lines(source))
        return sentences_of(lines)

    def check_has_words(self, *sources: Path | None) -> None:
        for source in filter(None, sources):
            if not any(self.sentences(source)):
                raise UserError(f"{source} has no words. Fill it in, or leave it out.")

    def count(self, source: Path) -> Counter[str]:
        return Counter(word for sentence in self.sentences(source) for word in sentence)

    def recount(self, counts: Counter[str]) -> Counter[str]:
        respelt: Counter[str] = Counter()
        for word, count in counts.items():
            respelt[self.word(word)] += count
        return respelt

    def _split(self, line: str) -> list[str]:
        words = line.split()
        if all(word in self.known for word in words):
            return words
        return normalise(line, self.case).split()


def sentences_of(lines: Iterable[Sequence[str]]) -> Iterator[list[str]]:
    """The lines that have words, without marks such as <s>."""
    for words in lines:
        if sentence := [word for word in map(lower_if_special, words) if word not in RESERVED]:
            yield sentence


def text_file(source: Path) -> Path:
    return source / "text" if source.is_dir() else source


def check_not_pipes(*inputs: Path | None) -> None:
    """Reject pipes: one that is read twice, or fingerprinted, would lose its content."""
    for path in filter(None, inputs):
        if path.exists() and not (path.is_file() or path.is_dir()):
            raise UserError(f"{path} can be read only once. Save it to a file, gzipped or not.")


def is_data(source: Path) -> bool:
    """A data dir, or the text in one: there the first word of a line is an utterance id."""
    return source.is_dir() or (source.name == "text" and source.with_name("utt2spk").exists())
