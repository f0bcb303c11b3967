"""The loader alone on one core: archives to shuffled, normalised, spliced minibatches of 256."""

import json
import math
import statistics
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from asrtrain.tables.codecs import MATRIX
from asrtrain.tables.reading import read_table
from benchmarks.speed.bench import Bench
from benchmarks.speed.processes import PYTHON, quoted, run
from benchmarks.speed.replicas import FRAMES_AN_HOUR, replicate
from benchmarks.speed.table import Check, Row
from benchmarks.speed.trainer import KALDI_SPLICING

HOURS = 3
TARGETS = {"plain": 1_000_000, "compressed": 500_000}
BINS = 40


def rows(bench: Bench) -> Iterator[Row]:
    an4 = bench.an4()
    for form, target in TARGETS.items():
        with bench.folder(f"loader_{form}") as folder:
            copy = f"copy-feats --compress={str(form == 'compressed').lower()}"
            source = quoted(an4 / "data/feats.scp")
            run(f'{copy} scp:{source} "ark,scp:$PWD/feats.ark,feats.scp"', folder, bench.cores)
            frames, indexes = HOURS * FRAMES_AN_HOUR * bench.size, ("feats.scp", an4 / "tri.scp")
            data = replicate(an4 / "data", folder / "data", frames, *(folder / i for i in indexes))
            epochs = f"{PYTHON} -m benchmarks.speed.loader_epochs {bench.rounds} >result.json"
            cost = run(epochs, folder, bench.one_core, log="ours")
            result = json.loads((folder / "result.json").read_text())
            speed = data.frames / statistics.median(result["seconds"])
            cpu_speed = data.frames / statistics.median(result["cpu_seconds"])
            alike = math.isclose(result["checksum"], _checksum_of_kaldi(folder), rel_tol=1e-4)
            yield Row(
                f"Loader, {form} archives, ±5 frames, one core",
                f"{speed:,.0f} frames/s ({cpu_speed:,.0f} in CPU time)",
                *("", "", f"{target:,}", speed >= target, f"{cost.megabytes:.0f}"),
                Check(alike, "checksum as from `apply-cmvn` and `splice-feats`"),
            )


def checksum(spliced: np.ndarray) -> float:
    """Depends on normalisation and on each frame's outermost neighbours, but not on order."""
    return float(np.sum(spliced[..., :BINS] * spliced[..., -BINS:], dtype=np.float64))


def _checksum_of_kaldi(folder: Path) -> float:
    pipe = f"ark:cd {quoted(folder)} && {{ {KALDI_SPLICING}; }} 2>kaldi.log |"
    return sum(checksum(matrix) for _, matrix in read_table(pipe, MATRIX))
