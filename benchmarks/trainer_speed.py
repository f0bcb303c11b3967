"""Frames/s of train-dnn on conf/dnn_nnet1.conf, beside a bare torch loop and Kaldi's trainer.

    python benchmarks/trainer_speed.py DATA ALI

DATA is a data dir with features and cmvn.scp, and ALI an alignment dir for it. The contestants take
turns. Kaldi takes part if its programs are on the path; its time includes starting them.
"""

import argparse
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import torch
from torch import nn

import asrtrain
from asrtrain.nnet.model import NetworkModel

CONF = Path(__file__).resolve().parents[1] / "conf" / "dnn_nnet1.conf"
BATCH = 256


def ours(data: Path, ali: Path, exp: Path) -> tuple[float, int, float]:
    """The second epoch's frames/s, its frames, and the share of its time spent waiting for data."""
    result = asrtrain.train_dnn(
        data, "none", ali, exp, config=CONF, max_epochs=2, device="cpu", criterion="train-loss"
    )
    epoch = result.history[-1]
    return epoch["speed"], epoch["samples"], epoch["profile"]["wait"] / epoch["seconds"]


def linear_layers(exp: Path) -> list[nn.Linear]:
    return [each for each in NetworkModel.load(exp).modules() if isinstance(each, nn.Linear)]


def bare_loop(exp: Path, frames: int) -> float:
    """The same network, on one batch that stays in memory."""
    *hidden, output = linear_layers(exp)
    network = nn.Sequential(*(part for layer in hidden for part in (layer, nn.Sigmoid())), output)
    optimiser = torch.optim.SGD(network.parameters(), lr=1e-3)
    inputs = torch.randn(BATCH, hidden[0].in_features)
    labels = torch.randint(output.out_features, (BATCH,))
    started = time.perf_counter()
    for _ in range(frames // BATCH):
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(inputs), labels).backward()
        optimiser.step()
    return frames / (time.perf_counter() - started)


def kaldi(data: Path, ali: Path, exp: Path, frames: int) -> float:
    components = []
    layers = linear_layers(exp)
    for layer in layers:
        inputs, outputs = layer.in_features, layer.out_features
        activation = "Softmax" if layer is layers[-1] else "Sigmoid"
        components += [
            f"<AffineTransform> <InputDim> {inputs} <OutputDim> {outputs} <ParamStddev> 0.1",
            f"<{activation}> <InputDim> {outputs} <OutputDim> {outputs}",
        ]
    (exp / "proto").write_text("\n".join(components) + "\n")
    (exp / "data").symlink_to(data.resolve())
    asrtrain.ali_to_pdf(ali, f"ark:{exp}/pdfs.ark")
    subprocess.run(["nnet-initialize", "proto", "start"], cwd=exp, check=True, capture_output=True)
    features = (
        "ark:apply-cmvn --norm-vars --utt2spk=ark:data/utt2spk scp:data/cmvn.scp "
        "scp:data/feats.scp ark:- | splice-feats --left-context=5 --right-context=5 ark:- ark:- |"
    )
    targets = "ark:ali-to-post ark:pdfs.ark ark:- |"
    command = ["nnet-train-frmshuff", "--use-gpu=no", features, targets, "start", "end"]
    started = time.perf_counter()
    subprocess.run(command, cwd=exp, check=True, capture_output=True)
    return frames / (time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("ali", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    ratios: dict[str, list[float]] = {}
    for _ in range(arguments.rounds):
        with tempfile.TemporaryDirectory() as folder:
            speed, frames, waiting = ours(arguments.data, arguments.ali, Path(folder))
            others = {"a bare loop": bare_loop(Path(folder), frames)}
            if shutil.which("nnet-train-frmshuff"):
                others["Kaldi"] = kaldi(arguments.data, arguments.ali, Path(folder), frames)
        rates = ", ".join(f"{name} {rate:.0f}" for name, rate in others.items())
        print(f"frames/s: train-dnn {speed:.0f} ({waiting:.1%} waiting), {rates}", flush=True)
        for name, rate in others.items():
            ratios.setdefault(name, []).append(speed / rate)
    for name, values in ratios.items():
        print(f"train-dnn / {name}: {statistics.median(values):.2f}")


if __name__ == "__main__":
    main()
