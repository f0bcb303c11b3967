"""Local jobs as forked processes, for workers that spend too long in Python to be threads."""

import ctypes
import logging
import os
import signal
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Mapping, Sequence
from logging.handlers import QueueHandler
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any, NoReturn

from asrtrain.base.errors import UserError

_PR_SET_PDEATHSIG = 1

_package_log = logging.getLogger("asrtrain")


def can_fork() -> bool:
    """macOS's libraries do not survive a fork, and another thread might be holding a lock."""
    return sys.platform == "linux" and threading.active_count() == 1


class Forks:
    """Processes that last until `close`, so that what they cache serves the next job array."""

    def __init__(self) -> None:
        self._children: dict[Connection, int] = {}

    def run(
        self, worker: Callable[..., Any], jobs: Sequence[Mapping[str, Any]], count: int
    ) -> list[Any]:
        """Deal the jobs in turn to `count` processes. The first error to arrive is raised."""
        while len(self._children) < count:
            self._fork()
        places = dict(zip(self._children, range(count), strict=False))
        results: list[Any] = [None] * len(jobs)
        try:
            for child, first in places.items():
                child.send((worker, jobs[first::count]))
            while places:
                child = next(ready for ready in wait(list(places)) if isinstance(ready, Connection))
                answer = child.recv()
                if isinstance(answer, logging.LogRecord):
                    logging.getLogger(answer.name).handle(answer)
                elif isinstance(answer, Exception):
                    raise answer
                else:
                    results[places.pop(child) :: count] = answer
        except (EOFError, ConnectionError):
            raise UserError(
                "A job's process was killed, perhaps out of memory. Try a lower --nj."
            ) from None
        return results

    def close(self) -> None:
        for child, pid in self._children.items():
            os.kill(pid, signal.SIGTERM)
            child.close()
        while self._children:
            os.waitpid(self._children.popitem()[1], 0)

    def _fork(self) -> None:
        ours, theirs = Pipe()
        with warnings.catch_warnings(action="ignore"):  # of the idle threads of BLAS or torch
            pid = os.fork()
        if pid == 0:
            try:
                for connection in (ours, *self._children):
                    connection.close()
                _serve(theirs)
            finally:
                os._exit(0)  # the caller's clean-ups are not ours to run
        theirs.close()
        self._children[ours] = pid


class _Forwarder(QueueHandler):
    def __init__(self, parent: Connection) -> None:
        logging.Handler.__init__(self)
        self._parent = parent

    def enqueue(self, record: logging.LogRecord) -> None:
        self._parent.send(record)


def _serve(parent: Connection) -> NoReturn:
    # An orphan would go on writing beside a rerun.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    signal.signal(signal.SIGINT, lambda *_: None)  # the parent answers Ctrl-C
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # which removes unfinished files
    _package_log.handlers, _package_log.propagate = [_Forwarder(parent)], False
    while True:
        worker, jobs = parent.recv()
        try:
            parent.send([worker(**job) for job in jobs])
        except Exception as error:
            if not isinstance(error, UserError | OSError):
                error.add_note(f"In a job's process:\n{traceback.format_exc()}")
            parent.send(error)
