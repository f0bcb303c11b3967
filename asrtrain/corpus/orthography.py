"""How a corpus is written, apart from its case. Data dirs and lang dirs store this."""

import json
from collections.abc import Collection, Container, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from asrtrain.base.errors import UserError
from asrtrain.corpus.normalise import Case, fold, normalise, notes_as_tags, plain_punctuation
from asrtrain.corpus.unspaced import cut, has_unspaced

SpellingRules = Mapping[str, tuple[str, ...]]

_OPENING, _CLOSING = '"(\u201c\u201e\u00ab\u00bf\u00a1', '.,;!?")\u201d\u00bb\u2026'


def with_its_marks(token: str, case: Case) -> str:
    """A word without the punctuation of its sentence, but with any that may be part of it."""
    return fold(plain_punctuation(token).lstrip(_OPENING).rstrip(_CLOSING), case)


@dataclass(frozen=True)
class Orthography:
    rules: SpellingRules = field(default_factory=dict)
    language: str | None = None  # in which numbers are spoken
    unspaced: bool = False
    words: frozenset[str] = frozenset()  # that unspaced text is cut into, where it has them

    @classmethod
    def from_record(cls, record: Mapping[str, Any], path: Path) -> "Orthography":
        try:
            stored = record.get("orthography", {})
            rules = {letters: tuple(units) for letters, units in stored.get("rules", {}).items()}
            words = frozenset(stored.get("words", "").split())
            return cls(rules, stored.get("language"), bool(stored.get("unspaced")), words)
        except (AttributeError, TypeError):
            raise UserError(f"{path} is damaged. Restore it or make it again.") from None

    def to_record(self) -> dict[str, Any]:
        """Empty for the default, which is all that version 1 of either format can mean."""
        facts = asdict(replace(self, words=frozenset())) | {"words": " ".join(sorted(self.words))}
        return {"orthography": facts} if any(facts.values()) else {}

    def as_input(self) -> dict[str, str]:
        """For the record of an output that depends on this."""
        record = self.to_record()
        return (
            {"the spelling rules, language or word spacing": json.dumps(record)} if record else {}
        )

    @cached_property
    def letters(self) -> str:
        """The punctuation that is a letter here."""
        return "".join(sorted({c for letters in self.rules for c in letters if not c.isalnum()}))

    def cutting_into(self, words: Collection[str]) -> "Orthography":
        """The same for text without spaces, in which these words too are to be found."""
        return replace(self, unspaced=True, words=self.words.union(filter(has_unspaced, words)))

    def split(self, text: str, case: Case, known: Container[str] = ()) -> list[str]:
        """The normalised words of a text. A `known` one, such as 'em, keeps its punctuation."""
        if not known:
            return self._split(text, case)
        words, others = [], list[str]()
        for token in notes_as_tags(text, self.letters).split():
            word = "" if token.isalnum() else with_its_marks(token, case)
            if not word.isalnum() and word in known and any(map(str.isalnum, word)):
                words += [*self._split(" ".join(others), case), word]
                others = []
            else:
                others.append(token)
        return words + self._split(" ".join(others), case)

    def _split(self, text: str, case: Case) -> list[str]:
        words = normalise(text, case, self.letters).split()
        if not self.unspaced:
            return words
        spaced = " ".join(part for word in words for part in cut(word, self.words))
        return normalise(spaced, case, self.letters).split()  # a hyphen may now end a word
