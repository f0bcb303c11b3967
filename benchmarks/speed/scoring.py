"""Scoring one long line, as the transcript of a whole recording is."""

import random
from collections.abc import Iterator

from benchmarks.speed.bench import Bench
from benchmarks.speed.processes import ASRTRAIN, run
from benchmarks.speed.table import Check, Row, speed_up

WORDS = 50_000


def rows(bench: Bench) -> Iterator[Row]:
    generator, vocabulary = random.Random(0), [f"w{number}" for number in range(5000)]
    reference = generator.choices(vocabulary, k=round(WORDS * bench.size))
    # A quarter of the words are replaced by none, one or two others.
    hypothesis = [
        said
        for word in reference
        for said in (
            generator.choices(vocabulary, k=generator.randrange(3))
            if generator.random() < 0.25
            else [word]
        )
    ]
    with bench.folder("scoring") as folder:
        for name, words in (("ref", reference), ("hyp", hypothesis)):
            (folder / name).write_text(" ".join(["talk", *words]) + "\n")
        ours = f"{ASRTRAIN} score --details ours ref hyp >ours.wer"
        run(ours, folder, bench.one_core)  # compiles the kernel
        kaldi = "compute-wer --text ark:ref ark:hyp >kaldi.wer"
        sides = {"ours": (ours, bench.one_core), "kaldi": (kaldi, bench.one_core)}
        costs = bench.take_turns(folder, sides)
        mine, theirs = ((folder / f"{side}.wer").read_text() for side in sides)
        work = f"`score --details` of one line of {len(reference):,} words"
        check = Check(mine == theirs, mine.partition("\n")[0])
        yield speed_up(work, costs["ours"], "`compute-wer`", costs["kaldi"], 1, check)
