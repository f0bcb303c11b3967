"""`python -m asrtrain.corpus.as_wav RATE FILE` prints any audio as the WAV that Kaldi reads."""

import struct
import sys

import numpy as np

from asrtrain.base.errors import UserError
from asrtrain.corpus.audio import AudioSource, stream_audio
from asrtrain.corpus.audio_source import path_from_argument

_UNTIL_THE_END = struct.pack("<I", 0xFFFFFFFF)


def main(rate: int, name: str) -> None:
    pcm_mono = struct.pack("<IHHIIHH", 16, 1, 1, rate, 2 * rate, 2, 16)
    output = sys.stdout.buffer
    output.write(b"RIFF" + _UNTIL_THE_END + b"WAVEfmt " + pcm_mono + b"data" + _UNTIL_THE_END)
    for block in stream_audio(AudioSource(path_from_argument(name)), rate):
        output.write(np.clip(np.rint(block), -32768, 32767).astype("<i2").tobytes())


if __name__ == "__main__":
    try:
        main(int(sys.argv[1]), sys.argv[2])
    except UserError as error:
        sys.exit(f"ERROR: {error}")
