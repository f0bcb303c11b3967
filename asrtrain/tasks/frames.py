"""The frame-level task: features and alignments in, cross-entropy, a hybrid acoustic model out."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from asrtrain.base.errors import UserError
from asrtrain.base.outputs import differences
from asrtrain.features.feature_set import FeatureSet
from asrtrain.loading.chunks import ChunkLoader
from asrtrain.loading.examples import Examples
from asrtrain.loading.labels import Labels
from asrtrain.loading.options import ChunkOptions
from asrtrain.loading.plans import Batching
from asrtrain.loading.room_sounds import add_rooms
from asrtrain.loading.splits import TrainAndCv, open_sets
from asrtrain.model.model import Model
from asrtrain.nnet.device_chunks import DeviceChunk
from asrtrain.nnet.log_softmax import log_softmax_at
from asrtrain.nnet.model import NetworkModel, NetworkSpec, write_kaldi_files
from asrtrain.nnet.options import LSTMS, TDNNS
from asrtrain.tasks.options import FrameOptions, WeightOptions
from asrtrain.tasks.speech import (
    ChunkBatches,
    init_network,
    log_network,
    network_fingerprints,
    network_for,
)
from asrtrain.training.passes import evaluate
from asrtrain.training.task import Batch, LossStats, Task

log = logging.getLogger(__name__)


class FrameTargets(NamedTuple):
    """A minibatch's pdf ids and weights, [windows, frames, pdfs a frame]. Padding has no weight."""

    pdfs: Tensor
    weights: Tensor
    lengths: Tensor


class FrameBatches(ChunkBatches):
    def _cut(self, on_device: DeviceChunk) -> Iterator[Batch]:
        all_pdfs, all_weights = on_device.targets
        all_pdfs = all_pdfs.long()
        # For windows of one frame, these are all the targets, and already in their order.
        first_pdfs, first_weights = all_pdfs[on_device.starts], all_weights[on_device.starts]
        for minibatch in on_device.chunk.minibatches:
            inputs, rows, lengths = on_device.cut(minibatch)
            if minibatch.padded_length == 1:
                pdfs, weights = first_pdfs[minibatch.windows], first_weights[minibatch.windows]
            else:
                steps = torch.arange(minibatch.padded_length, device=rows.device)
                pdfs = all_pdfs[rows]
                weights = all_weights[rows] * (steps < lengths[:, None])[..., None]
            yield Batch(inputs, FrameTargets(pdfs, weights, lengths), minibatch.frames)


@dataclass(frozen=True)
class CrossEntropy:
    """Frame cross-entropy, as nnet1's `Xent` reports it: less the entropy of `soft` targets."""

    subsampling: int
    soft: bool
    label_smoothing: float = 0.0

    def __call__(self, model: nn.Module, batch: Batch) -> LossStats:
        pdfs, weights, lengths = batch.targets
        # Training saves the cost of masking: its padding is the utterance's own frames.
        logits = model(batch.inputs, None if model.training else lengths)
        step_weights = self._by_step(weights)
        loss = -(log_softmax_at(logits, self._by_step(pdfs)) * step_weights).sum()
        if model.training and self.label_smoothing:
            uniform = -(logits.log_softmax(2, loss.dtype).mean(2) * step_weights.sum(2)).sum()
            loss = torch.lerp(loss, uniform, self.label_smoothing)

        frame_weights = weights
        if self.soft:
            frame_weights = weights.sum(2, keepdim=True)
            loss = loss + torch.xlogy(weights, weights / frame_weights.clamp(min=1e-30)).sum()
            pdfs = pdfs.gather(2, weights.argmax(2, keepdim=True))
        wrong = logits.detach().max(2, keepdim=True).indices != self._by_step(pdfs)
        return LossStats(
            loss, weights.sum(), {"error": (wrong * self._by_step(frame_weights)).sum()}
        )

    def _by_step(self, targets: Tensor) -> Tensor:
        """Side by side, the targets of the frames that share one output of the network."""
        if self.subsampling == 1:
            return targets
        padded = F.pad(targets, (0, 0, 0, -targets.shape[1] % self.subsampling))
        return padded.unflatten(1, (-1, self.subsampling)).flatten(2)


