"""The frame-level task: features and alignments in, a hybrid acoustic model out."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn

from asrtrain.base.errors import first_few
from asrtrain.base.files import write_lines
from asrtrain.base.outputs import fingerprint
from asrtrain.loading.chunks import ChunkLoader
from asrtrain.loading.examples import Examples, open_shards
from asrtrain.loading.front_end import with_feature_kind
from asrtrain.loading.labels import Labels
from asrtrain.loading.options import ChunkOptions, FrontEndOptions, StreamOptions
from asrtrain.loading.plans import Batching
from asrtrain.loading.streams import Streams, parse_stream_flags
from asrtrain.nnet.kaldi_files import write_kaldi_files
from asrtrain.nnet.model import ModelSpec, NetworkModel
from asrtrain.nnet.options import NetworkOptions
from asrtrain.nnet.scoring import NetworkScorer
from asrtrain.nnet.weight_files import MODEL_FILE
from asrtrain.tasks.frame_loss import CrossEntropy, FrameBatches
from asrtrain.tasks.frame_options import FrameOptions, WeightOptions
from asrtrain.training.passes import evaluate
from asrtrain.training.task import Task

log = logging.getLogger(__name__)


def frame_task(
    train_dirs: Sequence[Path], cv_dir: Path | None, ali: str, options: FrameOptions
) -> Task:
    shards = open_shards([*train_dirs, *([cv_dir] if cv_dir else [])])
    front_end = with_feature_kind(options.front_end, shards[0])
    streams = Streams(parse_stream_flags(options.streams.stream))
    labels = Labels(ali, options.weights.frame_weights, options.num_pdfs)
    train = Examples(shards[: len(train_dirs)], front_end, streams, labels)
    cv = Examples(shards[-1:], front_end, streams, labels) if cv_dir else None
    if cv and (seen := sorted(set(cv.keys) & set(train.keys))):
        log.warning("%s is not held out: training also has %s.", cv.name, first_few(seen))

    network = suited_to(front_end, options.network)
    spec = ModelSpec(network, front_end, train.feature_dim, labels.num_pdfs, streams.dims)
    model = _new_model(spec, train, options)
    loader = ChunkLoader(
        train, options.batching, options.chunks, options.training.seed, options.augmentation
    )
    return Task(
        model,
        CrossEntropy(network.frames_per_step, labels.width > 1, options.label_smoothing),
        FrameBatches(loader, spec),
        validation_batches(cv, spec, options.chunks) if cv else None,
        partial(_export, model, labels, train.skipped | (cv.skipped if cv else {})),
        inputs={
            "the training data": train.fingerprint,
            "the held-out data": cv.fingerprint if cv else "none",
            "the labels": labels.fingerprint,
            "the streams": streams.fingerprint,
            "the initial network": fingerprint(options.init / MODEL_FILE if options.init else ""),
        },
        size=int(train.lengths.sum()),
    )


def evaluate_frames(
    exp: Path,
    data: Path,
    ali: str,
    weights: WeightOptions,
    streams: StreamOptions,
    device: torch.device,
) -> tuple[float, float, int]:
    """A stored model's loss and accuracy, and the number of frames."""
    scorer = NetworkScorer(exp, device, parse_stream_flags(streams.stream))
    spec, shards = scorer.spec, open_shards([data])
    scorer.check_dim(shards[0].dim, str(data))
    labels = Labels(ali, weights.frame_weights, spec.outputs)
    examples = Examples(shards, spec.front_end, scorer.streams(data), labels)
    objective = CrossEntropy(spec.network.frames_per_step, labels.width > 1)
    batches = validation_batches(examples, spec, ChunkOptions())
    means = evaluate(scorer.model, objective, batches, device)
    return means["loss"], 1 - means["error"], int(examples.lengths.sum())


def validation_batches(examples: Examples, spec: ModelSpec, chunks: ChunkOptions) -> FrameBatches:
    """Whole utterances, as decoding sees them, unless they are very long."""
    batching = Batching(window=1 if spec.network.network == "mlp" else 6000, frames=2048)
    return FrameBatches(ChunkLoader(examples, batching, chunks), spec)


def suited_to(front_end: FrontEndOptions, network: NetworkOptions) -> NetworkOptions:
    if network.network == "cnn-tdnn" and front_end.feature_kind != "fbank":
        log.info("Only filterbanks can be convolved along frequency, so the network is a tdnn.")
        return replace(network, network="tdnn")
    return network


def _new_model(spec: ModelSpec, train: Examples, options: FrameOptions) -> NetworkModel:
    model = NetworkModel(spec)
    model.standardise(*train.mean_and_deviation())
    counts = train.pdf_counts()
    model.counts.copy_(torch.from_numpy(counts))
    layers = [each for each in model.modules() if isinstance(each, nn.Linear)]
    bias = layers[-1].bias if layers else None
    if options.prior_bias and bias is not None and len(bias) == spec.outputs:
        log_counts = np.log(counts + 0.5)
        bias.data.copy_(torch.from_numpy(log_counts - log_counts.mean()))
    if options.init is not None:
        model.start_from(options.init)
    log.info(
        "The network is %s with %d pdfs. Training has %d utterances and %s frames.",
        spec.network.network,
        spec.outputs,
        len(train.keys),
        f"{train.lengths.sum():,}",
    )
    return model


def _export(model: NetworkModel, labels: Labels, skipped: dict[str, str], exp: Path) -> None:
    write_lines(exp / "skipped.txt", (f"{key} {reason}" for key, reason in skipped.items()))
    write_kaldi_files(exp, model, labels.alignment_dir.path if labels.alignment_dir else None)
    model.save(exp)
