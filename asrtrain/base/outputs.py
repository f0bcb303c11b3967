"""What an output was made from, so that a rerun skips what is current and redoes what is stale."""

import hashlib
import itertools
import json
import logging
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

from asrtrain.base.contents import Contents, digests_in_threads
from asrtrain.base.errors import UserError, first_few
from asrtrain.base.files import NewerFormat, locked, read_json, write_json, write_lines
from asrtrain.base.options import to_record
from asrtrain.base.own_files import OwnFiles

log = logging.getLogger(__name__)

MODEL_FILE = "model.safetensors"
STATUS_FILE = "status.json"
# Where a job array that failed in part keeps the results of its other jobs, beside their logs.
FINISHED_JOBS = "finished_jobs.json"

_RECORD_VERSION = 1
_FAILED = "failed"
_BLOCK_BYTES = 1 << 20
_HASHED_BYTES = 32 * _BLOCK_BYTES


class JobsFailed(UserError):
    """Some of a runner's jobs failed. What the others wrote can serve a rerun."""


def fingerprint(*inputs: Path | str) -> str:
    """A short digest of strings and of files' contents. A missing file counts as a content.

    Of a very large file only the size, the start and the end count. A pipe never looks the same.
    """
    digest = hashlib.sha256()
    for item in inputs:
        if isinstance(item, str):
            digest.update(item.encode(errors="surrogateescape"))
        elif item.is_file():
            size = item.stat().st_size
            digest.update(str(size).encode())
            with item.open("rb") as stream:
                while block := stream.read(_BLOCK_BYTES):
                    digest.update(block)
                    if stream.tell() == _HASHED_BYTES:
                        stream.seek(max(_HASHED_BYTES, size - _HASHED_BYTES))
        elif item.is_fifo():
            digest.update(os.urandom(16))
        digest.update(b"\0")
    return digest.hexdigest()[:16]


