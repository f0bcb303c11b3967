import numpy as np
import pytest
from scipy.special import expit, logit

import asrtrain
from asrtrain.scoring.confidences import Calibration, JudgedWords


def decoded(folder, text, confidences):
    (folder / "text").write_text(text)
    (folder / "confidences").write_text(confidences)
    return folder


def test_words_are_judged_by_their_alignment_with_the_reference(tmp_path):
    decoded(tmp_path, "a X ONE <sil> TOO\nb\nc NEW\n", "a 0.15 0.9 1 0.98\nb\nc 1\n")
    words = JudgedWords.of(tmp_path, {"a": ["ONE", "TWO"], "b": ["LOST"]})
    assert (words.confidences.tolist(), words.right.tolist()) == ([0.15, 0.9, 0.98], [0, 1, 0])
    assert words.calibration_error == pytest.approx((0.15 + 2 * (0.94 - 0.5)) / 3)


def test_the_fit_finds_the_line_that_made_the_errors():
    rng = np.random.default_rng(0)
    posteriors = expit(rng.normal(2, 3, 20_000))
    right = rng.random(len(posteriors)) < expit(0.4 * logit(posteriors) - 0.7)
    words = JudgedWords(posteriors, right.astype(float))
    fit = Calibration.fit(words)
    assert (fit.slope, fit.offset) == pytest.approx((0.4, -0.7), abs=0.04)
    assert fit.applied(words).calibration_error < 0.015 and words.calibration_error > 0.15


@pytest.mark.parametrize("right", [[], [1, 1, 1], [0, 0, 0], [1, 0, 0]])
def test_a_few_words_never_turn_the_order_of_confidences(right):
    words = JudgedWords(np.array([0.2, 0.9, 1.0])[: len(right)], np.array(right, float))
    assert (np.diff(Calibration.fit(words)([0, 0.3, 0.7, 1])) > 0).all()


@pytest.mark.parametrize(
    ("confidences", "reference", "message"),
    [
        ("a 0.5\n", "a ONE\n", "does not match the text of a"),
        ("a 1 1\n", "b ONE\n", "no utterance"),
    ],
)
def test_mistakes_are_named(tmp_path, confidences, reference, message):
    (tmp_path / "ref").write_text(reference)
    with pytest.raises(asrtrain.UserError, match=message):
        asrtrain.calibrate(decoded(tmp_path, "a ONE TWO\n", confidences), tmp_path / "ref")
