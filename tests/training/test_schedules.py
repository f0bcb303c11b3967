"""Each schedule on scores worked by hand, with its state stored and reloaded at every step."""

import json
import math

import pytest

from asrtrain.training import schedules
from asrtrain.training.options import ScheduleOptions
from asrtrain.training.schedules import ScheduleState


def follow(first, scores, period=1, **values):
    """The rate of each epoch, a letter for each (Saved, Kept, Undone), and the last decision."""
    options = ScheduleOptions(**{"learning_rate": 1.0} | values)
    state, rates, letters = schedules.start(options, first), [], ""
    for number, score in enumerate(scores, 1):
        state = ScheduleState(**json.loads(json.dumps(vars(state))))
        rates.append(state.rate)
        state, decision = schedules.advance(options, state, number * period, score)
        letters += "U" if decision.undo else "S" if decision.save else "K"
        if decision.stop:
            break
    return rates, letters, decision


def test_newbob_makes_the_decisions_of_nnet1():
    losses = [2.7737, 2.1934, 1.9565, 1.9611, 1.8913, 1.7573, 1.7354]
    losses += [1.6959, 1.6665, 1.6593, 1.6473, 1.6432, 1.6414, 1.6408]
    rates, letters, last = follow(6.9655, [*losses, 1.0], learning_rate=0.008)
    assert rates[:9] == [0.008, 0.008, 0.008, 0.008, 0.004, 0.002, 0.001, 0.0005, 0.00025]
    assert rates[9:] == [0.000125, 6.25e-05, 3.125e-05, 1.5625e-05, 7.8125e-06]
    assert letters == "SSSUSSSSSSSSSS"
    assert last.stop and not last.failed


def test_newbob_stops_at_a_rejection_once_it_is_decaying():
    assert follow(10, [5, 4.99, 4, 4.1, 1])[:2] == ([1, 1, 0.5, 0.25], "SSSU")


def test_newbob_tries_its_least_number_of_decays_before_it_stops():
    rates, letters, last = follow(10, [5, 4.99, 5.1, 4.5, 4.6, 1], min_decays=3)
    assert (rates, letters) == ([1, 1, 0.5, 0.25, 0.125], "SSUSU") and last.stop


def test_held_epochs_keep_the_rate_and_a_worse_score_becomes_the_one_to_beat():
    assert follow(10, [5, 7, 6, 6.5, 7], hold_epochs=2)[:2] == ([1, 1, 1, 1, 0.5], "SSSUU")


def test_minimum_epochs_accept_all_and_put_off_the_stop_at_an_unchanged_rate():
    rates, letters, _ = follow(10, [5, 6, 6.5, 6.4999, 1], min_epochs=3)
    assert (rates, letters) == ([1, 1, 0.5, 0.5], "SSSS")


@pytest.mark.parametrize("schedule", ["newbob", "threshold", "stepped", "cosine", "constant"])
@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
def test_a_diverged_epoch_is_undone_even_while_held_and_three_in_a_row_fail(schedule, bad):
    scores = [bad, bad, 5, bad, bad, bad, 1]
    rates, letters, last = follow(10, scores, schedule=schedule, hold_epochs=20, min_epochs=20)
    assert (rates, letters) == ([1, 1 / 2, 1 / 4, 1 / 4, 1 / 8, 1 / 16], "UUSUUU")
    assert last.failed


def test_threshold_does_not_latch_and_stops_below_the_minimum_rate():
    scores = [8, 7.95, 6, 6.2, 5, 5, 1]
    rates, letters, last = follow(10, scores, schedule="threshold", min_learning_rate=0.2)
    assert (rates, letters) == ([1, 1, 0.5, 0.5, 0.25, 0.25], "SSSUSU")
    assert "below 0.2" in last.stop


def test_newbob_on_accuracy_without_rollback_as_in_nerv():
    accuracies = [40, 39, 45, 45.2, 46, 46.3, 47, 47.05, 60]
    rates, letters, _ = follow(
        0.99,
        [1 - each / 100 for each in accuracies],
        improvement="absolute",
        decay_improvement=0.005,
        decay_factor=0.6,
        rollback=False,
        hold_epochs=4,
    )
    assert rates == pytest.approx([1, 1, 1, 1, 1, 1, 0.6, 0.36])
    assert letters == "SKSSSSSS"


def test_stepped_decay_has_a_start_a_period_and_a_floor():
    values = {"hold_epochs": 2, "decay_period": 2, "min_learning_rate": 0.2}
    rates, letters, last = follow(1, [9, 8, 8, 9, 7, 7, 7, 7, 7, 7], schedule="stepped", **values)
    assert rates == [1, 1, 1, 0.5, 0.5, 0.25, 0.25, 0.2, 0.2, 0.2]
    assert (letters, last.stop) == ("SSKKSKKKKK", None)


def test_stepped_decay_counts_epochs_and_not_validations():
    assert follow(1, [4, 3, 2, 1, 0], period=0.5, schedule="stepped")[0] == [1, 1, 0.5, 0.5, 0.25]


def test_small_gains_add_up_to_renew_the_patience():
    scores = [100, 96, 92, 89, 88, 95, 81, 1]
    values = {"patience": 3, "patience_improvement": 0.1}
    _, letters, last = follow(None, scores, schedule="constant", **values)
    assert letters == "SSSSSKS"
    assert "epoch 4" in last.stop


def test_cosine_with_warm_up():
    options = ScheduleOptions(2.0, "cosine", min_learning_rate=1.0, warmup_steps=4)
    state = schedules.start(options, 3.0)
    points = [(0, 0), (1, 0), (3, 0), (9, 1 / 3), (9, 1 / 2), (9, 1)]
    rates = [schedules.rate_at(options, state, steps, done) for steps, done in points]
    assert rates == pytest.approx([0.5, 1, 2, 1.75, 1.5, 1])
    assert follow(1, [3, 4, 2], schedule="cosine", final_model="last")[:2] == ([1, 1, 1], "SSS")


def test_bounds_on_the_score():
    assert follow(10, [8, 6, 4], save_below=5)[1] == "KKS"
    _, letters, last = follow(10, [8, 9.5, 4], schedule="constant", abort_above=9)
    assert (letters, last.failed) == ("SK", True)


def test_scores_at_and_below_zero():
    assert follow(0.5, [0, 0, 0], criterion="valid-error")[1] == "SUU"
    assert follow(-1, [-2, -3, -2.5])[:2] == ([1, 1, 1], "SSU")
