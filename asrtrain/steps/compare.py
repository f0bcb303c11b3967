"""asrtrain compare"""

from pathlib import Path

from asrtrain.scoring.comparison import Comparison, compare_scores
from asrtrain.scoring.options import ScoringOptions
from asrtrain.scoring.scores import score_files
from asrtrain.steps.step import Step


@Step
def compare(ref: Path, hyp_a: Path, hyp_b: Path, options: ScoringOptions) -> Comparison:
    """Test whether one system makes fewer errors than another, by a paired bootstrap.

    REF, HYP_A and HYP_B are files of `id word word...` lines, or directories with such a file
    named text.
    """
    return compare_scores(score_files(ref, hyp_a, options), score_files(ref, hyp_b, options))
