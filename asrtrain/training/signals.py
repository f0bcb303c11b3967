"""SIGINT and SIGTERM, deferred until the loop can write a checkpoint."""

import signal
import time
from typing import Any

from asrtrain.base.errors import UserError
from asrtrain.training.ranks import Ranks

# A terminal and a wrapper script may both pass on one key press.
_SAME_PRESS_SECONDS = 2.0


class Interrupted(UserError):
    """Training was stopped by a signal. The exit status is the shell's for that signal."""

    def __init__(self, message: str, number: int) -> None:
        super().__init__(message)
        self.signal_number = number
        self.exit_status = 128 + number

    def __reduce__(self) -> tuple[Any, ...]:
        """So that it can be sent to other ranks."""
        return type(self), (str(self), self.signal_number)


class StopRequested(Exception):
    """Unwinds the loop from a point at which its state is consistent."""

    def __init__(self, number: int) -> None:
        self.signal_number = number


class Signals:
    """Records a stop signal, for `check` to act on. A second Ctrl-C does not wait."""

    def __init__(self, ranks: Ranks) -> None:
        self._ranks = ranks
        self.received = 0
        self._received_at = 0.0

    def check(self) -> None:
        """Stop if any rank has had a signal."""
        if number := self._ranks.all_reduce_max(self.received):
            raise StopRequested(number)

    def handle(self, number: int, _frame: object) -> None:
        if not self.received:
            self.received, self._received_at = number, time.monotonic()
        elif number == signal.SIGINT and time.monotonic() > self._received_at + _SAME_PRESS_SECONDS:
            raise KeyboardInterrupt
