"""The second epoch of conf/dnn_nnet1.conf, beside Kaldi's trainer and a bare torch loop.

Kaldi starts from the weights that our first epoch left, so both should report the same loss.
Start-up is left out on all sides: each side's own clock gives its frames a second.
"""

import json
import re
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.speed.bench import Bench
from benchmarks.speed.processes import ASRTRAIN, PYTHON, ROOT, median_ratio, quoted, run
from benchmarks.speed.replicas import replicate
from benchmarks.speed.table import Check, Row

FRAMES = 150_000
CONF = ROOT / "conf" / "dnn_nnet1.conf"
NETWORK = f"{PYTHON} -m benchmarks.speed.trainer_network"
KALDI_SPLICING = (
    "apply-cmvn --norm-vars --utt2spk=ark:data/utt2spk scp:data/cmvn.scp scp:data/feats.scp ark:- |"
    " splice-feats --left-context=5 --right-context=5 ark:- ark:-"
)
LOSS_TOLERANCE = 0.05  # the two shuffle differently


class Epoch(NamedTuple):
    speed: float
    megabytes: float
    loss: float = 0.0
    waiting: float = 0.0


def rows(bench: Bench) -> Iterator[Row]:
    an4 = bench.an4()
    with bench.folder("trainer") as folder:
        indexes = an4 / "data/feats.scp", an4 / "tri.scp"
        frames = replicate(an4 / "data", folder / "data", FRAMES * bench.size, *indexes).frames
        sides = (_ours, _kaldi, _bare_loop)
        rounds = [[side(bench, folder) for side in sides] for _ in range(bench.rounds)]
    ours, kaldi, bare = zip(*rounds, strict=True)
    mine, theirs = _median(ours), _median(kaldi)
    work = f"nnet1 epoch, {frames:,} frames, {bench.all_cores_text}"
    alike = abs(mine.loss / theirs.loss - 1) <= LOSS_TOLERANCE
    check = Check(alike, f"loss {mine.loss:.3f} / {theirs.loss:.3f}")
    yield _row(work, ours, "`nnet-train-frmshuff`", kaldi, 1.7, check)
    yield _row("The same", ours, "a bare torch loop", bare, 0.95, Check(True, "same layers"))
    waiting, met = f"{mine.waiting:.1%}", mine.waiting < 0.02
    yield Row("The same: waiting for data", waiting, "", "", "under 2%", met, "", Check(True, ""))


def _ours(bench: Bench, folder: Path) -> Epoch:
    flags = "--max-epochs=2 --min-epochs=2 --criterion=train-loss --save-epochs=true --device=cpu"
    train = f"{ASRTRAIN} train-dnn --config {quoted(CONF)} {flags} data none scp:data/tri.scp exp"
    cost = run(f"rm -rf exp; {train}", folder, bench.cores, log="ours")
    epoch = json.loads((folder / "exp/status.json").read_text())["history"][-1]
    waiting = epoch["profile"]["wait"] / epoch["seconds"]
    return Epoch(epoch["speed"], cost.megabytes, epoch["train"]["loss"], waiting)


def _kaldi(bench: Bench, folder: Path) -> Epoch:
    if not (folder / "start.nnet").exists():
        run(f"{NETWORK} print exp/epochs/001.* | nnet-copy - start.nnet", folder, bench.cores)
    train = (
        "nnet-train-frmshuff --use-gpu=no --learn-rate=0.008 --minibatch-size=256 "
        f"'ark:{KALDI_SPLICING} |' 'ark:ali-to-post scp:data/tri.scp ark:- |' start.nnet end.nnet"
    )
    cost = run(train, folder, bench.cores, log="kaldi")
    log = (folder / "kaldi.log").read_text()
    speed = re.findall(r"processing ([\d.e+]+) frames per sec", log)[-1]
    return Epoch(float(speed), cost.megabytes, float(re.findall(r"AvgLoss: (\S+)", log)[-1]))


def _bare_loop(bench: Bench, folder: Path) -> Epoch:
    frames = round(FRAMES * bench.size / 2)
    cost = run(f"{NETWORK} time exp/epochs/001.* {frames} >speed", folder, bench.cores, log="bare")
    return Epoch(float((folder / "speed").read_text()), cost.megabytes)


def _median(epochs: tuple[Epoch, ...]) -> Epoch:
    return Epoch(*map(statistics.median, zip(*epochs, strict=True)))


def _row(
    work: str,
    ours: tuple[Epoch, ...],
    name: str,
    other: tuple[Epoch, ...],
    target: float,
    check: Check,
) -> Row:
    ratio = median_ratio([each.speed for each in ours], [each.speed for each in other])
    mine, theirs = _median(ours), _median(other)
    return Row(
        work,
        f"{mine.speed:,.0f} frames/s",
        f"{name}: {theirs.speed:,.0f}",
        f"{ratio:.2f}",
        f"{target:g}",
        ratio >= target,
        f"{mine.megabytes:.0f} / {theirs.megabytes:.0f}",
        check,
    )
