"""usage: word_boundaries.py MODEL TIMIT CMUDICT WORK

Aligns TIMIT with a model of CMUdict's phones, and compares the word times with its .wrd files.
The words that the model lacks are guessed, then taken for noise, and then looked up in CMUDICT.
"""

import sys
from pathlib import Path

import numpy as np
from praatio import textgrid

import asrtrain
from asrtrain.runtime.audio_inputs import output_names

RATE = 16000


def errors_in_ms(timit: Path, aligned: Path) -> np.ndarray:
    """Of each word's start and end."""
    truths, errors = sorted(timit.rglob("*.wrd")), []
    for truth, name in zip(truths, output_names([path.stem for path in truths]), strict=True):
        grid = textgrid.openTextgrid(str(aligned / f"{name}.TextGrid"), includeEmptyIntervals=False)
        rows = [line.split() for line in truth.read_text().splitlines()]
        for (start, end, word), found in zip(rows, grid.getTier("words").entries, strict=True):
            assert word == found.label, truth
            errors += [found.start - int(start) / RATE, found.end - int(end) / RATE]
    return 1000 * np.abs(errors)


def measure(model: Path, timit: Path, out: Path, entries: list[str]) -> None:
    lexicon = out.with_suffix(".txt")
    if entries:
        lexicon.write_text("\n".join(entries))
    asrtrain.force_align(model, timit, out, lexicon=lexicon if entries else None)
    errors = errors_in_ms(timit, out)
    print(f"{out.name}: mean {errors.mean():.1f} ms, {(errors <= 20).mean():.1%} within 20 ms")


if __name__ == "__main__":
    model, timit, cmudict, work = map(Path, sys.argv[1:])
    measure(model, timit, work / "guessed", [])
    guesses = (work / "guessed/guessed_lexicon.txt").read_text().lower().splitlines()
    missing = {line.split()[0] for line in guesses}
    said = [word for path in timit.rglob("*.wrd") for word in path.read_text().split()[2::3]]
    print(f"{sum(word in missing for word in said)} of {len(said)} running words are missing")
    measure(model, timit, work / "noise", [f"{word} spn" for word in sorted(missing)])
    lines = cmudict.read_text().splitlines()
    known = [line for line in lines if line.split()[0].partition("(")[0] in missing]
    measure(model, timit, work / "cmudict", known)
