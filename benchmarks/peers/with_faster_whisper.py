"""usage: with_faster_whisper.py CONVERTED_MODEL WAV BEAM

Prints what faster-whisper hears in int8 on one thread, told that the speech is English. Its VAD is
on, as ours is, and it never decodes a window again at a higher temperature. Both save it time.
"""

import sys

from faster_whisper import WhisperModel

if __name__ == "__main__":
    model = WhisperModel(sys.argv[1], device="cpu", compute_type="int8", cpu_threads=1)
    segments, _ = model.transcribe(
        sys.argv[2], language="en", beam_size=int(sys.argv[3]), temperature=0, vad_filter=True
    )
    for segment in segments:
        print(segment.text)
