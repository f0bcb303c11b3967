"""The short cut gives a WAV's samples, and declines whatever needs the general reader's care."""

import io

import numpy as np
import pytest
import soundfile

from asrtrain.corpus.plain_wav import read_plain_wav

SAMPLES = np.array([0, 1, -1, 32767, -32768, 1234] * 50, np.int16)


def wav(samples=SAMPLES, rate=8000, **form):
    soundfile.write(file := io.BytesIO(), samples, rate, **{"format": "WAV", **form})
    return file.getvalue()


def resized(content):
    return content[:4] + (len(content) - 8).to_bytes(4, "little") + content[8:]


@pytest.mark.parametrize("chunk", [b"", b"LIST\4\0\0\0INFO"])
def test_a_plain_file_is_read(tmp_path, chunk):
    (path := tmp_path / "a.wav").write_bytes(resized(wav()[:36] + chunk + wav()[36:]))
    samples, rate = read_plain_wav(str(path))
    assert (samples.tolist(), samples.dtype, rate) == (SAMPLES.tolist(), np.float32, 8000)


UNUSUAL = {
    "truncated": wav()[:-100],
    "shorter than its data chunk": resized(wav()[:-100]),
    "followed by a tag": resized(wav() + b"LIST\4\0\0\0INFO"),
    "joined": wav() + wav(),
    "stereo": wav(SAMPLES.reshape(-1, 2)),
    "float": wav(subtype="FLOAT"),
    "24-bit": wav(subtype="PCM_24"),
    "big-endian": wav(endian="BIG"),
    "flac": wav(format="FLAC"),
    "an impossible rate": wav(rate=10),
    "only a header": resized(wav()[:40]),
}


@pytest.mark.parametrize("kind", UNUSUAL)
def test_anything_else_is_declined(tmp_path, kind):
    path = tmp_path / "a.wav"
    assert read_plain_wav(str(path)) is None
    path.write_bytes(UNUSUAL[kind])
    assert read_plain_wav(str(path)) is None
