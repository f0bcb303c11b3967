"""The options that score and compare have in common."""

from dataclasses import dataclass
from typing import Literal

from asrtrain.base.options import option


@dataclass(frozen=True)
class ScoringOptions:
    """Scoring."""

    unit: Literal["word", "character"] = option("word", "what to count; spaces are not counted")
    normalise: bool = option(False, "ignore case and punctuation, on both sides")
    mode: Literal["all", "present", "strict"] = option(
        "all", "a missing hypothesis is: all, deletions; present, left out; strict, an error"
    )
    seed: int = option(0, "the seed of the bootstrap's draws", at_least=0)
