"""Pretraining: an MLP's hidden layers as denoising autoencoders, with one run for each layer."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from asrtrain.base.errors import UserError
from asrtrain.base.files import copy_file, locked
from asrtrain.base.options import to_record
from asrtrain.base.outputs import MODEL_FILE, STATUS_FILE, fingerprint, move_aside
from asrtrain.loading.chunks import ChunkLoader
from asrtrain.loading.plans import Batching
from asrtrain.loading.splits import TrainAndCv, open_sets
from asrtrain.model.network_header import KIND, VERSION, read_description
from asrtrain.nnet.device_chunks import DeviceChunk
from asrtrain.nnet.model import NetworkModel, NetworkSpec
from asrtrain.nnet.weight_files import write_weights
from asrtrain.tasks.options import PretrainOptions
from asrtrain.tasks.speech import ChunkBatches
from asrtrain.training import run
from asrtrain.training.status import TrainingResult
from asrtrain.training.task import Batch, LossStats, Task

log = logging.getLogger(__name__)


_VALIDATION = Batching(window=1, frames=2048)


class UnlabelledBatches(ChunkBatches):
    """Spliced frames, as [frames, inputs]."""

    def _cut(self, on_device: DeviceChunk) -> Iterator[Batch]:
        for minibatch in on_device.chunk.minibatches:
            yield Batch(on_device.cut(minibatch).inputs[:, 0], None, minibatch.frames)


def pretrain_layers(
    train_dirs: Sequence[Path], cv_dir: Path | None, exp: Path, options: PretrainOptions
) -> list[TrainingResult]:
    """Each layer is a run in EXP/layerN, which holds the stack up to it. EXP gets the last."""
    split = TrainAndCv.of(open_sets(train_dirs, cv_dir), options.pipeline, options.streams)
    _check_kind_of_run(exp, options)
    results, below = [], None
    with locked(exp):
        for layer in range(1, options.layers + 1):
            log.info("Layer %d of %d.", layer, options.layers)
            training, folder = options.training_of(layer), exp / f"layer{layer}"
            run.prepare(training)
            task = _layer_task(split, layer, below, options)
            results.append(run.train(task, training, folder, to_record(options, result_only=True)))
            below = folder
        copy_file(folder / MODEL_FILE, exp / MODEL_FILE)
    return results


def _check_kind_of_run(exp: Path, options: PretrainOptions) -> None:
    has_model = (exp / MODEL_FILE).exists() and not is_pretrained(exp)
    if not has_model and not (exp / STATUS_FILE).exists():
        return
    if options.training.checkpoints.if_stale == "refuse":
        raise UserError(
            f"{exp} holds another kind of run. Name another directory, or add "
            "--if-stale=move-aside."
        )
    with locked(exp):
        move_aside(exp, "it holds another kind of run")


def _layer_task(
    split: TrainAndCv, layer: int, below: Path | None, options: PretrainOptions
) -> Task:
    train, cv = split
    # The one output is never built on: the autoencoder removes its layer.
    spec = NetworkSpec(options.network(layer), train.pipeline, 1)
    model = Autoencoder(spec, options.corruption)
    if below is None:
        model.stack.standardise(*train.mean_and_deviation())
    else:
        model.stack.start_from(below)
    batching, seed = Batching(1, options.minibatch_size), options.training_of(layer).seed
    return Task(
        model,
        _reconstruction_loss,
        UnlabelledBatches(ChunkLoader(train, batching, options.chunks, seed), spec),
        UnlabelledBatches(ChunkLoader(cv, _VALIDATION, options.chunks), spec) if cv else None,
        model.save,
        inputs={
            **split.fingerprints,
            "the layer below": fingerprint(below / MODEL_FILE) if below else "none",
        },
        size=train.frames,
    )


def _reconstruction_loss(model: nn.Module, batch: Batch) -> LossStats:
    return LossStats(model(batch.inputs), batch.size, {})


class Autoencoder(nn.Module):
    """Trains the top hidden layer of `spec`, a sigmoid MLP. The decoder is its transpose."""

    def __init__(self, spec: NetworkSpec, corruption: float) -> None:
        super().__init__()
        self.corruption = corruption
        self.stack = NetworkModel(spec)
        del self.stack.network.output
        # A plain list, so that no layer is registered, and stored, a second time.
        self._layers = [module for module in self.stack.modules() if isinstance(module, nn.Linear)]
        *lower, top = self._layers
        for layer in lower:
            layer.requires_grad_(False)
        nn.init.xavier_uniform_(top.weight, gain=4 if lower else 1)
        nn.init.zeros_(top.bias)
        self.decoder_bias = nn.Parameter(torch.zeros(top.in_features))

    def forward(self, inputs: Tensor) -> Tensor:
        """The reconstruction loss, summed over [frames, inputs]."""
        *lower, top = self._layers
        clean = (inputs + self.stack.shift) * self.stack.scale
        for layer in lower:
            clean = layer(clean).sigmoid()
        kept = torch.rand(clean.shape, device=clean.device) >= self.corruption
        code = top(clean * kept).sigmoid()
        decoded = F.linear(code, top.weight.T, self.decoder_bias).to(inputs.dtype)
        # Features are real numbers, and the outputs of a sigmoid layer are like probabilities.
        loss = F.binary_cross_entropy_with_logits if lower else F.mse_loss
        return loss(decoded, clean.to(inputs.dtype), reduction="sum")

    def save(self, directory: Path) -> None:
        """Save the stack as a network with no output layer, for train-dnn to start from."""
        description = {**self.stack.spec.to_json(), "pretrained": True}
        write_weights(directory, self.stack, KIND, VERSION, description)


def is_pretrained(directory: Path) -> bool:
    try:
        return bool(read_description(directory).get("pretrained"))
    except UserError:
        return False
