"""How many jobs there are, and who runs them."""

import math
import os
import shlex
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from asrtrain.base.errors import UserError
from asrtrain.base.options import auto, option

_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")


@dataclass(frozen=True)
class RunnerOptions:
    """Where training runs."""

    cmd: str = option(
        "",
        "a runner with run.pl's calling convention, which starts the training as one job",
        affects_result=False,
    )


@dataclass(frozen=True)
class JobOptions:
    """Parallel jobs."""

    nj: int | None = auto("jobs to split the work into", at_least=1, affects_result=False)
    cmd: str = option(
        "",
        "a runner with run.pl's calling convention; without one, jobs run on this machine",
        affects_result=False,
    )

    def __post_init__(self) -> None:
        runner_words(self.cmd)

    def count(self, num_items: int) -> int:
        """The number of jobs for this many items: at least one, and no more than the items."""
        return max(1, min(self.nj or usable_cores(), num_items))


def runner_words(cmd: str) -> list[str]:
    """Split as a shell would, unless the whole is a program's path, which may hold spaces."""
    if shutil.which(cmd):
        return [cmd]
    try:
        return shlex.split(cmd)
    except ValueError:
        raise UserError(
            f"--cmd {cmd} has an open quote. Close it, or quote the path that holds it."
        ) from None


def usable_cores() -> int:
    """The cores that this process may use, within any container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with suppress(OSError, ValueError):  # no such file, or a quota of "max"
        quota, period = map(int, _CPU_QUOTA.read_text().split())
        cores = min(cores or 1, math.ceil(quota / period))
    return cores or 1
