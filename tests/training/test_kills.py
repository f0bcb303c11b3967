"""train-dnn in real processes that are killed: forks, which need not import torch again."""

import json
import multiprocessing
import os
import signal
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch

from asrtrain.cli.main import main
from asrtrain.tasks import frames
from tests.tasks.frame_corpus import TINY, make_frame_corpus

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="forking with torch is safe only on Linux"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]

OPTIONS = TINY | {"network": "tdnn", "augment": True, "dropout": 0.2, "chunk_bytes": 12_000}
OPTIONS |= {"learning_rate": 0.02, "hold_epochs": 0, "max_epochs": 4, "device": "cpu"}
KINDS = ("step", "validation", "checkpoint", "rename", "remove")


def child(corpus, exp, point, number, options):
    """Train, and send `number` to this process at the `point`, which is (kind, count)."""
    seen = Counter()

    def reach(kind, partial=None):
        seen[kind] += 1
        if (kind, seen[kind]) == point:
            if partial:
                os.truncate(partial, Path(partial).stat().st_size // 2)
            os.kill(os.getpid(), number)

    def audit(event, arguments):
        if event in ("os.rename", "os.remove") and str(arguments[0]).startswith(str(exp)):
            if event == "os.remove":
                reach("remove")
            else:
                reach("checkpoint" if str(arguments[1]).endswith(".pt") else "rename", arguments[0])

    def batches(self, epoch, start, device, real=frames.FrameBatches.batches):
        for batch in real(self, epoch, start, device):
            reach("step" if epoch else "validation")
            # Spoiling the second epoch has it rejected, whatever the platform's rounding.
            yield batch._replace(inputs=-5 * batch.inputs + 9) if epoch == 2 else batch

    frames.FrameBatches.batches = batches
    sys.addaudithook(audit)
    flags = [f"--{name}={value}" for name, value in (OPTIONS | options).items()]
    status = main(["train-dnn", *flags, *map(str, (corpus.train, corpus.cv, corpus.ali, exp))])
    (exp / "seen.json").write_text(json.dumps(seen))
    sys.exit(status)


def launch(corpus, exp, point=None, number=signal.SIGKILL, **options):
    arguments = corpus, exp, point, number, options
    process = multiprocessing.get_context("fork").Process(target=child, args=arguments, daemon=True)
    process.start()
    process.join()
    return process.exitcode


def outcome(exp):
    history = json.loads((exp / "status.json").read_text())["history"]
    rows = [(row["decision"], row["learning_rate"], row["train"], row["valid"]) for row in history]
    return (exp / "model.safetensors").read_bytes(), rows


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    # torch's optimisers import much on first use, which is better done once than in each fork.
    torch.optim.SGD([torch.zeros(1)]).step()
    return make_frame_corpus(tmp_path_factory.mktemp("corpus"))


@pytest.fixture(scope="module")
def unbroken(corpus, tmp_path_factory):
    exp = tmp_path_factory.mktemp("unbroken")
    assert launch(corpus, exp) == 0
    decisions = [row[0] for row in outcome(exp)[1]]
    assert decisions[:4] == ["start", "accepted", "rejected", "accepted"]
    return exp


@pytest.mark.parametrize(
    "seed", [*range(5), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(5, 30))]
)
def test_the_weights_are_the_same_after_kill_9(corpus, unbroken, tmp_path, seed):
    rng, kind = np.random.default_rng(seed), KINDS[seed % len(KINDS)]
    count = 1 + int(rng.integers(json.loads((unbroken / "seen.json").read_text())[kind]))
    # Odd seeds write a checkpoint after every step, and so resume in the middle of an epoch.
    minutes = 0 if seed % 2 else 5
    if kind in ("checkpoint", "remove") and not minutes:
        count += int(rng.integers(20))
    assert launch(corpus, tmp_path, (kind, count), checkpoint_minutes=minutes) == -signal.SIGKILL
    assert launch(corpus, tmp_path) == 0
    assert outcome(tmp_path) == outcome(unbroken)


def test_signals_end_the_command_with_their_status_and_lose_no_step(corpus, unbroken, tmp_path):
    assert launch(corpus, tmp_path, ("step", 13), signal.SIGTERM) == 143
    assert launch(corpus, tmp_path, ("step", 9), signal.SIGINT) == 130
    assert launch(corpus, tmp_path) == 0
    assert outcome(tmp_path) == outcome(unbroken)
    steps = [json.loads((exp / "seen.json").read_text())["step"] for exp in (tmp_path, unbroken)]
    assert steps[0] + 13 + 9 == steps[1]
