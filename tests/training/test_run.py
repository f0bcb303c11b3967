"""Whole runs of a task that the loop has never heard of."""

import errno
import json
import logging
import math
import os
import re
import signal
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from asrtrain.base.errors import UserError
from asrtrain.base.files import locked
from asrtrain.training.checkpoints import Checkpoints
from asrtrain.training.passes import evaluate
from asrtrain.training.signals import Interrupted
from tests.training.toy_task import Points, cross_entropy, network, run, scaling, signal_at


@pytest.fixture(autouse=True)
def _all_logs(caplog):
    caplog.set_level(logging.INFO, "asrtrain")


def weights(exp):
    return (exp / "model.safetensors").read_bytes()


def status(exp):
    return json.loads((exp / "status.json").read_text(), parse_constant=pytest.fail)


def figures(result):
    return [(row["epoch"], row["train"], row["valid"], row["decision"]) for row in result.history]


def held_out_loss(directory):
    model = network()
    model.load_state_dict(load_file(directory / "model.safetensors"))
    return evaluate(model, cross_entropy, Points("valid", 50), torch.device("cpu"))["loss"]


@pytest.mark.parametrize("values", [{}, {"average_decay": 0.9}, {"rollback": False}])
def test_the_model_is_the_best_one_that_was_validated(tmp_path, caplog, values):
    result = run(tmp_path, scaling({5}, -1), max_epochs=5, save_epochs=True, **values)
    losses = [row["valid"]["loss"] for row in result.history]
    assert held_out_loss(tmp_path) == min(losses) == losses[4] < 0.6 < losses[0]
    assert result.best["epoch"] == 4
    assert weights(tmp_path / "best") == weights(tmp_path)
    assert held_out_loss(tmp_path / "epochs" / f"005.00_valid-loss_{losses[5]:.4f}") == losses[5]
    line = (
        r"Epoch 4: train loss [\d.]+, accuracy [\d.]+% \| valid .* rate 0.02 \| \d+ points/s \| acc"
    )
    assert re.search(line, caplog.text)


@pytest.mark.parametrize("spoiler", [-5, math.nan])
def test_nothing_of_an_undone_epoch_remains(tmp_path, spoiler):
    values = {"average_decay": 0.9, "warmup_steps": 20, "max_epochs": 4}
    result = run(tmp_path / "a", scaling({3}, spoiler), **values)
    run(tmp_path / "b", scaling({3}, -3), **values)
    assert [row["decision"] for row in result.history[2:]] == ["accepted", "rejected", "accepted"]
    assert status(tmp_path / "a")["history"][4]["learning_rate"] == 0.01
    assert weights(tmp_path / "a") == weights(tmp_path / "b")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize(
    "values",
    [
        {"schedule": "cosine", "warmup_steps": 9, "average_decay": 0.9, "precision": "bfloat16"},
        {"accumulate_batches": 3, "optimiser": "sgd", "momentum": 0.9, "precision": "float16"},
        {"validate_every": 0.3, "optimiser": "adagrad", "adversarial_weight": 0.5},
        {"validate_every": 2, "optimiser": "rmsprop", "samples_per_epoch": 70},
    ],
)
def test_a_signal_saves_mid_epoch_and_the_run_resumes_exactly(tmp_path, number, values):
    unbroken = run(tmp_path / "a", **values)
    handler = signal.getsignal(number)
    with pytest.raises(Interrupted, match=r"Saved after 1\.\d+ epochs") as stop:
        run(tmp_path / "b", signal_at((2, 1), number), **values)
    assert stop.value.exit_status == 128 + number
    assert signal.getsignal(number) == handler
    assert status(tmp_path / "b")["state"] == "interrupted"
    assert figures(run(tmp_path / "b", **values)) == figures(unbroken)
    assert weights(tmp_path / "b") == weights(tmp_path / "a")
    assert len((tmp_path / "b/progress.txt").read_text().splitlines()) == len(unbroken.history) + 1


@pytest.mark.parametrize("batch", [1, 9])
def test_a_signal_during_validation(tmp_path, batch):
    calls = iter(range(100))
    valid = Points(
        "valid", 50, on_batch=lambda *_: next(calls) == batch and signal.raise_signal(15)
    )
    with pytest.raises(Interrupted):
        run(tmp_path / "b", parts={"valid": valid}, average_decay=0.9)
    run(tmp_path / "b", average_decay=0.9)
    run(tmp_path / "a", average_decay=0.9)
    assert weights(tmp_path / "b") == weights(tmp_path / "a")


def test_a_finished_run_is_skipped_and_a_lost_model_is_written_again(tmp_path, caplog):
    first, model = run(tmp_path), weights(tmp_path)
    assert str(run(tmp_path, pytest.fail, threads=torch.get_num_threads())) == str(first)
    assert "already trained" in caplog.text
    for name in ("model.safetensors", "status.json"):
        (tmp_path / name).write_text("")
        run(tmp_path, pytest.fail)
        assert (weights(tmp_path), status(tmp_path)["state"]) == (model, "finished")


