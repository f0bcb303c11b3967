"""How soon the program answers. benchmarks/transcription.py times a short transcription."""

from collections.abc import Iterator

from benchmarks.speed.bench import Bench
from benchmarks.speed.processes import ASRTRAIN, median_cost, run
from benchmarks.speed.table import Check, Row

LIMIT = 0.2  # seconds


def rows(bench: Bench) -> Iterator[Row]:
    with bench.folder("startup") as folder:
        command = f"{ASRTRAIN} --help >printed"
        _, *costs = (run(command, folder, bench.cores, log="ours") for _ in range(1 + bench.rounds))
        cost, printed = median_cost(costs), (folder / "printed").read_text().split()
    yield Row(
        "`asrtrain --help`",
        f"{cost.seconds:.2f} s ({cost.cpu_seconds:.2f} in CPU time)",
        *("", "", f"{LIMIT:g} s", cost.seconds <= LIMIT, f"{cost.megabytes:.0f}"),
        Check("transcribe" in printed, "lists the commands"),
    )