def differences(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    """How two option records differ. An option that is newer than `before` is no difference."""
    changed = (key for key in after if key in before and before[key] != after[key])
    return [f"--{key} was {before[key]} and is now {after[key]}" for key in changed]


def provenance_changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    """How two records differ in their "options" and in their "inputs" fingerprints.

    Output records, status files and checkpoints all hold these two keys.
    """
    old, new = before["inputs"], after["inputs"]
    inputs = [f"{name} changed" for name in sorted(old | new) if old.get(name) != new.get(name)]
    return differences(before["options"], after["options"]) + inputs


def first_free_name(stem: Path) -> Path:
    """The first of STEM.1, STEM.2 and so on that does not exist."""
    names = (stem.with_name(f"{stem.name}.{number}") for number in itertools.count(1))
    return next(name for name in names if not name.exists())


def move_aside(directory: Path, reason: str) -> None:
    """Move a directory's contents to the first free NAME.stale.N beside it."""
    directory = Path(os.path.abspath(directory))  # noqa: PTH100 (a symlink keeps its own name)
    kept = first_free_name(directory.with_name(f"{directory.name}.stale"))
    directory.rename(kept)
    log.warning("%s is stale: %s. It is kept as %s.", directory, reason, kept)


def recorded_products(directory: Path, command: str) -> dict[str, str]:
    """The fingerprints of the files that a command made there, if that is on record."""
    path = directory / f".{command}.json"
    return read_json(path, "output record", _RECORD_VERSION)["products"] if path.exists() else {}


def set_aside_foreign(directory: Path, paths: Iterable[Path]) -> None:
    """Move those files to a backup folder that are not as one of our commands left them."""
    recorded: set[tuple[str, str]] = set()
    for record in directory.glob(".*.json"):
        with suppress(UserError):
            recorded.update(recorded_products(directory, record.stem[1:]).items())
    own = OwnFiles(directory)
    unrecorded = (
        path
        for path in paths
        if (str(path.relative_to(directory)), fingerprint(path)) not in recorded
    )
    own.set_aside(list(filter(own.is_foreign, unrecorded)))


class Output:
    """The files that one command makes in a directory.

    `products` are glob patterns within the directory. `inputs` maps a name that users know, such
    as "the lexicon", to a file or a fingerprint. `sampled` are files that those fingerprints cover
    only in part.
    """

    def __init__(
        self,
        directory: Path,
        command: str,
        options: Any,
        inputs: Mapping[str, Path | str],
        products: Sequence[str],
        sampled: Iterable[Path] = (),
    ) -> None:
        self.directory = directory
        self._record = directory / f".{command}.json"
        self._unfinished = directory / f".{command}.unfinished"
        self._provenance = {
            "options": to_record(options, result_only=True),
            "inputs": {name: fingerprint(source) for name, source in inputs.items()},
        }
        self._num_jobs = _num_jobs(options)
        self._patterns = products
        files = (path for path in inputs.values() if isinstance(path, Path) and path.is_file())
        large = (path for path in files if path.stat().st_size > 2 * _HASHED_BYTES)
        self.contents = Contents(directory / f".{command}.contents", [*sampled, *large])
        self._reason: str | None = None

    def is_current(self, unless: Callable[[], str | None] = lambda: None) -> bool:
        """`unless` may give a reason to make it again that no fingerprint shows."""
        self._reason = self._why_stale() or unless()
        if self._reason is None:
            log.info("%s is up to date.", self.directory)
        return self._reason is None

    @contextmanager
    def rebuilding(self, model_file: str | None = None) -> Iterator[bool]:
        """Clear the old products, and record the new ones if the block succeeds.

        Files that are not as we left them go to a backup folder. If the directory has a
        `model_file`, all of it is moved aside instead. If the same work last ended in `JobsFailed`,
        nothing is cleared, and the block is told that it resumes.
        """
        reason = self._reason or self._why_stale() or "it is being made again"
        if model_file is not None and (self.directory / model_file).exists():
            with locked(self.directory):
                move_aside(self.directory, reason)
        elif self._record.exists():
            log.info("Making %s again: %s.", self.directory, reason)
        with locked(self.directory):
            with self._attempt() as resuming:
                self.contents.save()
                yield resuming
            paths = self._products()
            names = (str(path.relative_to(self.directory)) for path in paths)
            products = dict(zip(names, digests_in_threads(fingerprint, paths), strict=True))
            content = {**self._provenance, "products": products}
            # One rename, so that a kill leaves either the mark or the record.
            write_json(self._unfinished, "output record", _RECORD_VERSION, content)
            self._unfinished.replace(self._record)

    @contextmanager
    def _attempt(self) -> Iterator[bool]:
        """Marks the directory as unfinished. After a failure, the mark says what was left."""

        def progress() -> str:
            work = json.dumps([*self._provenance.values(), self._num_jobs])
            return fingerprint(work, *self._products())

        interrupted = self._unfinished.is_file() and not self._record.exists()
        mark = self._unfinished.read_text("latin-1").split() if interrupted else []
        was_killed = interrupted and mark[:1] != [_FAILED]
        if not was_killed and not (mark and fingerprint(*self._products()) in mark):
            set_aside_foreign(self.directory, self._products())
        resuming = bool(mark) and progress() in mark
        resuming = resuming and not self.contents.changed_since(self._unfinished)
        with suppress(FileNotFoundError):
            self._record.replace(self._unfinished)
        write_lines(self._unfinished, [])
        if not resuming:
            for path in [*self._products(), self.directory / "log" / FINISHED_JOBS]:
                path.unlink(missing_ok=True)
        try:
            yield resuming
        except BaseException as error:
            with suppress(OSError):  # The disk may be full.
                resumable = [progress()] if isinstance(error, JobsFailed) else []
                write_lines(self._unfinished, [_FAILED, fingerprint(*self._products()), *resumable])
            raise

    def _products(self) -> list[Path]:
        found = {path for pattern in self._patterns for path in self.directory.glob(pattern)}
        return sorted(path for path in found if path.is_file())

    def _why_stale(self) -> str | None:
        try:
            record = read_json(self._record, "output record", _RECORD_VERSION)
        except NewerFormat:
            raise
        except UserError:
            return "nothing records how it was made"
        reasons = provenance_changes(record, self._provenance)
        for name, digest in record["products"].items():
            if fingerprint(self.directory / name) != digest:
                reasons.append(f"{name} is missing or was altered")
        if not reasons and self.contents.changed_since(self._record):
            return "an input file was edited"
        return first_few(reasons, separator="; ") or None


def _num_jobs(options: Any) -> int | None:
    """The number of jobs that the `JobOptions` among these groups resolve to on this machine."""
    if hasattr(options, "nj"):
        return options.count(sys.maxsize)
    groups = filter(is_dataclass, vars(options).values())
    return next(filter(None, map(_num_jobs, groups)), None)
