"""The LM weight and word penalty, and the options that choose them."""

from dataclasses import dataclass

from asrtrain.base.errors import UserError
from asrtrain.base.options import auto, option


@dataclass(frozen=True)
class Weights:
    """Weights: a path costs graph + acoustic / lm-weight + word-penalty x words."""

    lm_weight: float = option(
        10.0,
        "the weight of the graph against the acoustics: 1 / the acoustic scale",
        at_least=0.01,
        at_most=1000,
        alias="1/acoustic-scale",
    )
    word_penalty: float = option(
        0.0, "the cost of each word; below 0 it favours more words", at_least=-100, at_most=100
    )

    def flags(self) -> list[str]:
        return [f"--lm-weight={self.lm_weight:g}", f"--word-penalty={self.word_penalty:g}"]


@dataclass(frozen=True)
class RankingOptions:
    """Weights that rank the hypotheses; auto is what the decode dir or the model stores."""

    lm_weight: float | None = auto(
        "the LM weight", at_least=0.01, at_most=1000, alias="1/acoustic-scale"
    )
    word_penalty: float | None = auto("the cost of each word", at_least=-100, at_most=100)

    def settled(self, used: Weights) -> Weights:
        return Weights(
            used.lm_weight if self.lm_weight is None else self.lm_weight,
            used.word_penalty if self.word_penalty is None else self.word_penalty,
        )


@dataclass(frozen=True)
class GridOptions:
    """The grid."""

    lm_weights: tuple[float, ...] = option(
        (2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 18, 20, 22, 25),
        "LM weights to try",
        at_least=0.01,
        at_most=1000,
    )
    word_penalties: tuple[float, ...] = option(
        (-8, -6, -5, -4, -3, -2, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2, 3, 4, 5, 6),
        "word penalties to try with each",
        at_least=-100,
        at_most=100,
    )

    def __post_init__(self) -> None:
        if not self.lm_weights or not self.word_penalties:
            raise UserError("--lm-weights and --word-penalties each need at least one number.")
