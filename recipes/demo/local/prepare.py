"""usage: prepare.py OUT

Synthesises the demo corpus: the Kaldi data dirs OUT/train and OUT/test, each with its true phone
times in phones.ctm, and OUT/lexicon.txt and the flat OUT/lm.arpa.
"""

import io
import math
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import soundfile
from synthesiser import RATE, SILENCE, Voice, speak

LEXICON = {
    "ZERO": "Z IH R OW",
    "ONE": "W AH N",
    "TWO": "T UW",
    "THREE": "TH R IY",
    "FOUR": "F AO R",
    "FIVE": "F AY V",
    "SIX": "S IH K S",
    "SEVEN": "S EH V AH N",
    "EIGHT": "EY T",
    "NINE": "N AY N",
    # Each of these differs from another word by one phone.
    "FINE": "F AY N",
    "LINE": "L AY N",
    "DOOR": "D AO R",
    "BAT": "B AE T",
    "PAT": "P AE T",
    "CAT": "K AE T",
    "SIT": "S IH T",
    "SEAT": "S IY T",
    "SHEET": "SH IY T",
    "MOON": "M UW N",
    "SOON": "S UW N",
    "GO": "G OW",
    "NO": "N OW",
    "LOW": "L OW",
}
VOICES = {"train": range(40), "test": range(40, 50)}
UTTERANCES_PER_VOICE = 7


def choose_utterance(rng: np.random.Generator) -> tuple[list[str], list[str]]:
    """Connected words and their phones, with a pause now and then."""
    words = list(rng.choice(list(LEXICON), rng.integers(3, 8)))
    phones = [SILENCE]
    for position, word in enumerate(words, 1):
        phones += LEXICON[word].split()
        if position == len(words) or rng.uniform() < 0.2:
            phones.append(SILENCE)
    return words, phones


def make_data_dir(voices: range, directory: Path) -> None:
    tables = defaultdict(list)
    for number in voices:
        rng = np.random.default_rng(number)
        speaker, voice, snr_db = f"voice{number:02}", Voice.random(rng), rng.uniform(4, 28)
        for take in range(UTTERANCES_PER_VOICE):
            key = f"{speaker}-{take}"
            words, phones = choose_utterance(rng)
            samples, segments = speak(phones, voice, snr_db + rng.uniform(-3, 3), rng)
            wav, path = io.BytesIO(), directory / "wav" / f"{key}.wav"
            soundfile.write(wav, samples, RATE, format="WAV")
            update(path, wav.getvalue())
            tables["wav.scp"].append(f"{key} {path}")
            tables["text"].append(f"{key} {' '.join(words)}")
            tables["utt2spk"].append(f"{key} {speaker}")
            for phone, start, seconds in segments:
                tables["phones.ctm"].append(f"{key} 1 {start:.2f} {seconds:.2f} {phone}")
    for name, lines in tables.items():
        update_lines(directory / name, lines)


def flat_lm(words: list[str]) -> list[str]:
    """A uniform unigram model in ARPA format."""
    log_prob = -math.log10(len(words) + 1)
    unigrams = ["-99\t<s>", *(f"{log_prob:.6f}\t{word}" for word in ["</s>", *words])]
    return ["\\data\\", f"ngram 1={len(unigrams)}", "", "\\1-grams:", *unigrams, "", "\\end\\"]


def update(path: Path, content: bytes) -> None:
    """Leave a file that is already right untouched, so that nothing made from it goes stale."""
    if not (path.is_file() and path.read_bytes() == content):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def update_lines(path: Path, lines: list[str]) -> None:
    update(path, "".join(f"{line}\n" for line in lines).encode(errors="surrogateescape"))


def prepare(out: Path) -> None:
    for part, voices in VOICES.items():
        make_data_dir(voices, out / part)
    update_lines(out / "lexicon.txt", [f"{word} {LEXICON[word]}" for word in sorted(LEXICON)])
    update_lines(out / "lm.arpa", flat_lm(sorted(LEXICON)))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    try:
        prepare(Path(sys.argv[1]).resolve())
    except OSError as error:
        sys.exit(f"ERROR: {error.filename}: {error.strerror}.")