def frame_task(
    train_dirs: Sequence[Path], cv_dir: Path | None, ali: str, options: FrameOptions
) -> Task:
    if options.window == 1 and options.network.network in TDNNS + LSTMS:
        raise UserError(
            f"--network={options.network.network} learns from neighbouring frames, which "
            "--window=1 hides. Leave out --window, or add --network=mlp."
        )
    sets = open_sets(train_dirs, cv_dir)
    labels = Labels(ali, options.weights.frame_weights, options.num_pdfs)
    labels.resample_to(sets[0])
    train, cv = split = TrainAndCv.of(sets, options.pipeline, options.streams, labels)

    network = network_for(train.pipeline, options.network)
    spec = NetworkSpec(
        network, train.pipeline, labels.num_pdfs, frames_per_label=1 / labels.per_frame
    )
    model = _new_model(spec, train, options)
    init = Model.load(options.init) if options.init else None
    if init is not None:
        init_network(model, init, _same_pdfs(init, labels))
    sounds = add_rooms(train, options.rooms) if options.augmentation.augment else {}
    loader = ChunkLoader(
        train, options.batching, options.chunks, options.training.seed, options.augmentation
    )
    return Task(
        model,
        CrossEntropy(network.frames_per_step, labels.width > 1, options.label_smoothing),
        FrameBatches(loader, spec),
        _validation_batches(cv, spec, options.chunks) if cv else None,
        partial(_export, model, labels, split),
        inputs={
            **split.fingerprints,
            "the labels": labels.fingerprint,
            **sounds,
            **network_fingerprints(model, init),
        },
        size=train.frames,
    )


def evaluate_frames(
    model: Model, data_dir: Path, labels_from: str, weights: WeightOptions, device: torch.device
) -> tuple[float, float, int]:
    """A stored network's loss and accuracy, and the number of frames."""
    network, data = NetworkModel.load(model.path).to(device), FeatureSet(data_dir)
    model.check_features(data.type, data)
    labels = Labels(labels_from, weights.frame_weights, network.spec.outputs)
    labels.resample_to(data)
    if not _same_pdfs(model, labels):
        log.warning("The tree of %s differs from that of %s.", labels.source, model.path)
    examples = Examples(data, model.pipeline, model.streams(data_dir), labels)
    objective = CrossEntropy(model.spec.subsampling, labels.width > 1)
    batches = _validation_batches(examples, network.spec, ChunkOptions())
    means = evaluate(network, objective, batches, device)
    return means["loss"], 1 - means["error"], examples.frames


def _same_pdfs(model: Model, labels: Labels) -> bool:
    """What only one side records is taken on trust: a bare table of labels has no tree."""
    ali = labels.alignment_dir
    theirs = Model.load(ali.path).units_identity if ali else {"kind": "HMM"}
    return not differences(model.units_identity, theirs)


def _validation_batches(
    examples: Examples, spec: NetworkSpec, chunks: ChunkOptions
) -> FrameBatches:
    """Whole utterances, as decoding sees them, unless they are very long."""
    batching = Batching(window=1 if spec.network.network == "mlp" else 6000, frames=2048)
    return FrameBatches(ChunkLoader(examples, batching, chunks), spec)


def _new_model(spec: NetworkSpec, train: Examples, options: FrameOptions) -> NetworkModel:
    model = NetworkModel(spec)
    model.standardise(*train.mean_and_deviation())
    counts = train.pdf_counts()
    model.counts.copy_(torch.from_numpy(counts))
    if options.prior_bias and (layer := model.output_layer()) and layer.bias is not None:
        log_counts = np.log(counts + 0.5)
        layer.bias.data.copy_(torch.from_numpy(log_counts - log_counts.mean()))
    log_network(spec, "pdfs", train)
    return model


def _export(model: NetworkModel, labels: Labels, split: TrainAndCv, exp: Path) -> None:
    split.write_skipped(exp)
    write_kaldi_files(exp, model, labels.alignment_dir.path if labels.alignment_dir else None)
    model.save(exp)
