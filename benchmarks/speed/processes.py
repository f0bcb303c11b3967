"""Timing shell commands on chosen cores."""

import os
import shlex
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
PYTHON = shlex.quote(sys.executable)
ASRTRAIN = f"{PYTHON} -m asrtrain"


class Cost(NamedTuple):
    """The memory is the peak resident size of the command's largest process."""

    seconds: float
    cpu_seconds: float
    megabytes: float


def use_kaldi_and_this_checkout() -> None:
    for name, folder in {"PATH": os.environ.get("KALDI_BIN"), "PYTHONPATH": str(ROOT)}.items():
        os.environ[name] = os.pathsep.join(filter(None, [folder, os.environ.get(name)]))
    cures = {
        "compute-fbank-feats": "Set KALDI_BIN to the folder of Kaldi's programs",
        "time": "Install GNU time",
        "taskset": "Install util-linux",
    }
    for program, cure in cures.items():
        if shutil.which(program) is None:
            sys.exit(f"ERROR: {program} is not on the path. {cure}.")


def quoted(path: Path) -> str:
    return shlex.quote(str(path))


def run(command: str, directory: Path, cores: Sequence[int], log: str = "setup") -> Cost:
    """Run a command in a directory, with its output in LOG.log there."""
    log_file, usage = directory / f"{log}.log", directory / "usage"
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(len(cores)))
    # GNU time, because a direct child's peak memory starts from that of this large process.
    words = ["time", "-f", "%U %S %M", "-o", str(usage)]
    words += ["taskset", "-c", ",".join(map(str, cores)), "bash", "-e", "-o", "pipefail", "-c"]
    with log_file.open("w") as output:
        began = time.perf_counter()
        status = subprocess.call(
            [*words, command], cwd=directory, env=os.environ | threads, stdout=output, stderr=output
        )
        seconds = time.perf_counter() - began
    if status:
        ending = "\n".join(log_file.read_text(errors="replace").splitlines()[-15:])
        sys.exit(f"{ending}\nERROR: this failed with status {status} in {directory}:\n{command}")
    user, system, kilobytes = map(float, usage.read_text().split())
    return Cost(seconds, user + system, kilobytes * 1024 / 1e6)


def median_cost(costs: Sequence[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def median_ratio(above: Sequence[float], below: Sequence[float]) -> float:
    """Of figures from the same round, so that a drift in the machine's speed cancels."""
    return statistics.median(a / b for a, b in zip(above, below, strict=True))
