"""Time the default network's training step on batches that stay in memory, and print JSON.

    python -m benchmarks.speed.step_timing PDFS PRECISION

The step is the forward and backward pass, clipping, AdamW and the weight average.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import partial

import torch
from torch.utils.flop_counter import FlopCounterMode

from asrtrain.base.options import with_values
from asrtrain.nnet.networks import InputLayout, TdnnShape, build_network
from asrtrain.tasks.frames import CrossEntropy, FrameTargets
from asrtrain.tasks.options import FrameOptions
from asrtrain.training.learner import Learner
from asrtrain.training.run import prepare
from asrtrain.training.task import Batch, Task

BINS = 40
SECONDS = 2
MATRIX_SIDE = 1024


def seconds_of(work: Callable[[], object], seconds: float) -> list[float]:
    """Each call's time, after a first call that is left out."""
    work()
    times: list[float] = []
    while sum(times) < seconds:
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return times


def peak_flops() -> float:
    """The quickest of many float32 products, by torch's library or by numpy's."""
    matrix = torch.randn(MATRIX_SIDE, MATRIX_SIDE)
    products = (partial(each.__matmul__, each) for each in (matrix, matrix.numpy()))
    return 2 * MATRIX_SIDE**3 / min(min(seconds_of(each, SECONDS / 4)) for each in products)


def measure(pdfs: int, precision: str) -> dict[str, float]:
    options = FrameOptions()
    training = with_values(options.training, {"precision": precision, "device": "cpu"})
    device = prepare(training)
    network = build_network(InputLayout(1, BINS, 0), pdfs, options.network, TdnnShape())
    objective = CrossEntropy(options.network.frames_per_step, soft=False)
    learner = Learner(Task(network, objective, None, None, None), training, device, lambda: 1)
    window, frames = options.batching.window, options.batching.frames
    shape = (frames // window, window, 1)
    targets = torch.randint(pdfs, shape), torch.ones(shape), torch.full(shape[:1], window)
    batch = Batch(torch.randn(*shape[:2], BINS), FrameTargets(*targets), frames)

    def step() -> None:
        learner.accumulate(batch)
        learner.update(1e-4)

    def flops(training: bool) -> int:
        """Outside training, the convolutions are direct."""
        network.train(training)
        with FlopCounterMode(display=False) as counter:
            objective(network, batch).loss.backward()
        return counter.get_total_flops()

    times = sorted(seconds_of(step, SECONDS))
    seconds = times[len(times) // 2]
    rates = {"done": flops(True) / seconds, "direct": flops(False) / seconds}
    return {"speed": frames / seconds, **rates, "peak": peak_flops()}


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    print(json.dumps(measure(int(sys.argv[1]), sys.argv[2])))