def test_raising_the_epochs_continues_unless_the_schedule_depends_on_them(tmp_path):
    run(tmp_path / "a", max_epochs=5)
    run(tmp_path / "b")
    seen = set()
    run(tmp_path / "b", lambda epoch, *_: seen.add(epoch), max_epochs=5)
    assert seen == {4, 5}
    assert weights(tmp_path / "b") == weights(tmp_path / "a")
    with pytest.raises(UserError, match="it has 5 epochs"):
        run(tmp_path / "b")
    run(tmp_path / "c", schedule="cosine")
    with pytest.raises(UserError, match="--max-epochs was 3 and is now 5"):
        run(tmp_path / "c", schedule="cosine", max_epochs=5)


def test_a_changed_run_is_refused_or_moved_aside(tmp_path):
    exp = tmp_path / "mon expérience"
    run(exp, parts={"inputs": {"the labels": "1"}})
    model = weights(exp)
    with pytest.raises(UserError, match="--seed was 0 and is now 1\n  the labels changed"):
        run(exp, parts={"inputs": {"the labels": "2"}}, seed=1)
    run(exp, seed=1, if_stale="move-aside")
    assert weights(tmp_path / "mon expérience.stale.1") == model != weights(exp)


def test_a_model_of_unknown_origin_is_not_overwritten(tmp_path):
    (tmp_path / "model.safetensors").write_text("precious")
    with pytest.raises(UserError, match="nothing records"):
        run(tmp_path)


def test_two_runs_cannot_share_a_directory(tmp_path):
    with locked(tmp_path), pytest.raises(UserError, match="Another run"):
        run(tmp_path)


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-99], lambda b: b[:6000] + b"flip" + b[6004:]]
)
def test_damaged_checkpoints_fall_back(tmp_path, caplog, damage, count):
    run(tmp_path / "a", max_epochs=4)
    run(tmp_path / "b")
    for path in sorted((tmp_path / "b/checkpoints").iterdir())[-count:]:
        path.write_bytes(damage(path.read_bytes()))
    run(tmp_path / "b", max_epochs=4)
    assert re.search(r"000003.pt is damaged. Falling back to .*000002.pt", caplog.text)
    assert ("the start of training" in caplog.text) == (count == 2)
    assert weights(tmp_path / "b") == weights(tmp_path / "a")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_disk_that_fills_within_a_checkpoint_costs_only_that_one(tmp_path, caplog):
    checkpoints = Checkpoints(tmp_path)
    assert checkpoints.save({"weights": torch.ones(100_000)})
    (tmp_path / ".000002.pt.partial").symlink_to("/dev/full")
    assert not checkpoints.save({"weights": torch.zeros(100_000)})
    assert "No space left on device" in caplog.text
    assert checkpoints.load()["weights"].sum() == 100_000


