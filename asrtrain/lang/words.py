"""Words with a special meaning, and the sentences of a text or a data dir."""

import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from asrtrain.base.errors import first_few
from asrtrain.base.text_files import read_lines
from asrtrain.corpus.data_dir import read_transcripts
from asrtrain.corpus.normalise import normalise, normalise_word

EPSILON = "<eps>"
BACKOFF = "#0"
SENTENCE_START = "<s>"
SENTENCE_END = "</s>"
UNKNOWN = "<unk>"
RESERVED = (EPSILON, BACKOFF, SENTENCE_START, SENTENCE_END)

_SPECIAL = {*RESERVED, UNKNOWN}
_MARKER = re.compile(r"<.+>|\[.+\]|\{.+\}|\+\+.+\+\+|!SIL")


def standard_word(word: str) -> str:
    """The one spelling of a word in lexicons and LMs. It is empty for mere punctuation."""
    return word.lower() if word.lower() in _SPECIAL else normalise_word(word)


def is_marker(word: str) -> bool:
    """Whether a token, such as [noise], stands for something other than a spoken word."""
    return _MARKER.fullmatch(word) is not None


def is_pause(word: str) -> bool:
    return is_marker(word) and word.strip("<>[]{}+!").lower() in ("sil", "silence", "sp", "pause")


def text_file(source: Path) -> Path:
    return source / "text" if source.is_dir() else source


def read_sentences(source: Path) -> Iterator[list[str]]:
    """The normalised words of each transcript in a data dir, or of each line in a text file."""
    if source.is_dir():
        lines = (" ".join(words) for words in read_transcripts(text_file(source)).values())
    else:
        lines = (line for _, line in read_lines(source))
    for line in lines:
        words = (
            word.lower() if word.lower() in _SPECIAL else word for word in normalise(line).split()
        )
        if sentence := [word for word in words if word not in RESERVED]:
            yield sentence


def count_words(sources: Iterable[Path]) -> Counter[str]:
    return Counter(word for source in sources for words in read_sentences(source) for word in words)


@dataclass(frozen=True)
class Coverage:
    """How much of a text lies outside a vocabulary. `missing` has the commonest word first."""

    tokens: int
    missing: Sequence[tuple[str, int]]

    @classmethod
    def of(cls, counts: Counter[str], vocabulary: Container[str]) -> "Coverage":
        spoken = {word: count for word, count in counts.items() if not is_marker(word)}
        missing = [(word, count) for word, count in spoken.items() if word not in vocabulary]
        return cls(sum(spoken.values()), sorted(missing, key=lambda item: (-item[1], item[0])))

    @property
    def missing_tokens(self) -> int:
        return sum(count for _, count in self.missing)

    @property
    def oov_rate(self) -> float:
        return self.missing_tokens / max(self.tokens, 1)

    def __str__(self) -> str:
        rate = f"OOV rate {self.oov_rate:.2%} ({self.missing_tokens} of {self.tokens} words)"
        examples = first_few([word for word, _ in self.missing])
        return f"{rate}: {examples}" if examples else rate
