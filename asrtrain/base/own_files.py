"""What we did not write, or what has changed since we wrote it, is never replaced silently."""

import hashlib
import itertools
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from asrtrain.base.errors import first_few
from asrtrain.base.files import fitted_name, write_lines

log = logging.getLogger(__name__)


class OwnFiles:
    """Writes in a folder where people may keep or correct files. Theirs go to FOLDER/backup.N."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # A line for each name and content ever written. It only grows, so runs can share it.
        self._record = folder / ".fingerprints"
        self._backup: Path | None = None

    def is_foreign(self, path: Path) -> bool:
        """Whether a file is there that we did not write, or that has changed since."""
        return path.is_file() and self._digest(path, path) not in self._written

    @contextmanager
    def replacing(self, path: Path) -> Iterator[Path]:
        """A path to write to, which takes the place of `path` if the block succeeds."""
        if path.exists() and not path.is_file():  # /dev/stdout or a named pipe
            yield path
            return
        new = path.with_name(fitted_name(f".new.{path.stem}", path.suffix))
        try:
            yield new
            if (digest := self._digest(path, new)) not in self._written:
                with self._record.open("a") as record:
                    record.write(f"\n{digest}")  # apart from any line that a full disk cut short
                self._written.add(digest)
            if self.is_foreign(path):
                self.set_aside([path])
            new.replace(path)
        except OSError as error:
            if error.filename in (None, str(new)):
                error.filename = str(path)
            raise
        finally:
            new.unlink(missing_ok=True)

    def write_lines(self, path: Path, lines: Iterable[str]) -> None:
        with self.replacing(path) as new:
            write_lines(new, lines)

    def set_aside(self, paths: Sequence[Path]) -> None:
        """Move files to the backup folder. Only the first call warns, as thousands may follow."""
        names = [path.relative_to(self._folder) for path in paths]
        if names and self._backup is None:
            self._backup = self._new_backup_folder()
            log.warning(
                "Moved to %s, as edited or not recorded as ours: %s. Any others like it go there.",
                self._backup, first_few(list(map(str, names))),
            )  # fmt: skip
        for name in names:
            assert self._backup is not None
            (self._backup / name).parent.mkdir(parents=True, exist_ok=True)
            (self._folder / name).rename(self._backup / name)

    @cached_property
    def _written(self) -> set[str]:
        text = self._record.read_text("latin-1") if self._record.is_file() else ""
        return set(text.split())

    def _digest(self, path: Path, content: Path) -> str:
        digest = hashlib.sha256(os.fsencode(path.relative_to(self._folder)) + b"\0")
        with content.open("rb") as stream:
            return hashlib.file_digest(stream, lambda: digest).hexdigest()[:16]

    def _new_backup_folder(self) -> Path:
        for number in itertools.count(1):
            with suppress(FileExistsError):
                (backup := self._folder / f"backup.{number}").mkdir()
                break
        return backup
