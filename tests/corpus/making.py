"""Small corpora for the tests."""

import shutil
import subprocess

import numpy as np
import pytest
import soundfile


def tone(seconds=0.5, rate=16000):
    """A rising tone, so that no two stretches are alike."""
    time = np.arange(round(seconds * rate)) / rate
    return 0.3 * np.sin(2 * np.pi * (300 + 100 * time) * time)


def write_audio(path, seconds=0.5, rate=16000, **format_options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, tone(seconds, rate), rate, **format_options)
    return path


def write_files(folder, files):
    """A number is that many seconds of audio; text and bytes are themselves."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, int | float):
            write_audio(path, content)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def table(path):
    pairs = (line.partition(" ") for line in path.read_text().splitlines())
    return {key: value for key, _, value in pairs}


def dropped(data):
    rows = (line.split("\t") for line in (data / "dropped.txt").read_text().splitlines())
    return {key: kind for key, kind, _ in rows}


def ffmpeg(*words):
    if shutil.which("ffmpeg") is None:
        pytest.skip("needs ffmpeg")
    command = ["ffmpeg", "-v", "error", "-nostdin", *map(str, words)]
    return subprocess.run(command, check=True, capture_output=True).stdout


def damaged(content, generator, within=None):
    """The bytes with a few changed, dropped or doubled, or cut short."""
    content = bytearray(content)
    for _ in range(generator.randint(1, 4)):
        at = generator.randrange(min(within or len(content), len(content)) or 1)
        pieces = [b"", generator.randbytes(1), content[at : at + 1] * 2, b'"', b"\n", b"\xff", b" "]
        content[at : at + 1] = generator.choice(pieces)
    return bytes(content[: generator.choice([None, None, generator.randrange(len(content) + 1)])])
