"""Checking and patching audio headers whose length a pipe or a recorder left wrong."""

import io
import os
import re
from dataclasses import dataclass, field
from typing import Any, BinaryIO, Literal

_PLACEHOLDER_SIZE = 0x7FFF0000  # Writers that do not know the size put this or more.
_MAX_CHUNKS = 1000
_MAX_OGG_PAGE = 1 << 16
_CHUNK_NAME = re.compile(rb"[A-Za-z_][\w ]{3}")


@dataclass(frozen=True)
class HeaderCheck:
    patches: dict[int, bytes] = field(default_factory=dict)  # offset -> the right bytes
    truncated: bool = False


def check_header(stream: BinaryIO) -> HeaderCheck:
    """Compare the length that a file states with the bytes that are there."""
    descriptor = stream.fileno()
    length = os.fstat(descriptor).st_size
    start = os.pread(descriptor, 1024, 0)
    if start.startswith(b"NIST_1A"):
        return HeaderCheck(truncated=length < _sphere_length(start))
    if start.startswith(b"OggS"):
        tail = os.pread(descriptor, _MAX_OGG_PAGE, max(0, length - _MAX_OGG_PAGE))
        return HeaderCheck(truncated=_ends_within_a_page(tail))
    if start[:4] not in (b"RIFF", b"RIFX", b"RF64") or start[8:12] != b"WAVE":
        return HeaderCheck()
    return _check_wav(descriptor, start, length)


def id3_length(stream: BinaryIO) -> int:
    """The bytes of metadata that come before an MP3's first frame."""
    tag = os.pread(stream.fileno(), 10, 0)
    if not tag.startswith(b"ID3"):
        return 0
    return 10 + sum(byte << 7 * place for place, byte in enumerate(reversed(tag[6:])))


def mp3_states_length(stream: BinaryIO) -> bool:
    first_frame = os.pread(stream.fileno(), 64, id3_length(stream))
    return b"Xing" in first_frame or b"Info" in first_frame


def _check_wav(descriptor: int, start: bytes, length: int) -> HeaderCheck:
    order: Literal["big", "little"] = "big" if start[:4] == b"RIFX" else "little"
    data = _find_data(descriptor, order)
    if data is None:
        return HeaderCheck()
    # RF64 keeps 64-bit sizes in a chunk of their own.
    riff_field, data_field, width = (20, 28, 8) if start[:4] == b"RF64" else (4, data - 4, 4)
    stated = int.from_bytes(os.pread(descriptor, width, data_field), order)
    size = stated if _ends_at(descriptor, data + stated, length, order) else length - data
    sizes = {data_field: size}
    if int.from_bytes(os.pread(descriptor, width, riff_field), order) < data + size - 8:
        sizes[riff_field] = length - 8
    elif size == stated:
        return HeaderCheck()
    patches = {at: min(n, 256**width - 1).to_bytes(width, order) for at, n in sizes.items()}
    # Some writers state the length of the whole file, which is a header too much.
    return HeaderCheck(patches, truncated=length < stated < _PLACEHOLDER_SIZE)


def _ends_within_a_page(ogg: bytes) -> bool:
    """A page is 27 bytes that end in a count, that many sizes, and then the data."""
    page = ogg[ogg.rfind(b"OggS\0") :]
    return len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])


def _sphere_length(header: bytes) -> int:
    length = 1
    for name in (b"sample_count", b"sample_n_bytes", b"channel_count"):
        found = re.search(name + rb" -\w+ (\d{1,18})", header)
        length *= int(found[1]) if found else 0
    return 1024 + length


def _find_data(descriptor: int, order: Literal["big", "little"]) -> int | None:
    """The offset of the first sample."""
    offset = 12
    for _ in range(_MAX_CHUNKS):
        chunk = os.pread(descriptor, 8, offset)
        if len(chunk) < 8:
            break
        if chunk[:4] == b"data":
            return offset + 8
        size = int.from_bytes(chunk[4:], order)
        offset += 8 + size + size % 2
    return None


def _ends_at(descriptor: int, end: int, length: int, order: Literal["big", "little"]) -> bool:
    """Whether the file ends here or goes on with metadata, rather than with more samples."""
    if end > length - 8:
        return end <= length
    for offset in (end, end + end % 2):
        chunk = os.pread(descriptor, 8, offset)
        fits = offset + int.from_bytes(chunk[4:], order) <= length
        if chunk.startswith((b"ID3", b"TAG")) or (_CHUNK_NAME.match(chunk) and fits):
            return True
    return False


class PatchedFile(io.RawIOBase):
    """A view of a file with some bytes replaced. Each view has a position of its own."""

    def __init__(self, stream: BinaryIO, patches: dict[int, bytes]) -> None:
        self._stream = stream
        self._patches = patches
        self._position = 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        length = os.fstat(self._stream.fileno()).st_size
        self._position = max(0, offset + (0, self._position, length)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        content = bytearray(os.pread(self._stream.fileno(), len(buffer), self._position))
        for offset, patch in self._patches.items():
            for index, byte in enumerate(patch, offset - self._position):
                if 0 <= index < len(content):
                    content[index] = byte
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)
