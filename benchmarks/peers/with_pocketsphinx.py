"""usage: with_pocketsphinx.py MODEL WAV

Prints what pocketsphinx hears with its own English acoustic model, its default beams and its
endpointer, and the lexicon and language model of an asrtrain model folder in CMUdict's phones.
"""

import gzip
import re
import sys
import wave
from collections import defaultdict
from pathlib import Path

from pocketsphinx import Decoder, Endpointer


def write_dictionary(lexicon: Path, path: Path) -> None:
    pronunciations = defaultdict(dict)
    for word, _, phones in (line.split("\t") for line in lexicon.read_text().splitlines()):
        if not word.startswith("<"):
            pronunciations[word][re.sub(r"\d", "", phones)] = None  # its phones have no stress
    with path.open("w") as stream:
        for word, variants in pronunciations.items():
            for number, phones in enumerate(variants, 1):
                print(word if number == 1 else f"{word}({number})", phones, file=stream)


def main() -> None:
    model = Path(sys.argv[1])
    write_dictionary(model / "lang/lexiconp.txt", Path("words.dict"))
    Path("lm.arpa").write_bytes(gzip.decompress((model / "lm.arpa.gz").read_bytes()))
    decoder, endpointer = Decoder(lm="lm.arpa", dict="words.dict", loglevel="FATAL"), Endpointer()
    with wave.open(sys.argv[2]) as sound:
        audio = sound.readframes(sound.getnframes()) + bytes(32000)  # a second, to end the last
    size, utterance = endpointer.frame_bytes, []
    for start in range(0, len(audio) - size, size):
        if (speech := endpointer.process(audio[start : start + size])) is None:
            continue
        utterance.append(speech)
        if not endpointer.in_speech:
            decoder.start_utt()
            decoder.process_raw(b"".join(utterance), full_utt=True)
            decoder.end_utt()
            print(decoder.hyp().hypstr if decoder.hyp() else "")
            utterance = []


if __name__ == "__main__":
    main()
