"""The default network: its step beside the peak of matrix products, and with a core taken away."""

import json
import statistics
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from benchmarks.speed.bench import Bench
from benchmarks.speed.processes import ASRTRAIN, PYTHON, median_ratio, run
from benchmarks.speed.replicas import replicate
from benchmarks.speed.table import Check, Row

PDFS = 1458  # as the recipe's tree has for three hours of speech
FRAMES = 60_000


def rows(bench: Bench) -> Iterator[Row]:
    with bench.folder("step") as folder:
        for cores in {len(cores): cores for cores in (bench.one_core, bench.cores)}.values():
            rounds = [_time_step(folder, cores, "float32") for _ in range(bench.rounds)]
            step = {name: statistics.median(each[name] for each in rounds) for name in rounds[0]}
            yield Row(
                f"The default network's step in float32, {len(cores)} of the cores",
                f"{step['speed']:,.0f} frames/s, {step['done'] / 1e9:.0f} GFLOPS",
                f"matrix products: {step['peak'] / 1e9:.0f} GFLOPS",
                f"{step['done'] / step['peak']:.2f}",
                *("", "", ""),
                Check(True, f"direct convolutions would need {step['direct'] / step['peak']:.2f}"),
            )
        speed = _time_step(folder, bench.cores, "bfloat16")["speed"]
        figures = f"{speed:,.0f} frames/s", f"float32: {step['speed']:,.0f}"
        ratio = f"{speed / step['speed']:.2f}"
        yield Row("The same in bfloat16", *figures, ratio, "", "", "", Check(True, "same batch"))


def _time_step(folder: Path, cores: list[int], precision: str) -> dict[str, float]:
    command = f"{PYTHON} -m benchmarks.speed.step_timing {PDFS} {precision} >figures"
    run(command, folder, cores, log=precision)
    return json.loads((folder / "figures").read_text())


def busy_rows(bench: Bench) -> Iterator[Row]:
    """An epoch of train-dnn while an endless loop runs on one of its cores."""
    an4 = bench.an4()
    flags = "--max-epochs=1 --warmup-steps=0 --criterion=train-loss --device=cpu"
    train = f"rm -rf exp; {ASRTRAIN} train-dnn {flags} data none scp:data/tri.scp exp"
    speeds: dict[bool, list[float]] = {False: [], True: []}
    losses = set()
    with bench.folder("busy") as folder:
        indexes = an4 / "data/feats.scp", an4 / "tri.scp"
        replicate(an4 / "data", folder / "data", FRAMES * bench.size, *indexes)
        for busy in [False, True] * bench.rounds:
            with _endless_loop(bench.cores[0]) if busy else nullcontext():
                run(f"{train} --feature-kind=fbank", folder, bench.cores, log="ours")
            epoch = json.loads((folder / "exp/status.json").read_text())["history"][-1]
            speeds[busy].append(epoch["speed"])
            losses.add(epoch["train"]["loss"])
    ratio = median_ratio(speeds[True], speeds[False])
    yield Row(
        f"`train-dnn` on {bench.all_cores_text}, while another program takes one",
        f"{statistics.median(speeds[True]):,.0f} frames/s",
        f"alone: {statistics.median(speeds[False]):,.0f}",
        *(f"{ratio:.2f}", "0.45", ratio >= 0.45, ""),
        Check(len(losses) == 1, f"loss {' / '.join(f'{loss:.6f}' for loss in losses)}"),
    )


@contextmanager
def _endless_loop(core: int) -> Iterator[None]:
    with subprocess.Popen(["taskset", "-c", str(core), sys.executable, "-c", "while 1: 0"]) as loop:
        try:
            yield
        finally:
            loop.kill()
