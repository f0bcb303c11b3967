"""usage: prepare.py CORPUS OUT

Writes CMU AN4 as the Kaldi data dirs OUT/train and OUT/test, with OUT/lexicon.txt and OUT/lm.arpa.
OUT/last_corpus names CORPUS, so that a later run needs no --corpus.
"""

import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

TRANSCRIPT = re.compile(r"(?P<words>.*)\((?P<prompt>\w+)-(?P<speaker>\w+)-(?P<mic>\w+)\)\s*")


class Utterance(NamedTuple):
    id: str
    speaker: str
    audio: Path
    words: str


def read_part(corpus: Path, part: str) -> Iterator[Utterance]:
    listing = corpus / "etc" / f"an4_{part}.fileids"
    files = [corpus / "wav" / f"{name}.wav" for name in listing.read_text(errors="replace").split()]
    audio = {file.stem: file for file in files}
    transcripts = listing.with_suffix(".transcription")
    for number, line in enumerate(transcripts.read_text(errors="replace").rstrip().splitlines(), 1):
        if not (found := TRANSCRIPT.fullmatch(line)):
            sys.exit(f"ERROR: {transcripts}:{number}: expected WORDS (prompt-speaker-mic).")
        prompt, speaker, mic = found.group("prompt", "speaker", "mic")
        if (file := audio.get(f"{prompt}-{speaker}-{mic}")) is None:
            sys.exit(f"ERROR: {transcripts}:{number}: {listing} lacks this file. Copy AN4 again.")
        words = [word for word in found["words"].split() if word not in ("<s>", "</s>")]
        # The speaker comes first, so that utterances and speakers sort alike, as Kaldi needs.
        yield Utterance(f"{speaker}-{prompt}-{mic}", speaker, file, " ".join(words))


def write_data_dir(utterances: list[Utterance], directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    for name, field in {"wav.scp": "audio", "text": "words", "utt2spk": "speaker"}.items():
        lines = (f"{utt.id} {getattr(utt, field)}\n" for utt in utterances)
        (directory / name).write_text("".join(lines), "utf-8", errors="surrogateescape")


def prepare(corpus: Path, out: Path) -> None:
    if not (corpus / "etc" / "an4_train.fileids").is_file():
        sys.exit(
            f"ERROR: {corpus} has no etc/an4_train.fileids. Give --corpus the folder of AN4 that "
            "holds etc and wav, or leave it out to download AN4."
        )
    for part in ("train", "test"):
        write_data_dir(sorted(read_part(corpus, part)), out / part)
    shutil.copyfile(corpus / "etc" / "an4.dic", out / "lexicon.txt")
    shutil.copyfile(corpus / "etc" / "an4.lm", out / "lm.arpa")
    (out / "last_corpus").write_bytes(bytes(corpus))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    try:
        prepare(Path(sys.argv[1]).resolve(), Path(sys.argv[2]))
    except OSError as error:
        sys.exit(f"ERROR: {error.filename}: {error.strerror}.")
