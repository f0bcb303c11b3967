"""Audio that cannot be read where it lies, decoded into a nameless temporary file."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import soundfile

from asrtrain.base.errors import UserError
from asrtrain.corpus.audio_headers import id3_length
from asrtrain.corpus.audio_source import AudioSource

_BLOCK_FRAMES = 1 << 16


class SequentialFile(soundfile.SoundFile):
    """A file read without seeks. soundfile seeks after each read, which puts clicks into MP3."""

    def seekable(self) -> bool:
        return False


def copy_by_command(source: AudioSource) -> BinaryIO:
    return _output_of(["bash", "-c", str(source.command)], f"The command {source} failed")


def copy_by_ffmpeg(source: AudioSource) -> BinaryIO:
    # The prefix and the whitelist keep a file's name or content from naming a URL.
    command = ["ffmpeg", "-v", "error", "-protocol_whitelist", "file", "-i", f"file:{source.path}"]
    command += ["-vn", "-c:a", "pcm_s16le", "-f", "wav", "-"]
    return _output_of(command, f"{source} is damaged or is not audio")


def copy_to_measure(source: AudioSource) -> BinaryIO:
    """Decode a compressed file whose header does not state its length."""
    output = tempfile.TemporaryFile()  # noqa: SIM115
    try:
        with _open_without_length(source) as sound:
            form = (sound.samplerate, sound.channels, "FLOAT")
            with soundfile.SoundFile(output, "w", *form, format="RF64") as copy:
                while len(block := sound.read(_BLOCK_FRAMES, "float32")):
                    copy.write(block)
    except soundfile.LibsndfileError as error:
        output.close()
        raise decode_error(source, error) from None
    output.flush()
    return output


def decode_error(source: AudioSource, error: soundfile.LibsndfileError) -> UserError:
    return UserError(f"{source} is truncated or damaged ({reason(error)}). Copy it again.")


def reason(error: soundfile.LibsndfileError) -> str:
    return error.error_string.removeprefix("Error : ").rstrip(". ")


@contextmanager
def _open_without_length(source: AudioSource) -> Iterator[SequentialFile]:
    assert source.path is not None
    with SequentialFile(os.fsencode(source.path)) as sound:
        if sound.format != "MP3":
            yield sound
            return
    # libsndfile stops where it guesses that an MP3 ends. It makes no guess about a pipe.
    with source.path.open("rb", buffering=0) as stream:
        stream.seek(id3_length(stream))
        with subprocess.Popen(["cat"], stdin=stream, stdout=subprocess.PIPE) as cat:
            assert cat.stdout is not None
            with SequentialFile(os.dup(cat.stdout.fileno())) as sound:
                yield sound


def _output_of(command: list[str], failure: str) -> BinaryIO:
    output = tempfile.TemporaryFile()  # noqa: SIM115
    done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.PIPE)
    if done.returncode:
        output.close()
        said = done.stderr.decode(errors="replace").strip().splitlines()
        why = said[-1][-200:] if said else f"exit status {done.returncode}"
        raise UserError(f"{failure} ({why}). Check it, or leave it out.")
    return output
