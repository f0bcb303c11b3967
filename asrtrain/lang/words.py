"""Words with a special meaning, and how much of a text a vocabulary covers."""

from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass

from asrtrain.base.errors import counted, first_few
from asrtrain.corpus.normalise import is_tag

EPSILON = "<eps>"
BACKOFF = "#0"
SENTENCE_START = "<s>"
SENTENCE_END = "</s>"
UNKNOWN = "<unk>"
RESERVED = (EPSILON, BACKOFF, SENTENCE_START, SENTENCE_END)

_SPECIAL = {*RESERVED, UNKNOWN}


def lower_if_special(word: str) -> str:
    """Toolkits write <unk> or <UNK>, <s> or <S>, and mean the same."""
    return word.lower() if word.startswith("<") and word.lower() in _SPECIAL else word


def is_pause(word: str) -> bool:
    return is_tag(word) and word.strip("<>[]{}+!%/").lower() in ("sil", "silence", "sp", "pause")


@dataclass(frozen=True)
class Coverage:
    """A text's OOV words, commonest first. Tags such as [noise] do not count."""

    tokens: int
    missing: Sequence[tuple[str, int]]

    @classmethod
    def of(cls, counts: Counter[str], vocabulary: Container[str]) -> "Coverage":
        spoken = {word: count for word, count in counts.items() if not is_tag(word)}
        missing = [(word, count) for word, count in spoken.items() if word not in vocabulary]
        return cls(sum(spoken.values()), sorted(missing, key=lambda item: (-item[1], item[0])))

    @property
    def missing_tokens(self) -> int:
        return sum(count for _, count in self.missing)

    @property
    def oov_rate(self) -> float:
        return self.missing_tokens / max(self.tokens, 1)

    def __str__(self) -> str:
        words = counted(self.tokens, "word")
        rate = f"OOV rate {self.oov_rate:.2%} ({self.missing_tokens} of {words})"
        examples = first_few([word for word, _ in self.missing])
        return f"{rate}: {examples}" if examples else rate
