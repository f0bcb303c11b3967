"""Noticing an edit anywhere in files that are too large to read on every run, such as audio."""

import hashlib
import logging
import os
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from asrtrain.base.errors import first_few
from asrtrain.base.files import write_lines
from asrtrain.base.logs import progress

log = logging.getLogger(__name__)

T = TypeVar("T")
R = TypeVar("R")

_FILES_AT_ONCE = 16
_HASHING_THREADS = 2


def digests_in_threads(digest: Callable[[T], R], items: Iterable[T]) -> Generator[R]:
    """Reading and hashing release the GIL."""
    with ThreadPoolExecutor(_HASHING_THREADS) as pool:
        yield from pool.map(digest, items)


def _digests(paths: Iterable[Path]) -> bytes:
    found = b""
    for path in paths:
        with suppress(OSError), path.open("rb", buffering=0) as stream:
            found += hashlib.file_digest(stream, "sha256").digest()
    return found


def stamp(paths: Iterable[Path]) -> str:
    """A digest that is quick to take, and that changes when a file is written, copied or moved."""
    digest = hashlib.sha256()
    for path in paths:
        with suppress(OSError, ValueError):
            status = path.stat()
            digest.update(f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}".encode())
        digest.update(b"\0")
    return digest.hexdigest()[:16]


class Contents:
    """Files' stamp and digest, kept in `note`. They are read only if the stamp has changed.

    The note lies beside an output's record and not in it, as other work may depend on that.
    """

    def __init__(self, note: Path, paths: Iterable[Path]) -> None:
        self._note = note
        self._paths = list(filter(os.path.isfile, dict.fromkeys(paths)))
        self._stamp = stamp(self._paths)
        self._noted = note.read_text("latin-1").split() if note.is_file() else []

    @cached_property
    def digest(self) -> str:
        if self._noted[:1] == [self._stamp]:
            return self._noted[-1]
        digest = hashlib.sha256()
        starts = range(0, len(self._paths), _FILES_AT_ONCE)
        groups = [self._paths[start : start + _FILES_AT_ONCE] for start in starts]
        with closing(digests_in_threads(_digests, groups)) as results:
            for _ in progress(groups, "Fingerprinting", "groups of files"):
                digest.update(next(results))
        return digest.hexdigest()[:16]

    def changed_since(self, record: Path) -> bool:
        if self._noted and self._noted[-1] != self.digest:
            return True
        if not self._noted:  # Release 1.0.0 kept no note, and a copy is as new as an edit.
            made = record.stat().st_mtime
            if newer := [str(path) for path in self._paths if path.stat().st_mtime > made]:
                log.warning(
                    "Taken as unchanged, though newer than %s: %s. After an edit, delete that dir.",
                    record.parent, first_few(newer, 3),
                )  # fmt: skip
        with suppress(OSError):  # Finished work may be read-only.
            self.save()
        return False

    def save(self) -> None:
        if not self._paths:
            self._note.unlink(missing_ok=True)
        elif self._noted != (found := [self._stamp, self.digest]) or not self._note.exists():
            write_lines(self._note, found)
            self._noted = found
