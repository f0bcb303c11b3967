"""The bytes of a recording: a file or a command's output, cut apart where files were joined."""

import io
import itertools
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from asrtrain.base.errors import UserError
from asrtrain.base.files import filling_temporary_file

_SCAN_BYTES = 1 << 20
_LONGEST_SIGNATURE = 32
_OGG_FIRST_PAGE = 128  # A video's streams each begin with a page of at most this size.
_BROKEN_PIPE = 141
_ID3_TAG = re.compile(rb"ID3[\x02-\x04]\0[\0\x80][\0-\x7f]{4}[A-Z]{3}")
# How each kind of file begins, in too many bytes for audio to hold them by chance.
_SIGNATURES = [
    re.compile(pattern, re.DOTALL)
    for pattern in (
        *(rb"RIFF.{4}WAVE", rb"RF64.{4}WAVE", rb"riff\x2e\x91\xcf\x11", rb"FORM.{4}AIF[FC]"),
        *(rb"NIST_1A\n", rb"caff\0\x01\0\0", rb"\.snd\0\0\0", rb"fLaC[\0\x80]\0\0\x22"),
        *(rb"OggS\0\x02\0{8}", rb"\0\0\0.ftyp", rb"\x1a\x45\xdf\xa3.{1,8}\x42\x86\x81\x01"),
        *(rb"RIFF.{4}AVI ", rb"FLV\x01.\0\0\0\x09", rb"#!AMR(?:-WB)?\n"),
        rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11",  # WMA
    )
]


class ByteRange(io.RawIOBase):
    """A stretch of an open file, as a file of its own with a position of its own."""

    def __init__(self, file: IO[bytes], start: int = 0, end: int | None = None) -> None:
        self._file, self._start, self._position = file, start, 0
        self.length = (os.fstat(file.fileno()).st_size if end is None else end) - start

    def at(self, offset: int, count: int) -> bytes:
        if not 0 <= offset < self.length:
            return b""
        count = min(count, self.length - offset)
        return os.pread(self._file.fileno(), count, self._start + offset)

    def cut(self, start: int = 0, end: int | None = None) -> "ByteRange":
        end = self.length if end is None else end
        return ByteRange(self._file, self._start + start, self._start + end)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self.length)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        content = self.at(self._position, len(buffer))
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)


def split_at_joins(whole: ByteRange) -> list[ByteRange]:
    """The files that were joined end to end, as by `cat`. Decoders stop or stumble at a join."""
    start = whole.at(0, _LONGEST_SIGNATURE)
    stated = int.from_bytes(start[4:8], "little") + 8
    if start[:4] == b"RIFF" and (whole.length == stated or whole.length > 2**32):
        return [whole]  # Past 4 GiB it is read to its end, whatever it states.
    is_mp3 = start.startswith((b"ID3", b"\xff"))
    signature = _ID3_TAG if is_mp3 else next((s for s in _SIGNATURES if s.match(start)), None)
    if signature is None:
        return [whole]
    found = itertools.pairwise([0, *_offsets_of(signature, whole)])
    least = _OGG_FIRST_PAGE if start.startswith(b"OggS") else 0
    edges = [0, *(at for before, at in found if at - before > least), whole.length]
    parts = itertools.starmap(whole.cut, itertools.pairwise(edges))
    return [part for part in parts if part.length > id3_length(part)] or [whole]


def id3_length(part: ByteRange) -> int:
    """The bytes of metadata that come before an MP3's first frame."""
    tag = part.at(0, 10)
    if not tag.startswith(b"ID3"):
        return 0
    return 10 + sum(byte << 7 * place for place, byte in enumerate(reversed(tag[6:])))


def _offsets_of(signature: re.Pattern[bytes], whole: ByteRange) -> Iterator[int]:
    for offset in range(0, whole.length, _SCAN_BYTES):
        found = signature.finditer(whole.at(offset, _SCAN_BYTES + _LONGEST_SIGNATURE))
        yield from (offset + match.start() for match in found if match.start() < _SCAN_BYTES)


def output_of(command: str) -> IO[bytes]:
    """What a wav.scp command prints. Any program of its pipeline can fail it."""
    with tempfile.TemporaryFile() as errors, temporary_copy() as output:
        words = ["bash", "-o", "pipefail", "-c", command]
        pipe = subprocess.PIPE
        with subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=pipe, stderr=errors) as shell:
            assert shell.stdout is not None
            shutil.copyfileobj(shell.stdout, output)  # so that a full disk is not blamed on it
        if shell.returncode not in (0, _BROKEN_PIPE):
            errors.seek(0)
            said = errors.read().decode(errors="replace").strip().splitlines()
            why = said[-1][-200:] if said else f"exit status {shell.returncode}"
            raise UserError(f"The command `{command}` failed ({why}). Check it, or leave it out.")
    return output


@contextmanager
def temporary_copy() -> Iterator[IO[bytes]]:
    """A nameless file to fill, which stays open if the block succeeds.

    A full folder raises OSError. A UserError would blame the recording, and have it dropped.
    """
    copy = tempfile.TemporaryFile()  # noqa: SIM115
    try:
        with filling_temporary_file():
            yield copy
            copy.flush()
    except BaseException:
        copy.raw.close()  # without another try at writing what is buffered
        raise
