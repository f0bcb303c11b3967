"""The options of the search, apart from it so that listing them compiles nothing."""

from dataclasses import dataclass

from asrtrain.base.options import option


@dataclass(frozen=True)
class Weights:
    """Weights: a path costs graph + acoustic / lm-weight + word-penalty x words."""

    lm_weight: float = option(
        10.0,
        "the weight of the graph against the acoustics: 1 / the acoustic scale",
        at_least=0.01,
        at_most=1000,
    )
    word_penalty: float = option(
        0.0, "the cost of each word; below 0 it favours more words", at_least=-100, at_most=100
    )


@dataclass(frozen=True)
class SearchOptions:
    """Search."""

    weights: Weights = Weights()
    beam: float = option(
        15.0, "follow paths within this cost of the best; widened below lm-weight 10", above=0
    )
    max_active: int = option(
        7000, "narrow the beam to keep about this many states a frame", at_least=1, below=2**31
    )
    lattice_beam: float = option(
        8.0,
        "keep paths within this cost of the best; 0 is fastest and keeps only the best path",
        at_least=0,
    )
