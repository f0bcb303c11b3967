"""Splitting work into jobs, running them, and finding the archives that they leave."""

import bisect
import itertools
import json
import os
import re
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from asrtrain.base.errors import UserError
from asrtrain.jobs.forks import Forks, can_fork
from asrtrain.jobs.options import JobOptions, usable_cores
from asrtrain.jobs.runners import run_with_runner

T = TypeVar("T")


_this_job = threading.local()
_forks: ContextVar[Forks | None] = ContextVar("forks", default=None)


class _Cancelled(Exception):
    """Ends a job whose result nobody will use."""


def split_evenly(
    items: Sequence[T], n: int, weights: Sequence[float] | None = None
) -> list[list[T]]:
    """At most `n` contiguous, non-empty lists of about equal weight."""
    items = list(items)
    n = min(n, len(items))
    if n == 0:
        return []
    sizes = [1.0] * len(items) if weights is None else list(weights)
    ends = list(itertools.accumulate(sizes))
    middles = [end - size / 2 for end, size in zip(ends, sizes, strict=True)]
    cuts = [0]
    for part in range(1, n):
        ideal = bisect.bisect(middles, ends[-1] * part / n)
        cuts.append(min(max(ideal, cuts[-1] + 1), len(items) - (n - part)))
    return [items[start:end] for start, end in itertools.pairwise([*cuts, len(items)])]


def run_jobs(
    worker: Callable[..., Any],
    jobs: Sequence[Mapping[str, Any]],
    options: JobOptions,
    log_dir: Path,
    name: str,
) -> list[Any]:
    """Call `worker(**job)` for each job, and return the results in order.

    The worker is a module-level function that writes anything big to files. Jobs and results pass
    through JSON whoever runs them, so a Path arrives as a string and a tuple as a list.
    """
    jobs = _through_json(jobs)
    if jobs and options.cmd.strip():
        return run_with_runner(worker, jobs, options.cmd, log_dir, name)
    # One BLAS thread even for a lone job, so that sums round alike for any number of jobs.
    with threadpool_limits(1, user_api="blas"):
        if len(jobs) == 1:
            return _through_json([worker(**jobs[0])])
        count, forks = min(len(jobs), usable_cores()), _forks.get()
        if count > 1 and forks is not None and can_fork():
            return _through_json(forks.run(worker, jobs, count))
        return _through_json(_run_in_threads(worker, jobs, count))


@contextmanager
def jobs_as_processes() -> Iterator[None]:
    """Local jobs that start in this block are processes, where that is safe. None may use torch."""
    with closing(Forks()) as forks:
        token = _forks.set(forks)
        try:
            yield
        finally:
            _forks.reset(token)


def cancellable(items: Iterable[T]) -> Iterator[T]:
    """A worker's items. They end its job early once another has failed or the caller has left."""
    stop = getattr(_this_job, "stop", None)
    for item in items:
        if stop is not None and stop.is_set():
            raise _Cancelled
        yield item


def _run_in_threads(
    worker: Callable[..., Any], jobs: Sequence[Mapping[str, Any]], count: int
) -> list[Any]:
    waiting = deque(range(len(jobs)))
    results: list[Any] = [None] * len(jobs)
    errors: dict[int, BaseException] = {}
    stop = threading.Event()

    def take_jobs() -> None:
        _this_job.stop = stop
        while not stop.is_set():
            try:
                index = waiting.popleft()
            except IndexError:
                return
            try:
                results[index] = worker(**jobs[index])
            except _Cancelled:
                return
            except BaseException as error:
                errors[index] = error
                stop.set()

    # Daemons, unlike a ThreadPoolExecutor's threads, let Ctrl-C end the process at once.
    threads = [threading.Thread(target=take_jobs, daemon=True) for _ in range(count)]
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        stop.set()
    if errors:
        raise errors[min(errors)]
    return results


def _through_json(value: Any) -> Any:
    return json.loads(json.dumps(value, default=os.fspath))


def numbered_archives(directory: Path, stem: str, makers: str) -> list[Path]:
    """STEM.1.gz onwards. `makers` names the commands that write such a directory."""
    count = directory / "num_jobs"
    if not count.is_file():
        raise UserError(f"{directory} lacks num_jobs. Name a directory that {makers} has finished.")
    if not re.fullmatch(rb"[1-9]\d{0,5}", text := count.read_bytes().strip()):
        raise UserError(f"{count} must hold the number of {stem}.J.gz files, such as 4.")
    archives = [directory / f"{stem}.{job}.gz" for job in range(1, int(text) + 1)]
    for archive in archives:
        if not archive.is_file():
            raise UserError(
                f"{archive} is missing, though num_jobs is {len(archives)}. "
                f"Name a directory that {makers} has finished."
            )
    return archives
