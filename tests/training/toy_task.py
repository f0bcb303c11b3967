"""A whole task in one test file: points of three noisy clusters, with augmentation and dropout."""

import math
import signal

import torch
from safetensors.torch import save
from torch import nn

from asrtrain.base.conf_files import resolve
from asrtrain.base.files import atomic_write
from asrtrain.base.options import to_record
from asrtrain.base.seeds import seeded
from asrtrain.training.options import TrainingOptions
from asrtrain.training.run import prepare, train
from asrtrain.training.task import Batch, LossStats, Task


class Points:
    def __init__(self, name, size, batch_size=16, noise=0.0, on_batch=None):
        rng = seeded(0, name)
        self.labels = torch.tensor(rng.integers(3, size=size))
        self.points = torch.eye(3, 4)[self.labels] + torch.tensor(rng.normal(0, 0.5, (size, 4)))
        self.batch_size, self.noise, self.on_batch = batch_size, noise, on_batch

    def num_batches(self, epoch):
        return math.ceil(len(self.labels) / self.batch_size)

    def batches(self, epoch, start, device):
        order = torch.tensor(seeded(0, "order", epoch).permutation(len(self.labels)))
        for number, chosen in list(enumerate(order.split(self.batch_size)))[start:]:
            noise = seeded(0, "noise", epoch, number).normal(0, self.noise, (len(chosen), 4))
            inputs = (self.points[chosen] + torch.tensor(noise)).float()
            if self.on_batch:
                self.on_batch(epoch, number, inputs)
            yield Batch(inputs.to(device), self.labels[chosen].to(device), len(chosen))


def cross_entropy(model, batch):
    scores = model(batch.inputs).float()
    loss = nn.functional.cross_entropy(scores, batch.targets, reduction="sum")
    return LossStats(loss, batch.size, {"error": (scores.argmax(1) != batch.targets).sum()})


def network():
    return nn.Sequential(
        nn.Linear(4, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Dropout(0.2), nn.Linear(16, 3)
    )


def options_of(**values):
    defaults = {"learning_rate": 0.02, "max_epochs": 3, "precision": "float32", "device": "cpu"}
    return resolve(TrainingOptions(), [], defaults | values)


def make_task(model, on_batch=None, **parts):
    def export(directory):
        with atomic_write(directory / "model.safetensors") as stream:
            stream.write(save(model.state_dict()))

    defaults = {
        "objective": cross_entropy,
        "train": Points("train", 100, noise=0.1, on_batch=on_batch),
        "valid": Points("valid", 50),
        "export": export,
        "unit": "points",
    }
    return Task(model, **defaults | parts)


def run(exp, on_batch=None, parts=None, build=network, **values):
    options = options_of(**values)
    prepare(options)
    task = make_task(build(), on_batch, **parts or {})
    return train(task, options, exp, to_record(options, result_only=True))


def signal_at(place, number=signal.SIGTERM):
    return lambda epoch, batch, _: (epoch, batch) == place and signal.raise_signal(number)


def scaling(epochs, factor):
    return lambda epoch, _, inputs: epoch in epochs and inputs.mul_(factor)
