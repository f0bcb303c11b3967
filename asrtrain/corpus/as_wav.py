"""`python -m asrtrain.corpus.as_wav RATE FILE` prints any audio as the WAV that Kaldi reads."""

import contextlib
import shutil
import sys
import tempfile
import wave

import numpy as np

from asrtrain.base.errors import UserError, message_of
from asrtrain.corpus.audio import AudioSource, stream_audio
from asrtrain.corpus.audio_source import path_from_argument

_MAX_WAV_BYTES = 2**32 - 1


def main(rate: int, name: str) -> None:
    # The header must hold the true length, which is known only at the end.
    with tempfile.TemporaryFile() as converted:
        with wave.open(converted, "wb") as wav:
            wav.setparams((1, 2, rate, 0, "NONE", ""))
            for block in stream_audio(AudioSource(path_from_argument(name)), rate):
                if converted.tell() + 2 * len(block) > _MAX_WAV_BYTES:
                    raise UserError(f"{name} is too long for a WAV at {rate} Hz. Cut it in parts.")
                wav.writeframesraw(
                    np.clip(np.rint(block), -32768, 32767).astype(np.int16).tobytes()
                )
        converted.seek(0)
        # wav-to-duration closes the pipe after the header.
        with contextlib.suppress(BrokenPipeError), open(1, "wb", closefd=False) as output:
            shutil.copyfileobj(converted, output)


if __name__ == "__main__":
    try:
        main(int(sys.argv[1]), sys.argv[2])
    except (UserError, OSError) as error:
        sys.exit(f"ERROR: {message_of(error)}")
