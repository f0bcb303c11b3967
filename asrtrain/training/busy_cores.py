"""Slowing gently when another program, or the loader, takes one of the cores.

After each operation torch's OpenMP threads spin for milliseconds. On free cores that is quickest,
but on a shared one a thread spins through the very time that its partner needs, and a step takes
several times as long. Fewer threads would round differently, and the spin is fixed when torch is
imported. But GNU OpenMP spins only briefly while a process has more threads than cores (see
GOMP_SPINCOUNT in its manual), so a spare team that sleeps is a switch.
"""

import threading
import time
from contextlib import suppress
from pathlib import Path

import torch

from asrtrain.jobs.options import usable_cores

_CHECK_SECONDS = 0.1
_CROWDED = 0.2  # the share of its time that a thread waits for a core; waking takes less
_CALM_SECONDS = 0.3  # before spinning again


class SpinControl:
    """Call `check` after each step. It does nothing outside Linux, or with one thread."""

    def __init__(self, device: torch.device) -> None:
        helpers = torch.get_num_threads() - 1 if device.type == "cpu" else 0
        self._teams_needed = usable_cores() // helpers if helpers else 0
        self._teams: list[threading.Thread] = []
        self._dismissed = threading.Event()
        self._waits = _seconds_waited()
        self._checked = self._crowded = time.monotonic()

    def check(self) -> None:
        now = time.monotonic()
        if not self._teams_needed or now < self._checked + _CHECK_SECONDS:
            return
        waits = _seconds_waited()
        added = (wait - self._waits.get(thread, 0) for thread, wait in waits.items())
        if max(added, default=0) > _CROWDED * (now - self._checked):
            self.shorten()
        elif now > self._crowded + _CALM_SECONDS:
            self.close()
        self._waits, self._checked = waits, now

    def shorten(self) -> None:
        """Until a check finds the cores free."""
        self._crowded = time.monotonic()
        while len(self._teams) < self._teams_needed:
            self._teams.append(threading.Thread(target=self._hold_team, daemon=True))
            self._teams[-1].start()

    def close(self) -> None:
        self._dismissed.set()
        while self._teams:
            self._teams.pop().join()
        self._dismissed.clear()

    def _hold_team(self) -> None:
        torch.ones(1 << 16)  # enough to be shared out, by threads that last as long as this one
        self._dismissed.wait()


def _seconds_waited() -> dict[str, float]:
    """How long each thread of this process has been ready to run, and without a core."""
    waits = {}
    with suppress(OSError):
        for thread in Path("/proc/self/task").iterdir():
            with suppress(OSError):  # it may just have ended
                waits[thread.name] = int((thread / "schedstat").read_bytes().split()[1]) / 1e9
    return waits
