"""Monophone and then triphone training on AN4, beside Kaldi's programs in the same loop."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.speed.bench import Bench
from benchmarks.speed.processes import ASRTRAIN, quoted, run
from benchmarks.speed.replicas import frames_in, replicate
from benchmarks.speed.table import Check, Row, speed_up

KALDI_LOOP = Path(__file__).with_name("gmm_kaldi.sh")
PASSES = 16
# About what train-mono and train-tri choose for AN4.
MONO_GAUSSIANS, LEAVES, TRI_GAUSSIANS = 840, 270, 3300


class Result(NamedTuple):
    """Of a model's last pass."""

    gaussians: int
    log_likelihood: float
    frames: int


def rows(bench: Bench) -> Iterator[Row]:
    an4, share = bench.an4(), min(bench.size, 1)
    with bench.folder("gmm") as folder:
        source = an4 / "data"
        data = replicate(source, folder / "data", frames_in(source) * share, source / "wav.scp")
        (folder / "lang").symlink_to(an4 / "lang")
        run(f"{ASRTRAIN} make-mfcc --use-energy=false data", folder, bench.cores)
        mono, leaves, tri = (round(n * share**0.5) for n in (MONO_GAUSSIANS, LEAVES, TRI_GAUSSIANS))
        jobs = len(bench.cores)
        common = f"--num-passes={PASSES} --beam=16 --retry-beam=100 --nj={jobs} data lang ours/mono"
        ours = f"""
            {ASRTRAIN} train-mono --num-gaussians={mono} {common}
            {ASRTRAIN} train-tri --num-leaves={leaves} --num-gaussians={tri} {common} ours/tri
        """
        kaldi = f"bash {quoted(KALDI_LOOP)} data lang kaldi {jobs} {PASSES} {mono} {leaves} {tri}"
        sides = {"ours": (ours, bench.cores), "kaldi": (kaldi, bench.cores)}
        costs = bench.take_turns(folder, sides)
        check = _compare(_our_result(folder / "ours.log"), _kaldi_result(folder / "kaldi.log"))
    work = f"Monophones and triphones, {data.hours * 60:.0f} minutes, {bench.all_cores_text}"
    yield speed_up(work, costs["ours"], "`gmm-*`", costs["kaldi"], 2, check)


def _our_result(log: Path) -> Result:
    pattern = r"(\d+) Gaussians, log-likelihood (\S+) a frame over (\d+) frames"
    gaussians, log_likelihood, frames = re.findall(pattern, log.read_text())[-1]
    return Result(int(gaussians), float(log_likelihood), int(frames))


def _kaldi_result(log: Path) -> Result:
    text = log.read_text()
    log_likelihood, frames = re.findall(r"avg like per frame = (\S+) over (\S+) frames", text)[-1]
    gaussians = re.findall(r"number of gaussians (\d+)", text)[-1]
    return Result(int(gaussians), float(log_likelihood), round(float(frames)))


def _compare(ours: Result, kaldi: Result) -> Check:
    return Check(
        abs(ours.log_likelihood / kaldi.log_likelihood - 1) <= 0.01
        and ours.gaussians >= 0.95 * kaldi.gaussians
        and ours.frames >= 0.99 * kaldi.frames,
        f"log-likelihood {ours.log_likelihood:.2f} / {kaldi.log_likelihood:.2f}, "
        f"{ours.gaussians} / {kaldi.gaussians} Gaussians",
    )
