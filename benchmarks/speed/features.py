"""Filterbanks and MFCCs, from wav files to plain archives. asrtrain also makes CMVN statistics."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from asrtrain.tables.codecs import MATRIX
from asrtrain.tables.scp import read_scp
from benchmarks.speed.bench import Bench
from benchmarks.speed.processes import ASRTRAIN, run
from benchmarks.speed.replicas import FRAMES_AN_HOUR, replicate
from benchmarks.speed.table import Check, Row, speed_up

HOURS = 3
# Without dither, so that the features can be compared. Kaldi's dither is slow, so this favours it.
FLAGS = {"fbank": "--dither=0 --num-mel-bins=40", "mfcc": "--dither=0 --use-energy=false"}
TOLERANCE = 0.02


def rows(bench: Bench) -> Iterator[Row]:
    source = bench.an4() / "data"
    for kind, flags in FLAGS.items():
        with bench.folder(kind) as folder:
            frames = HOURS * FRAMES_AN_HOUR * bench.size
            audio = replicate(source, folder / "audio", frames, source / "wav.scp")
            replicate(source, folder / "warm", 1, source / "wav.scp")
            make = f"{ASRTRAIN} make-{kind} {flags}"
            run(f"{make} warm", folder, bench.one_core)
            program = f"compute-{kind}-feats"
            outputs = '"ark,scp:$PWD/kaldi/feats.ark,kaldi/feats.scp"'
            sides = {
                "one": (f"cp audio/* one; {make} one", bench.one_core),
                "kaldi": (f"{program} {flags} scp:audio/wav.scp {outputs}", bench.one_core),
            }
            if len(bench.cores) > 1:
                sides["two"] = (f"cp audio/* two; {make} two", bench.cores)
            costs = bench.take_turns(folder, sides)

            work = f"{kind}, {audio.hours:.2g} hours"
            check = compare_features(folder / "one", folder / "kaldi")
            yield speed_up(
                f"{work}, one core", costs["one"], f"`{program}`", costs["kaldi"], 1.6, check
            )
            if "two" in costs:
                check = compare_features(folder / "two", folder / "one")
                yield speed_up(
                    f"{work}, two cores", costs["two"], "one core", costs["one"], 1.7, check
                )


def compare_features(first: Path, second: Path) -> Check:
    ours, theirs = read_scp(first / "feats.scp"), read_scp(second / "feats.scp")
    if ours.keys() != theirs.keys():
        return Check(False, "the utterances differ")
    gaps = []
    for key, entry in ours.items():
        one, other = entry.read(MATRIX), theirs[key].read(MATRIX)
        if one.shape != other.shape:
            return Check(False, f"the shapes of {key} differ")
        gaps.append(np.abs(one - other).max())
    return Check(bool(np.max(gaps) <= TOLERANCE), f"values differ by at most {np.max(gaps):.1g}")
