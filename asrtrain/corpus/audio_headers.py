"""Checking the length that a header states. soundfile believes it, or cuts it without a word."""

import math
import re
from dataclasses import dataclass
from typing import Literal

from asrtrain.corpus.audio_bytes import ByteRange, id3_length

PLACEHOLDER_SIZE = 0x7F000000  # Writers that do not know the size put this or more.
_MAX_CHUNKS = 1000
_MAX_OGG_PAGE = 1 << 16
_ID3V1_BYTES = 128
CHUNK_NAME = re.compile(rb"[A-Za-z_][\w ]{3}")
_XING_HEADER = re.compile(rb"(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f].{4}(.{4})", re.DOTALL)


@dataclass(frozen=True)
class HeaderCheck:
    missing: float = 0.0  # The bytes that are not there, as a share of those that are.
    samples: ByteRange | None = None  # Where they really lie, in a WAV whose sizes are wrong.


def check_header(part: ByteRange) -> HeaderCheck:
    start = part.at(0, 1024)
    if start.startswith(b"NIST_1A"):
        return HeaderCheck(_missing(_sphere_bytes(start), part.length - 1024))
    if start.startswith(b"FORM"):
        return HeaderCheck(_missing(int.from_bytes(start[4:8]), part.length - 8))
    if start.startswith(b"OggS"):
        tail = part.at(max(0, part.length - _MAX_OGG_PAGE), _MAX_OGG_PAGE)
        return HeaderCheck(math.inf if _ends_within_a_page(tail) else 0.0)
    if start[:4] in (b"RIFF", b"RIFX", b"RF64") and start[8:12] == b"WAVE":
        return _check_wav(part, start[:4])
    return HeaderCheck()


def mp3_states_length(part: ByteRange) -> bool | None:
    """Whether its first frame counts all the others. None if no frame says anything."""
    first = id3_length(part)
    found = _XING_HEADER.search(part.at(first, 64))
    if found is None:
        return None
    return first + int.from_bytes(found[1]) + _ID3V1_BYTES >= part.length


def _missing(stated: int, present: int) -> float:
    return (stated - present) / max(present, 1) if present < stated < PLACEHOLDER_SIZE else 0.0


def _check_wav(part: ByteRange, magic: bytes) -> HeaderCheck:
    order: Literal["big", "little"] = "big" if magic == b"RIFX" else "little"
    data = _find_data(part, order)
    if data is None:
        return HeaderCheck()
    # RF64 keeps 64-bit sizes in a chunk of their own.
    riff_field, data_field, width = (20, 28, 8) if magic == b"RF64" else (4, data - 4, 4)
    riff, stated = (int.from_bytes(part.at(at, width), order) for at in (riff_field, data_field))
    present = part.length - data
    # Past 4 GiB, a size of 32 bits wraps round.
    size = stated + max(0, present - stated) // 2**32 * 2**32
    if not _ends_at(part, data + size, order):
        size = present
    if size == stated and riff >= data + size - 8:
        return HeaderCheck()
    # Some writers state the length of the whole file, which is a header too much.
    missing = _missing(stated, present) if stated > part.length else 0.0
    return HeaderCheck(missing, part.cut(data, data + size))


def _ends_within_a_page(ogg: bytes) -> bool:
    """A page is 27 bytes that end in a count, that many sizes, and then the data."""
    page = ogg[ogg.rfind(b"OggS\0") :]
    return len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])


def _sphere_bytes(header: bytes) -> int:
    length = 1
    for name in (b"sample_count", b"sample_n_bytes", b"channel_count"):
        found = re.search(name + rb" -\w+ (\d{1,18})", header)
        length *= int(found[1]) if found else 0
    return length


def _find_data(part: ByteRange, order: Literal["big", "little"]) -> int | None:
    """The offset of the first sample."""
    offset = 12
    for _ in range(_MAX_CHUNKS):
        chunk = part.at(offset, 8)
        if len(chunk) < 8:
            break
        if chunk[:4] == b"data":
            return offset + 8
        size = int.from_bytes(chunk[4:], order)
        offset += 8 + size + size % 2
    return None


def _ends_at(part: ByteRange, end: int, order: Literal["big", "little"]) -> bool:
    """Whether the file ends here or goes on with metadata, rather than with more samples."""
    if end > part.length - 8:
        return end <= part.length
    for offset in (end, end + end % 2):
        chunk = part.at(offset, 8)
        fits = offset + int.from_bytes(chunk[4:], order) <= part.length
        if chunk.startswith((b"ID3", b"TAG")) or (CHUNK_NAME.match(chunk) and fits):
            return True
    return False
