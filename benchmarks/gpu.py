"""Training on a GPU: the default network and nnet1's, beside the same on this machine's CPU.

    python benchmarks/gpu.py WORK_DIR

WORK_DIR is a recipe's, run up to stage 4. Without a GPU this measures nothing, and says so.
"""

import sys
import tempfile
from pathlib import Path

import torch

import asrtrain

CONFS = Path(__file__).resolve().parents[1] / "conf"


def second_epoch(work: Path, conf: Path, device: str) -> dict:
    with tempfile.TemporaryDirectory() as exp:
        data = work / "data/train", work / "data/cv", work / "exp/tri_ali"
        options = {"max_epochs": 2, "min_epochs": 2, "device": device}
        return asrtrain.train_dnn(*data, exp, config=conf, **options).history[-1]


def main(work: Path) -> None:
    if not torch.cuda.is_available():
        print("Skipped: torch sees no GPU.")
        return
    print(f"| Conf | {torch.cuda.get_device_name()}, frames/s | CPU | Waiting | Held-out loss |")
    print("|---|---|---|---|---|")
    for name in "dnn.conf", "dnn_nnet1.conf":
        gpu, cpu = (second_epoch(work, CONFS / name, device) for device in ("cuda", "cpu"))
        waiting = gpu["profile"]["wait"] / gpu["seconds"]
        losses = " / ".join(f"{each['valid']['loss']:.3f}" for each in (gpu, cpu))
        print(f"| {name} | {gpu['speed']:,.0f} | {cpu['speed']:,.0f} | {waiting:.1%} | {losses} |")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
