"""The options of the search, apart from it so that listing them compiles nothing."""

from dataclasses import dataclass

from asrtrain.base.options import option
from asrtrain.lattice.weights import Weights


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
