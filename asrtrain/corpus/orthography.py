"""How a corpus is written, apart from its case. Data dirs and lang dirs store this."""

import json
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from asrtrain.base.errors import UserError
from asrtrain.corpus.normalise import Case, normalise
from asrtrain.corpus.unspaced import cut, has_unspaced

SpellingRules = Mapping[str, tuple[str, ...]]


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

    def split(self, text: str, case: Case) -> list[str]:
        """The normalised words of a text."""
        words = normalise(text, case, self.letters).split()
        if not self.unspaced:
            return words
        spaced = " ".join(part for word in words for part in cut(word, self.words))
        return normalise(spaced, case, self.letters).split()  # a hyphen may now end a word
