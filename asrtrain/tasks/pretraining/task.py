"""The autoencoder task: features in, the hidden layers of an MLP out, one run for each layer."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from torch import nn

from asrtrain.base.errors import UserError
from asrtrain.base.files import copy_file, locked
from asrtrain.base.options import to_record
from asrtrain.base.outputs import MODEL_FILE, STATUS_FILE, fingerprint, move_aside
from asrtrain.loading.chunks import Chunk, ChunkLoader
from asrtrain.loading.plans import Batching
from asrtrain.loading.splits import TrainAndCv, open_sets
from asrtrain.nnet.autoencoder import Autoencoder, is_pretrained
from asrtrain.nnet.device_chunks import DeviceChunk
from asrtrain.nnet.model import NetworkSpec
from asrtrain.tasks.pretraining.options import PretrainOptions
from asrtrain.tasks.speech import ChunkBatches
from asrtrain.training import run
from asrtrain.training.status import TrainingResult
from asrtrain.training.task import Batch, LossStats, Task

log = logging.getLogger(__name__)

_VALIDATION = Batching(window=1, frames=2048)


class UnlabelledBatches(ChunkBatches):
    """Spliced frames, as [frames, inputs]."""

    def _cut(self, chunk: Chunk, on_device: DeviceChunk) -> Iterator[Batch]:
        for minibatch in chunk.minibatches:
            yield Batch(on_device.cut(minibatch).inputs[:, 0], None, minibatch.frames)


def pretrain_layers(
    train_dirs: Sequence[Path], cv_dir: Path | None, exp: Path, options: PretrainOptions
) -> list[TrainingResult]:
    """Each layer is a run in EXP/layerN, which holds the stack up to it. EXP gets the last."""
    split = TrainAndCv.of(open_sets(train_dirs, cv_dir), options.pipeline, options.streams)
    _spare_other_model(exp, options)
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


def _spare_other_model(exp: Path, options: PretrainOptions) -> None:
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
