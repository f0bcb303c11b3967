"""What the trainer stage does with a sigmoid network, in a process of its own.

print EXP           writes it as a text model of Kaldi's nnet1
time EXP FRAMES     prints the frames a second of a bare loop over one batch that stays in memory
"""

import sys
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn

from asrtrain.nnet.model import NetworkModel

BATCH = 256
WARM_UP_STEPS = 10


def linear_layers(exp: Path) -> list[nn.Linear]:
    """The first takes in the model's shift and scale."""
    model = NetworkModel.load(exp)
    layers = [each for each in model.modules() if isinstance(each, nn.Linear)]
    layers[0].weight.data *= model.scale
    layers[0].bias.data += layers[0].weight.data @ model.shift
    return layers


def print_as_nnet1(layers: list[nn.Linear]) -> None:
    print("<Nnet>")
    for layer in layers:
        outputs = layer.out_features
        print(f"<AffineTransform> {outputs} {layer.in_features}")
        for values in (layer.weight, layer.bias[None]):
            rows = (" ".join(row) for row in np.char.mod("%.7g", values.detach().numpy()))
            print("[", "\n".join(rows), "]")
        print(f"<{'Softmax' if layer is layers[-1] else 'Sigmoid'}> {outputs} {outputs}")
    print("</Nnet>")


def bare_loop_speed(layers: list[nn.Linear], frames: int) -> float:
    *hidden, output = layers
    network = nn.Sequential(*(part for layer in hidden for part in (layer, nn.Sigmoid())), output)
    optimiser = torch.optim.SGD(network.parameters(), lr=1e-3)
    inputs = torch.randn(BATCH, hidden[0].in_features)
    labels = torch.randint(output.out_features, (BATCH,))

    def seconds_for(steps: int) -> float:
        began = time.perf_counter()
        for _ in range(steps):
            optimiser.zero_grad()
            nn.functional.cross_entropy(network(inputs), labels).backward()
            optimiser.step()
        return time.perf_counter() - began

    seconds_for(WARM_UP_STEPS)
    steps = 1 + frames // BATCH
    return steps * BATCH / seconds_for(steps)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["print", exp]:
            print_as_nnet1(linear_layers(Path(exp)))
        case ["time", exp, frames]:
            print(bare_loop_speed(linear_layers(Path(exp)), int(frames)))
        case _:
            sys.exit(__doc__)
