"""Numbered checkpoint files, of which the newest two are kept."""

import io
import logging
import zlib
from pathlib import Path
from typing import Any

import torch

from asrtrain.base.files import atomic_write, check_format

log = logging.getLogger(__name__)

_VERSION = 1
_CHECKSUM_BYTES = 4


class Checkpoints:
    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def load(self) -> dict[str, Any] | None:
        """The newest checkpoint that is intact. Damaged ones are renamed, and never read again."""
        paths = self.paths()
        while paths:
            path = paths.pop()
            content = path.read_bytes()
            body, checksum = content[:-_CHECKSUM_BYTES], content[-_CHECKSUM_BYTES:]
            if body and checksum == _checksum(body):
                state = torch.load(io.BytesIO(body), map_location="cpu", weights_only=True)
                return check_format(state, path, "checkpoint", _VERSION)
            path.rename(path.with_suffix(".damaged"))
            log.warning("%s is damaged. Falling back to %s.", path, _newest(paths))
        return None

    def save(self, state: dict[str, Any]) -> bool:
        """Write a checkpoint. A failure costs only this one, so it is a warning."""
        earlier = self.paths()
        path = self._directory / f"{int(earlier[-1].stem) + 1 if earlier else 1:06}.pt"
        body = io.BytesIO()
        torch.save({"format": "asrtrain checkpoint", "version": _VERSION, **state}, body)
        try:
            with atomic_write(path, durable=True) as stream:
                stream.write(body.getvalue())
                stream.write(_checksum(body.getvalue()))
        except OSError as error:
            message = "Cannot write %s: %s. A rerun would fall back to %s."
            log.warning(message, path, error.strerror, _newest(earlier))
            return False
        for old in earlier[:-1]:
            old.unlink()
        return True

    def paths(self) -> list[Path]:
        numbered = (path for path in self._directory.glob("*.pt") if path.stem.isdecimal())
        return sorted(numbered, key=lambda path: int(path.stem))


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(_CHECKSUM_BYTES, "little")


def _newest(paths: list[Path]) -> str:
    return str(paths[-1]) if paths else "the start of training"
