"""Logs and progress bars, both on standard error."""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, cast

from tqdm import tqdm

T = TypeVar("T")


_package_log = logging.getLogger("asrtrain")


class _Console(logging.Handler):
    """Writes above any progress bar, and labels only what is more than information."""

    def emit(self, record: logging.LogRecord) -> None:
        label = "" if record.levelno == logging.INFO else f"{record.levelname}: "
        tqdm.write(label + self.format(record), file=sys.stderr)


class _LogFile(logging.Handler):
    """Is given up, with one warning, if it cannot be written. The work may lie on another disk."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        self._path = path.absolute()
        path.parent.mkdir(parents=True, exist_ok=True)
        self._append("")

    def emit(self, record: logging.LogRecord) -> None:
        try:
            self._append(f"{self.format(record)}\n")
        except OSError as error:
            _package_log.handlers = [other for other in _package_log.handlers if other is not self]
            if record.levelno < logging.ERROR:  # An error stays the last line.
                _package_log.warning("The log %s ends here: %s.", self._path, error.strerror)

    def _append(self, text: str) -> None:
        with self._path.open("a", encoding="utf-8", errors="backslashreplace") as stream:
            stream.write(text)


class _Bar(tqdm):
    monitor_interval = 0  # or tqdm would leave a thread running, and jobs could not be forked


def start_logging(level: str, log_file: Path | None) -> None:
    _package_log.setLevel(level.upper())
    _package_log.handlers = [_Console()]
    if log_file is not None:
        _package_log.addHandler(_LogFile(log_file))


@contextmanager
def only_errors() -> Iterator[None]:
    """For commands that another runs, whose messages would name files that do not last."""
    level = _package_log.level
    _package_log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        _package_log.setLevel(level)


def progress(items: Iterable[T] | None, title: str, unit: str, **bar_options: Any) -> "tqdm[T]":
    """A bar that shows on a terminal and stays out of log files."""
    hidden = None if _package_log.isEnabledFor(logging.INFO) else True
    bar_options |= {"desc": title, "unit": f" {unit}", "leave": False, "disable": hidden}
    return cast("tqdm[T]", _Bar(items, **bar_options))


def batch_bar(batches: Iterable[Any] | None, title: str, **bar_options: Any) -> Any:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if not hasattr(shell, "kernel") or not _package_log.isEnabledFor(logging.INFO):
        return progress(batches, title, "batches", **bar_options)
    # A notebook is no terminal, and yet wants bars: widgets, where it has them.
    from tqdm.auto import tqdm as notebook_bar

    return notebook_bar(batches, desc=title, unit=" batches", leave=False, **bar_options)
