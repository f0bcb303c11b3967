"""The autoencoder task: features in, the hidden layers of an MLP out, one run for each layer."""

import logging
from collections.abc import Generator, Sequence
from pathlib import Path

import torch
from torch import nn

from asrtrain.base.errors import UserError, first_few
from asrtrain.base.files import copy_file, locked
from asrtrain.base.options import to_record
from asrtrain.base.outputs import fingerprint, move_aside
from asrtrain.loading.chunks import ChunkLoader
from asrtrain.loading.examples import Examples, open_shards
from asrtrain.loading.front_end import with_feature_kind
from asrtrain.loading.plans import Batching
from asrtrain.loading.streams import Streams, parse_stream_flags
from asrtrain.nnet.autoencoder import Autoencoder, is_pretrained
from asrtrain.nnet.model import ModelSpec
from asrtrain.nnet.splicing import DeviceChunk
from asrtrain.nnet.weight_files import MODEL_FILE
from asrtrain.tasks.pretrain_options import PretrainOptions
from asrtrain.training import run
from asrtrain.training.status import STATUS_FILE, TrainingResult
from asrtrain.training.task import Batch, Outcome, Task

log = logging.getLogger(__name__)

_VALIDATION = Batching(window=1, frames=2048)


class UnlabelledBatches:
    """Spliced frames, as [frames, inputs]."""

    def __init__(self, loader: ChunkLoader, spec: ModelSpec) -> None:
        self._loader, self._spec = loader, spec

    @property
    def load_seconds(self) -> float:
        return self._loader.load_seconds

    def num_batches(self, epoch: int) -> int:
        return self._loader.num_minibatches(epoch)

    def batches(self, epoch: int, start: int, device: torch.device) -> Generator[Batch]:
        splicer = self._spec.splicer(device)
        with self._loader.chunks(epoch, start) as chunks:
            for chunk in chunks:
                on_device = DeviceChunk(chunk, splicer, device)
                for minibatch in chunk.minibatches:
                    yield Batch(on_device.cut(minibatch).inputs[:, 0], None, minibatch.frames)


def pretrain_layers(
    train_dirs: Sequence[Path], cv_dir: Path | None, exp: Path, options: PretrainOptions
) -> list[TrainingResult]:
    """Each layer is a run in EXP/layerN, which holds the stack up to it. EXP gets the last."""
    train, cv = _open_examples(train_dirs, cv_dir, options)
    _spare_other_model(exp, options)
    results, below = [], None
    with locked(exp):
        for layer in range(1, options.layers + 1):
            log.info("Layer %d of %d.", layer, options.layers)
            training, folder = options.training_of(layer), exp / f"layer{layer}"
            run.prepare(training)
            task = _layer_task(train, cv, layer, below, options)
            results.append(run.train(task, training, folder, to_record(options, result_only=True)))
            below = folder
        copy_file(folder / MODEL_FILE, exp / MODEL_FILE)
    return results


def _open_examples(
    train_dirs: Sequence[Path], cv_dir: Path | None, options: PretrainOptions
) -> tuple[Examples, Examples | None]:
    shards = open_shards([*train_dirs, *([cv_dir] if cv_dir else [])])
    front_end = with_feature_kind(options.front_end, shards[0])
    streams = Streams(parse_stream_flags(options.streams.stream))
    train = Examples(shards[: len(train_dirs)], front_end, streams, labels=None)
    cv = Examples(shards[-1:], front_end, streams, labels=None) if cv_dir else None
    if cv and (seen := sorted(set(cv.keys) & set(train.keys))):
        log.warning("%s is not held out: training also has %s.", cv.name, first_few(seen))
    return train, cv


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
    train: Examples, cv: Examples | None, layer: int, below: Path | None, options: PretrainOptions
) -> Task:
    streams = train.streams
    # The one output is never built on: the autoencoder removes its layer.
    spec = ModelSpec(options.network(layer), train.options, train.feature_dim, 1, streams.dims)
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
            "the training data": train.fingerprint,
            "the held-out data": cv.fingerprint if cv else "none",
            "the streams": streams.fingerprint,
            "the layer below": fingerprint(below / MODEL_FILE) if below else "none",
        },
        size=int(train.lengths.sum()),
    )


def _reconstruction_loss(model: nn.Module, batch: Batch) -> Outcome:
    return Outcome(model(batch.inputs), batch.size, {})
