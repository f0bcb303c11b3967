"""Reading words from transcripts and plain text, so that all are spelt as the corpus's are."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path

from asrtrain.base.errors import UserError
from asrtrain.base.files import read_lines
from asrtrain.corpus.apostrophes import count_forms, with_one_form
from asrtrain.corpus.data_dir import DataDir
from asrtrain.corpus.keyed_files import read_transcripts
from asrtrain.corpus.normalise import Case, case_of, is_tag, normalise_word
from asrtrain.corpus.orthography import Orthography, with_its_marks
from asrtrain.corpus.unspaced import is_unspaced
from asrtrain.lang.words import RESERVED, lower_if_special

_SAMPLE_LINES = 10_000
_LETTERS = re.compile(r"[^\W_]+")


@dataclass(frozen=True)
class Spelling:
    """Normalises words to the corpus's case, except those that the corpus already has."""

    case: Case = "keep"
    known: Collection[str] = frozenset()
    orthography: Orthography = field(default_factory=Orthography)

    @classmethod
    def of(cls, sources: Sequence[Path]) -> "Spelling":
        """The spelling of the data dirs among `sources`, or else that of the first text."""
        if data_dirs := [text_file(source).parent for source in sources if is_data(source)]:
            return cls.of_data(data_dirs)
        lines = _sample(sources[0])
        case = case_of(word for line in lines for word in line.split())
        return cls(case, orthography=Orthography(unspaced=is_unspaced(lines)))

    @classmethod
    def of_data(cls, data_dirs: Sequence[Path]) -> "Spelling":
        """The first one's case and orthography, and the words of all."""
        first = DataDir.load(data_dirs[0])
        texts = (read_transcripts(path / "text") for path in data_dirs if (path / "text").exists())
        known = {lower_if_special(w) for text in texts for words in text.values() for w in words}
        return cls(first.case, known, first.orthography)

    @cached_property
    def apostrophe(self) -> str:
        """The form that the rules have, or else the known words. Empty if there is not just one."""
        forms = count_forms(self.orthography.rules) or count_forms(self.known)
        return next(iter(forms)) if len(forms) == 1 else ""

    def word(self, word: str) -> str:
        if word in self.known:
            return word
        word = lower_if_special(word)
        if word in RESERVED:
            return word
        if (folded := self.fold(word)) in self.known:
            return folded
        if not (word.isascii() and word.isalnum()) and not is_tag(word):
            word = with_one_form(word, self.apostrophe)
            if (marked := with_its_marks(word, self.case)) in self.known:
                return marked
        return normalise_word(word, self.case, self.orthography.letters)

    def fold(self, word: str) -> str:
        """The word in the corpus's case, with its punctuation."""
        if is_tag(word):
            return lower_if_special(word)
        composed = unicodedata.normalize("NFC", word)
        return _LETTERS.sub(lambda run: normalise_word(run[0], self.case), composed)

    def split(self, text: str) -> list[str]:
        return self.orthography.split(with_one_form(text, self.apostrophe), self.case, self.known)

    def sentences(self, source: Path) -> Iterator[list[str]]:
        """The words of each transcript in a data dir, or of each line in a plain text."""
        lines: Iterable[Sequence[str]]
        if is_data(source):
            lines = read_transcripts(text_file(source)).values()
        else:
            spelling = self._for_text(source)
            lines = (spelling._as_known_or_split(line) for _, line in read_lines(source))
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

    def _for_text(self, source: Path) -> "Spelling":
        """A plain text may lack the spaces that the transcripts were given."""
        if self.orthography.unspaced or not is_unspaced(_sample(source)):
            return self
        return replace(self, orthography=self.orthography.cutting_into(self.known))

    def _as_known_or_split(self, line: str) -> list[str]:
        words = line.split()
        return words if all(word in self.known for word in words) else self.split(line)


def _sample(text: Path) -> list[str]:
    return [line for _, line in islice(read_lines(text), _SAMPLE_LINES)]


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
