"""Word error, time and memory of the G2P on a tenth of CMUdict, beside Phonetisaurus.

    python benchmarks/g2p.py CMUDICT WORK_DIR --phonetisaurus VENV/bin/phonetisaurus

The tenth is held out by word, and stress is removed. A word is right if it matches any of its
pronunciations. Phonetisaurus is the PyPI package, with its own settings.
"""

import argparse
import sys
import zlib
from collections.abc import Iterable
from pathlib import Path

import kaldialign
from large_vocabulary import measure

from asrtrain.base.files import read_lines, write_lines
from asrtrain.g2p.model import G2p
from asrtrain.lang.lexicon import Lexicon, read_lexicon
from asrtrain.lang.texts import Spelling

TENTHS = {"test": 0, "dev": 1}


def split(cmudict: Path, part: str) -> tuple[Lexicon, Lexicon]:
    """The words to train on and those held out. A run on dev never sees the test words."""
    known: Lexicon = {}
    held_out: Lexicon = {}
    for word, variants in read_lexicon(cmudict, Spelling("lower")).items():
        tenth = zlib.crc32(word.encode()) % 10
        if tenth >= TENTHS[part]:
            plain = {tuple(phone.rstrip("012") for phone in phones): 1.0 for phones in variants}
            (held_out if tenth == TENTHS[part] else known)[word] = plain
    return known, held_out


def score(truths: Lexicon, guesses: dict[str, tuple[str, ...]]) -> str:
    wrong = errors = length = 0
    for word, variants in truths.items():
        guess = guesses.get(word) or ()
        edits, size = min((kaldialign.edit_distance(v, guess)["total"], len(v)) for v in variants)
        wrong, errors, length = wrong + bool(edits), errors + edits, length + size
    return f"word error {wrong / len(truths):.2%}, phone error {errors / length:.2%}"


def write_entries(path: Path, lexicon: dict[str, Iterable[tuple[str, ...]]]) -> None:
    write_lines(path, (" ".join([word, *phones]) for word in lexicon for phones in lexicon[word]))


def train(lexicon: str, model: str) -> None:
    G2p.train(read_lexicon(Path(lexicon), Spelling("lower"))).save(Path(model))


def predict(model: str, words: str, output: str) -> None:
    g2p = G2p.load(Path(model))
    guesses = {word: [g2p.pronounce(word) or ()] for _, word in read_lines(Path(words))}
    write_entries(Path(output), guesses)


def call(function: str, *paths: Path) -> list[str | Path]:
    """The command that runs one of this file's functions."""
    folder = str(Path(__file__).parent)
    code = f"import sys; sys.path.insert(0, {folder!r}); import g2p; g2p.{function}(*sys.argv[1:])"
    return [sys.executable, "-c", code, *paths]


def report(model: Path, guesses: Path, truths: Lexicon) -> None:
    rows = (line.split() for _, line in read_lines(guesses))
    errors = score(truths, {word: tuple(phones) for word, *phones in rows})
    print(f"{model.name}: {errors}, {model.stat().st_size / 1e6:.1f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cmudict", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--phonetisaurus", type=Path, help="its program")
    parser.add_argument("--part", choices=TENTHS, default="test", help="tune on dev only")
    arguments = parser.parse_args()
    lexicon, words, guesses = (arguments.work / name for name in ("lexicon", "words", "guesses"))
    known, truths = split(arguments.cmudict, arguments.part)
    write_entries(lexicon, known)
    write_lines(words, truths)
    print(f"{len(known)} words to train on, and {len(truths)} held out")

    model = arguments.work / "asrtrain.npz"
    measure("asrtrain, training", *call("train", lexicon, model))
    measure("asrtrain, pronouncing", *call("predict", model, words, guesses))
    report(model, guesses, truths)
    if peer := arguments.phonetisaurus:
        model = arguments.work.resolve() / "phonetisaurus.fst"
        measure("Phonetisaurus, training", peer, "train", "--model", model, lexicon)
        script = '"$0" predict --model "$1" < "$2" > "$3"'
        measure("Phonetisaurus, pronouncing", "sh", "-c", script, peer, model, words, guesses)
        report(model, guesses, truths)


if __name__ == "__main__":
    main()
