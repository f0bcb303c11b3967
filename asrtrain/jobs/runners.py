"""Both ends of a job that a run.pl-style runner starts.

The caller writes NAME.J.job.json beside the logs. The job answers in NAME.J.result.json.
"""

import importlib
import itertools
import json
import logging
import re
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from asrtrain.base.errors import UserError, first_few, message_of
from asrtrain.base.files import read_json, write_json
from asrtrain.base.outputs import FINISHED_JOBS, JobsFailed, fingerprint
from asrtrain.base.stops import handling_stops
from asrtrain.jobs.options import runner_words

log = logging.getLogger(__name__)

_VERSION = 1
_LOG_LINES_SHOWN = 15

# Whether this process is one of several jobs whose runner was not asked to give each a GPU.
gpu_is_contended = False


class _JobsStopped(JobsFailed):
    def __init__(self, signal_number: int) -> None:
        super().__init__("Interrupted. The same command redoes the jobs that had not finished.")
        self.exit_status = 128 + signal_number


def run_with_runner(
    worker: Callable[..., Any],
    jobs: Sequence[Mapping[str, Any]],
    cmd: str,
    log_dir: Path,
    name: str,
) -> list[Any]:
    """Jobs that finished while others failed are not run again. The rest become NAME.retry."""
    function = {"module": worker.__module__, "function": worker.__name__}
    ids = [fingerprint(name, json.dumps([function, *job])) for job in enumerate(jobs)]
    kept = log_dir / FINISHED_JOBS
    results = read_json(kept, "finished jobs", _VERSION)["results"] if kept.exists() else {}
    results = {key: results[key] for key in ids if key in results}
    left = {key: job for key, job in zip(ids, jobs, strict=True) if key not in results}
    if results:
        log.info("%d of the %d jobs have already finished.", len(results), len(jobs))
    stem = str(log_dir.absolute() / (f"{name}.retry" if results else name))
    stems = {key: f"{stem}.{number}" for number, key in enumerate(left, 1)}
    common = {**function, "gpu_is_contended": len(jobs) > 1 and not _asks_for_gpu(cmd)}
    for key, job in left.items():
        _result_file(stems[key]).unlink(missing_ok=True)
        write_json(_job_file(stems[key]), "job", _VERSION, {**common, "keywords": job})

    status, stop = _start_runner(cmd, stem, len(left)) if left else (0, 0)

    errors = []
    for key, job_stem in stems.items():
        try:
            results[key] = _collect(job_stem, cmd, status)
        except UserError as error:
            errors.append(str(error))
    if errors or stop:
        if results:
            write_json(kept, "finished jobs", _VERSION, {"results": results})
        raise _JobsStopped(stop) if stop else JobsFailed(errors[0])
    kept.unlink(missing_ok=True)
    if status != 0:
        raise UserError(f"The runner {cmd} ended with status {status}. See {stem}.*.log.")
    return [results[key] for key in ids]


def run_job(stem: str) -> int:
    """Do one job in this process, and return its exit status."""
    global gpu_is_contended
    warnings = _Warnings()
    logging.getLogger("asrtrain").addHandler(warnings)
    try:
        job = read_json(_job_file(stem), "job", _VERSION)
        gpu_is_contended = job.get("gpu_is_contended", False)
        worker = getattr(importlib.import_module(job["module"]), job["function"])
        with threadpool_limits(1, user_api="blas"):
            answer = {"result": worker(**job["keywords"])}
    except (UserError, OSError) as error:
        log.error("%s", message_of(error))
        answer = {"error": message_of(error)}
    write_json(_result_file(stem), "job result", _VERSION, {**answer, "warnings": warnings.texts})
    return 1 if "error" in answer else 0


class _Warnings(logging.Handler):
    """Keeps a job's warnings, so that the user sees them without opening its log."""

    def __init__(self) -> None:
        super().__init__()
        self.texts: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno == logging.WARNING:
            self.texts.append(record.getMessage())


def _asks_for_gpu(cmd: str) -> bool:
    """As --gpu 1 does, or Grid Engine's -l gpu=1."""
    return bool(re.search(r"\bgpu[ =](?!0\b)", " ".join(runner_words(cmd)[1:])))


def _start_runner(cmd: str, stem: str, count: int) -> tuple[int, int]:
    """Returns its exit status, and the number of any signal that stopped this process."""
    # The runner replaces the variable wherever it occurs, so it must not occur in a path.
    names = ("JOB" + "X" * length for length in itertools.count())
    variable = next(name for name in names if name not in stem + sys.executable)
    job = [sys.executable, "-P", "-m", "asrtrain.jobs", f"{stem}.{variable}"]
    runner = runner_words(cmd)
    command = [*runner, f"{variable}=1:{count}", f"{stem}.{variable}.log", *map(_escape, job)]
    try:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=2)
    except OSError as error:
        quoting = """ If it has a space, quote the path: --cmd "'my utils/run.pl' --mem 4G"."""
        raise JobsFailed(
            f"Cannot start the runner {runner[0]}: {error.strerror}. "
            f"Give --cmd the path of a program such as utils/run.pl.{quoting if runner[1:] else ''}"
        ) from None
    received: list[int] = []

    def forward_signal(number: int, _frame: object) -> None:
        received.append(number)
        process.terminate()  # and wait for it: it has jobs to cancel

    with handling_stops(forward_signal):
        return process.wait(), next(iter(received), 0)


def _escape(word: str) -> str:
    """Runners give their words to bash, and quote only those that hold white space."""
    if not re.search(r"\s", word):
        return re.sub(r"[^\w./\x80-\U0010ffff-]", r"\\\g<0>", word)
    if '"' in word:  # the runner will use single quotes
        return word.replace("'", r"'\''")
    return re.sub(r"[$`\\]", r"\\\g<0>", word)


def _collect(stem: str, cmd: str, status: int) -> Any:
    if not _result_file(stem).exists():
        raise UserError(_why_no_result(Path(f"{stem}.log"), cmd, status))
    answer = read_json(_result_file(stem), "job result", _VERSION)
    if answer["warnings"]:
        log.warning("%s", first_few(answer["warnings"], limit=20, separator="\n"))
    if "error" in answer:
        raise UserError(answer["error"])
    _job_file(stem).unlink()
    _result_file(stem).unlink()
    return answer["result"]


def _why_no_result(log_file: Path, cmd: str, status: int) -> str:
    opening = f"A job gave no result, and the runner {cmd} ended with status {status}."
    if not log_file.exists():
        return (
            f"{opening} It wrote no {log_file}. Check that it takes `JOB=1:N LOG COMMAND...` "
            "and waits for its jobs."
        )
    end = log_file.read_text(errors="replace").splitlines()[-_LOG_LINES_SHOWN:]
    return "\n  ".join([f"{opening} The end of {log_file}:", *end])


def _job_file(stem: str) -> Path:
    return Path(f"{stem}.job.json")


def _result_file(stem: str) -> Path:
    return Path(f"{stem}.result.json")
