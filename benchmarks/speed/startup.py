"""How soon short commands answer, with the kernels already compiled."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

from asrtrain.corpus.audio import read_audio
from asrtrain.corpus.data_dir import DataDir
from benchmarks.speed.bench import Bench
from benchmarks.speed.processes import ASRTRAIN, median_cost, quoted, run
from benchmarks.speed.table import Check, Row

SECONDS = 3


def rows(bench: Bench) -> Iterator[Row]:
    with bench.folder("startup") as folder:
        yield _row(bench, folder, "`asrtrain --help`", "--help", 0.2)
        parts = (bench.network, "exp/tri/graph_cv", "data/lang", "data/lm/cv.arpa", "data/train")
        inputs = " ".join(quoted(bench.recipe / part) for part in parts)
        run(f"{ASRTRAIN} export-model {inputs} model", folder, bench.cores)
        _write_speech(bench.recipe / "data/cv", folder / "speech.wav")
        work = f"`transcribe` of {SECONDS} seconds, {bench.all_cores_text}"
        yield _row(bench, folder, work, "transcribe model speech.wav", 3)


def _row(bench: Bench, folder: Path, work: str, arguments: str, limit: float) -> Row:
    command = f"{ASRTRAIN} {arguments} >printed"
    _, *costs = (run(command, folder, bench.cores, log="ours") for _ in range(1 + bench.rounds))
    cost, printed = median_cost(costs), (folder / "printed").read_text().split()
    return Row(
        work,
        f"{cost.seconds:.2f} s ({cost.cpu_seconds:.2f} in CPU time)",
        *("", "", f"{limit:g} s", cost.seconds <= limit, f"{cost.megabytes:.0f}"),
        Check(len(printed) > 1, "prints words"),
    )


def _write_speech(data: Path, path: Path) -> None:
    """The first recording, cut or repeated to the length."""
    samples, rate = read_audio(next(iter(DataDir.load(data).recordings.values())))
    soundfile.write(path, np.resize(samples, SECONDS * rate).astype(np.int16), rate)
