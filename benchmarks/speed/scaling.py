"""One pass of each stage over ever more speech, with small models.

Start-up hides growth in the time per frame. So each size is also charged for only the seconds and
frames that it adds to the size before, and growth is that figure against its first value.
"""

import json
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.speed.bench import Bench
from benchmarks.speed.processes import ASRTRAIN, Cost, median_cost, run
from benchmarks.speed.replicas import FRAMES_AN_HOUR, Replica, read_index, replicate
from benchmarks.speed.table import Check, ScalingRow

REPEATED_UP_TO_HOURS = 3  # short runs are noisy, and cheap to repeat
MEMORY_CAP = 1_000_000_000
BYTES_A_FRAME = 40 * 4


class Job(NamedTuple):
    """A command that reads the dir `data`. `done` counts the utterances that it got through."""

    work: str
    command: str
    indexes: tuple[str, ...]
    done: Callable[[Path], int]
    hours: tuple[float, ...] = (0.3, 3, 30)
    capped: bool = False


def _aligned(folder: Path) -> int:
    return len(json.loads((folder / "out/fit.json").read_text())["fits"])


def _trained(folder: Path) -> int:
    return len(read_index(folder / "data/text")) - len(read_index(folder / "out/skipped.txt"))


JOBS = {
    "features": Job(
        "`make-fbank`",
        "make-fbank --num-mel-bins=40 --compress=true data",
        ("data/wav.scp",),
        lambda folder: len(read_index(folder / "data/feats.scp")),
    ),
    "gmm": Job(
        "`train-mono`, one pass that aligns",
        "train-mono --num-passes=1 --sample-hours=0.3 data an4/lang out",
        ("data/feats.scp",),
        _aligned,
    ),
    "dnn": Job(
        "`train-dnn`, one epoch",
        "train-dnn --network=mlp --layers=1 --width=16 --minibatch-size=2048 --augment=false "
        "--max-epochs=1 --criterion=train-loss --device=cpu data none scp:data/mono.scp out",
        ("data/feats.scp", "mono.scp"),
        _trained,
        (0.3, 3, 30, 100),
        capped=True,
    ),
    "decoding": Job(
        "`decode`",
        "decode --beam=8 --lattice-beam=2 an4/mono/graph an4/mono data out",
        ("data/feats.scp",),
        lambda folder: len(read_index(folder / "out/text")),
    ),
}


def rows(name: str, bench: Bench) -> Iterator[ScalingRow]:
    job, an4 = JOBS[name], bench.an4()
    # The cap is on all private memory. The system's cache of files is outside it.
    cap = f"ulimit -d {MEMORY_CAP // 1024}; " if job.capped else ""
    with bench.folder(f"scaling_{name}") as folder:
        (folder / "an4").symlink_to(an4)

        def measure(frames: float) -> tuple[Replica, Cost]:
            for old in ("data", "out"):
                shutil.rmtree(folder / old, ignore_errors=True)
            data = replicate(an4 / "data", folder / "data", frames, *(an4 / i for i in job.indexes))
            return data, run(f"{cap}{ASRTRAIN} {job.command}", folder, bench.cores, log="ours")

        frames_before, seconds_before, first_rate = 0, 0.0, None
        for hours in job.hours:
            rounds = bench.rounds if hours <= REPEATED_UP_TO_HOURS else 1
            runs = [measure(hours * FRAMES_AN_HOUR * bench.size) for _ in range(rounds)]
            data, cost = runs[0][0], median_cost([cost for _, cost in runs])
            rate = (cost.seconds - seconds_before) / (data.frames - frames_before)
            if frames_before:
                first_rate = first_rate or rate
            yield ScalingRow(
                job.work,
                f"{data.hours:.3g}",
                f"{cost.seconds:.1f}",
                f"{1e6 * cost.seconds / data.frames:.2f}",
                f"{1e6 * rate:.2f}" if first_rate else "",
                f"{rate / first_rate - 1:+.0%}" if first_rate else "",
                f"{cost.megabytes:.0f}",
                _check(job, folder, data),
            )
            frames_before, seconds_before = data.frames, cost.seconds


def _check(job: Job, folder: Path, data: Replica) -> Check:
    done = job.done(folder)
    evidence = f"{done:,} of {data.utterances:,} utterances"
    if job.capped:
        evidence += f"; features {data.frames * BYTES_A_FRAME / MEMORY_CAP:.2g} times the cap"
    return Check(done >= 0.99 * data.utterances, evidence)


STAGES = {f"scaling-{name}": partial(rows, name) for name in JOBS}
