"""The loader stage's process: prints the times of ROUNDS epochs over ./data, after one to check."""

import json
import sys
import time
from pathlib import Path

import torch

from asrtrain.base.options import with_values
from asrtrain.tasks.frames import frame_task
from asrtrain.tasks.options import FrameOptions
from benchmarks.speed.loader import checksum


def main(rounds: int) -> None:
    options = with_values(FrameOptions(), {"network": "mlp", "norm_vars": True, "augment": False})
    source = frame_task([Path("data")], None, "scp:data/tri.scp", options).train
    device = torch.device("cpu")
    total = sum(checksum(batch.inputs.numpy()) for batch in source.batches(1, 0, device))
    seconds, cpu_seconds = [], []
    for epoch in range(2, 2 + rounds):
        began, cpu_began = time.perf_counter(), time.process_time()
        for _ in source.batches(epoch, 0, device):
            pass
        seconds.append(time.perf_counter() - began)
        cpu_seconds.append(time.process_time() - cpu_began)
    print(json.dumps({"checksum": total, "seconds": seconds, "cpu_seconds": cpu_seconds}))


if __name__ == "__main__":
    main(int(sys.argv[1]))
