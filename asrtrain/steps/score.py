"""score and compare: the error rates of hypotheses against references."""

import logging
from dataclasses import dataclass
from pathlib import Path

from asrtrain.base.options import option
from asrtrain.scoring.details import write_details
from asrtrain.scoring.scores import Comparison, Score, ScoringOptions, compare_scores, score_texts
from asrtrain.scoring.transcripts import speakers_beside
from asrtrain.steps.step import Step

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ScoreOptions:
    """Output."""

    scoring: ScoringOptions = ScoringOptions()
    details: Path | None = option(
        None, "write the errors by speaker, by utterance and by word to this directory"
    )


@Step
def score(ref: str, hyp: str, options: ScoreOptions) -> Score:
    """Count errors, and print the three lines that Kaldi's compute-wer prints.

    REF and HYP are files of `id word word...` lines, directories with such a file named text, or
    rspecifiers such as ark:- and "ark:command |". Speakers come from the utt2spk beside REF.
    """
    (result,) = score_texts(ref, [hyp], options.scoring)
    if options.details is not None:
        write_details(options.details, result, speakers_beside(ref))
    bounds = (100 * bound for bound in (*result.interval, *result.sentence_interval))
    log.info("95%% intervals: %s %.2f to %.2f, SER %.2f to %.2f.", result.measure, *bounds)
    return result


@Step
def compare(ref: str, hyp_a: str, hyp_b: str, options: ScoringOptions) -> Comparison:
    """Test whether one system makes fewer errors than another, by a paired bootstrap.

    REF, HYP_A and HYP_B are files of `id word word...` lines, directories with such a file named
    text, or rspecifiers.
    """
    return compare_scores(*score_texts(ref, [hyp_a, hyp_b], options))