def test_a_full_disk_leaves_the_previous_checkpoint(tmp_path, caplog, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    run(tmp_path / "a", max_epochs=4)
    run(tmp_path / "b", max_epochs=2)
    with monkeypatch.context() as patch, pytest.raises(Interrupted, match="Nothing new was saved"):
        patch.setattr(os, "fsync", full)
        run(tmp_path / "b", signal_at((4, 2)), max_epochs=4)
    assert re.search(r"No space left on device. A rerun would fall back to .*2.pt", caplog.text)
    run(tmp_path / "b", max_epochs=4)
    assert weights(tmp_path / "b") == weights(tmp_path / "a")


@pytest.mark.parametrize(
    ("spoil", "values", "message"),
    [
        (scaling({2, 3, 4}, math.nan), {}, "epoch 4: it diverged 3 times in a row"),
        (None, {"abort_above": 0.1}, "epoch 1: the score .* is above --abort-above=0.1"),
        (None, {"save_below": 0.01}, "No epoch reached --save-below=0.01"),
        (scaling(range(9), -1), {}, "No epoch improved on the start"),
        (None, {"schedule": "constant", "max_loss_growth": 2, "learning_rate": 9}, "loss grew"),
    ],
)
def test_a_failed_run_says_why_and_fails_again(tmp_path, spoil, values, message):
    for _ in range(2):
        with pytest.raises(UserError, match=message):
            run(tmp_path, spoil, max_epochs=5, **values)
    assert status(tmp_path)["state"] == "failed"
    assert not (tmp_path / "model.safetensors").exists()


def test_a_long_epoch_is_given_up_soon_after_it_diverges(tmp_path, monkeypatch):
    monkeypatch.setattr("asrtrain.training.loop._DIVERGENCE_CHECK_STEPS", 3)
    rows = run(tmp_path, scaling({2}, math.nan)).history
    assert [(row["epoch"], row["samples"]) for row in rows[1:]] == [(1, 100), (2, 32), (3, 100)]


def test_checkpoints_come_at_the_interval_and_at_the_end(tmp_path):
    run(tmp_path, max_epochs=5, hold_epochs=5, checkpoint_epochs=2)
    paths = sorted((tmp_path / "checkpoints").iterdir())
    assert [path.name for path in paths] == ["000002.pt", "000003.pt"]
    assert [torch.load(path, weights_only=True)["epoch"] for path in paths] == [4, 5]


def test_newbob_undoes_an_explosion(tmp_path):
    def objective(model, batch):
        outcome = cross_entropy(model, batch)
        return outcome._replace(loss=outcome.loss * batch.inputs.abs().max().clamp(min=9) / 9)

    values = {"parts": {"objective": objective}, "max_loss_growth": 3, "hold_epochs": 9}
    reasons = [row["reason"] for row in run(tmp_path, scaling({2}, 1e4), **values).history]
    assert reasons[1:] == ["better", "the loss exploded", "better"]


def test_without_held_out_data_the_training_score_decides(tmp_path, caplog):
    result = run(tmp_path, parts={"valid": None}, criterion="valid-error")
    assert "the criterion is train-error" in caplog.text
    assert all(row["score"] == row["train"]["error"] for row in result.history[1:])


@pytest.mark.parametrize(
    ("values", "epochs", "samples"),
    [
        ({"validate_every": 0.5, "max_epochs": 1}, [0.4286, 1], [48, 52]),
        ({"validate_every": 2, "max_epochs": 5}, [2, 4, 5], [200, 200, 100]),
        ({"samples_per_epoch": 33, "max_epochs": 2}, [1, 2], [48, 48]),
    ],
)
def test_when_validation_falls(tmp_path, values, epochs, samples):
    rows = run(tmp_path, **values).history[1:]
    assert [row["epoch"] for row in rows] == epochs
    assert [row["samples"] for row in rows] == samples


def test_a_task_adds_its_own_figures_from_items_that_survive_a_stop(tmp_path, caplog):
    def objective(model, batch):
        return cross_entropy(model, batch)._replace(items=[(x, 1) for x in batch.targets.tolist()])

    def summarise(means, items):
        return {"perplexity": math.exp(means["loss"]), "seen": sum(one for _, one in items)}

    parts = {"objective": objective, "summarise": summarise}
    with pytest.raises(Interrupted):
        run(tmp_path, signal_at((2, 3)), parts)
    row = run(tmp_path, parts=parts, log_batches=5).history[2]
    assert (row["train"]["seen"], row["valid"]["seen"]) == (100, 50)
    assert row["valid"]["perplexity"] == math.exp(row["valid"]["loss"])
    assert re.search(r"batch 5: .*smoothed loss .*seen 80.*wait .*forward .*update", caplog.text)


def test_tensorboard_has_each_epoch_once_after_a_resume(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    run(tmp_path, tensorboard=True, max_epochs=2)
    losses = [row["valid"]["loss"] for row in run(tmp_path, tensorboard=True).history]
    scalars = events.EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("valid/loss")
    assert [each.step for each in scalars] == [0, 100, 200, 300]
    assert [each.value for each in scalars] == pytest.approx(losses)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"device": "gpu"}, "--device must be"),
        ({"device": "cuda:99"}, "cuda:99 is not there"),
        ({"validate_every": 1.5}, "whole number"),
        ({"min_learning_rate": 1}, "is above --learning-rate"),
        ({"optimiser": "adagrad", "momentum": 0.9}, "no use for --momentum"),
        ({"parts": {"train": Points("train", 0)}}, "nothing to train on"),
        ({"parts": {"valid": Points("valid", 9, noise=math.inf)}}, "not finite before training"),
    ],
)
def test_mistakes_are_named(tmp_path, values, message):
    with pytest.raises(UserError, match=message):
        run(tmp_path, **values)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("precision", ["auto", "float16"])
@pytest.mark.parametrize("optimiser", ["adamw", "sgd", "rmsprop"])
def test_a_run_moves_between_a_gpu_and_the_cpu(tmp_path, precision, optimiser):
    values = {"precision": precision, "optimiser": optimiser, "momentum": 0.8, "clip_norm": 1}
    values |= {"average_decay": 0.9, "accumulate_batches": 2, "max_epochs": 8, "hold_epochs": 8}
    for device, epoch in [("cuda", 2), ("cuda:0", 3), ("cpu", 4)]:
        with pytest.raises(Interrupted):
            run(tmp_path, signal_at((epoch, 2)), device=device, check_gradient=True, **values)
    result = run(tmp_path, device="cuda", **values)
    assert held_out_loss(tmp_path) == pytest.approx(result.best["score"], abs=1e-4)
    assert result.best["score"] < 0.8 * result.history[0]["score"]
    assert result.best["peak_memory"]["gpu"] > 0
