"""A short cut for the commonest recording: a short, whole, mono 16-bit WAV file.

For a clip of a few seconds, the general reader's checks take as long as the features do.
"""

import os
import struct

import numpy as np

from asrtrain.corpus.audio import MAX_RATE, MIN_RATE

_HEADER = struct.Struct("<4sI8sIHHIIHH")
_CHUNK = struct.Struct("<4sI")
_MOST_BYTES = 1 << 24


def read_plain_wav(entry: str) -> tuple[np.ndarray, int] | None:
    """What `read_audio` gives for a wav.scp entry. None leaves anything unusual to it."""
    if not entry.endswith((".wav", ".WAV")):
        return None
    try:
        if not _HEADER.size < os.stat(entry).st_size < _MOST_BYTES:  # noqa: PTH116 (Path is slow)
            return None  # as for a pipe
        with open(entry, "rb", buffering=0) as file:  # noqa: PTH123
            content = file.read()
        found = _HEADER.unpack_from(content)
        rate, offset = found[6], _HEADER.size
        expected = b"RIFF", len(content) - 8, b"WAVEfmt ", 16, 1, 1, rate, 2 * rate, 2, 16
        if found != expected or not MIN_RATE <= rate <= MAX_RATE:
            return None
        name, size = _CHUNK.unpack_from(content, offset)
        if name == b"LIST":  # in which ffmpeg signs
            offset += _CHUNK.size + size
            name, size = _CHUNK.unpack_from(content, offset)
        offset += _CHUNK.size
        if name != b"data" or offset + size != len(content):
            return None
        return np.frombuffer(content, "<i2", offset=offset).astype(np.float32), rate
    except (OSError, ValueError, struct.error):
        return None
