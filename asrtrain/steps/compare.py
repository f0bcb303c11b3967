"""compare: whether one system is better than another on the same references."""

from asrtrain.scoring.comparison import Comparison, compare_scores
from asrtrain.scoring.options import ScoringOptions
from asrtrain.scoring.scores import score_texts
from asrtrain.steps.step import Step


@Step
def compare(ref: str, hyp_a: str, hyp_b: str, options: ScoringOptions) -> Comparison:
    """Test whether one system makes fewer errors than another, by a paired bootstrap.

    REF, HYP_A and HYP_B are files of `id word word...` lines, directories with such a file named
    text, or rspecifiers.
    """
    return compare_scores(*score_texts(ref, [hyp_a, hyp_b], options))
