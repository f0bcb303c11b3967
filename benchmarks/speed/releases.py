"""The default AN4 recipe from audio to WER, beside that of another release.

Each runs once, whatever --rounds is, after a trial with a GMM that compiles its kernels.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.speed.bench import Bench
from benchmarks.speed.processes import PYTHON, ROOT, Cost, quoted, run
from benchmarks.speed.table import Check, Row, speed_up


class Outcome(NamedTuple):
    cost: Cost
    wer: str
    epochs: float
    training_seconds: float


def rows(bench: Bench) -> Iterator[Row]:
    with bench.folder("releases") as folder:
        sides = {"theirs": bench.release, "ours": ROOT}
        for side, source in sides.items():
            _run_recipe(
                bench, folder, source, f"{side}_trial", "--stop-stage 5 --with-gmm-decode true"
            )
        theirs, ours = (_outcome(bench, folder, source, side) for side, source in sides.items())
    evidence = (
        f"WER {ours.wer} / {theirs.wer}; {ours.epochs:g} / {theirs.epochs:g} epochs "
        f"in {ours.training_seconds:.0f} / {theirs.training_seconds:.0f} s"
    )
    work = f"AN4 recipe, audio to WER, {bench.all_cores_text}"
    yield speed_up(work, [ours.cost], bench.release.name, [theirs.cost], 1, Check(True, evidence))


def _outcome(bench: Bench, folder: Path, source: Path, side: str) -> Outcome:
    cost = _run_recipe(bench, folder, source, side, "--stop-stage 9")
    status = json.loads((folder / side / "exp/dnn/status.json").read_text())
    wer = (folder / side / "RESULTS").read_text().splitlines()[-1].split()[1]
    return Outcome(cost, wer, status["epoch"], status["seconds"])


def _run_recipe(bench: Bench, folder: Path, source: Path, side: str, flags: str) -> Cost:
    """Both run in this environment. PYTHONPATH chooses whose code its `asrtrain` program runs."""
    command = (
        f'PYTHONPATH={quoted(source)} PATH="$(dirname {PYTHON}):$PATH" '
        f"{quoted(source / 'recipes/an4/run.sh')} --corpus {quoted(bench.an4_corpus)} "
        f"--work-dir {side} {flags}"
    )
    return run(command, folder, bench.cores, log=side)
