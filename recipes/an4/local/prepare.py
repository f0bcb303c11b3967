"""CMU AN4 as Kaldi data dirs: prepare.py CORPUS OUT

Writes OUT/train, OUT/test, OUT/lexicon.txt and OUT/lm.arpa.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from asrtrain.base.errors import UserError
from asrtrain.base.files import copy_file, write_lines
from asrtrain.base.text_files import read_lines

TRANSCRIPT = re.compile(r"(?P<words>.*)\((?P<prompt>\w+)-(?P<speaker>\w+)-(?P<mic>\w+)\)\s*")


class Utterance(NamedTuple):
    id: str
    speaker: str
    audio: Path
    words: str


def read_part(corpus: Path, part: str) -> Iterator[Utterance]:
    listing = corpus / "etc" / f"an4_{part}.fileids"
    files = [corpus / "wav" / f"{line.strip()}.wav" for _, line in read_lines(listing)]
    audio = {file.stem: file for file in files}
    transcripts = listing.with_suffix(".transcription")
    for number, line in read_lines(transcripts):
        if not (found := TRANSCRIPT.fullmatch(line)):
            raise UserError(f"{transcripts}:{number}: expected WORDS (prompt-speaker-mic).")
        prompt, speaker, mic = found.group("prompt", "speaker", "mic")
        if (file := audio.get(f"{prompt}-{speaker}-{mic}")) is None:
            raise UserError(f"{transcripts}:{number}: {listing} lacks this file. Copy AN4 again.")
        words = [word for word in found["words"].split() if word not in ("<s>", "</s>")]
        # The speaker leads, so that utterances and speakers sort alike, as Kaldi needs.
        yield Utterance(f"{speaker}-{prompt}-{mic}", speaker, file, " ".join(words))


def prepare(corpus: Path, out: Path) -> None:
    if not (corpus / "etc" / "an4_train.fileids").is_file():
        raise UserError(
            f"{corpus} has no etc/an4_train.fileids. Give --corpus the folder of AN4 that holds "
            "etc and wav, or leave it out to download AN4."
        )
    for part in ("train", "test"):
        utterances = sorted(read_part(corpus, part))
        write_lines(out / part / "wav.scp", (f"{each.id} {each.audio}" for each in utterances))
        write_lines(out / part / "text", (f"{each.id} {each.words}" for each in utterances))
        write_lines(out / part / "utt2spk", (f"{each.id} {each.speaker}" for each in utterances))
    copy_file(corpus / "etc" / "an4.dic", out / "lexicon.txt")
    copy_file(corpus / "etc" / "an4.lm", out / "lm.arpa")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    try:
        prepare(Path(sys.argv[1]).resolve(), Path(sys.argv[2]))
    except (UserError, OSError) as error:
        sys.exit(f"ERROR: {error}")
