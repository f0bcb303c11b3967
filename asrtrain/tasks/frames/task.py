"""The frame-level task: features and alignments in, a hybrid acoustic model out."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch

from asrtrain.base.errors import UserError
from asrtrain.base.outputs import fingerprint
from asrtrain.base.wording import counted
from asrtrain.features.streams import parse_stream_flags
from asrtrain.loading.chunks import ChunkLoader
from asrtrain.loading.examples import Examples, open_shards
from asrtrain.loading.labels import Labels
from asrtrain.loading.options import ChunkOptions, StreamOptions
from asrtrain.loading.plans import Batching
from asrtrain.loading.splits import SpeechData, Split
from asrtrain.nnet.kaldi_files import write_kaldi_files
from asrtrain.nnet.model import NetworkModel, NetworkSpec
from asrtrain.nnet.options import LSTMS, TDNNS
from asrtrain.nnet.scorer import NetworkScorer
from asrtrain.tasks.frames.loss import CrossEntropy, FrameBatches
from asrtrain.tasks.frames.options import FrameOptions, WeightOptions
from asrtrain.tasks.speech import network_fingerprints, suited_to
from asrtrain.training.passes import evaluate
from asrtrain.training.task import Task

log = logging.getLogger(__name__)


def frame_task(
    train_dirs: Sequence[Path], cv_dir: Path | None, ali: str, options: FrameOptions
) -> Task:
    if options.window == 1 and options.network.network in TDNNS + LSTMS:
        raise UserError(
            f"--network={options.network.network} learns from neighbouring frames, which "
            "--window=1 hides. Leave out --window, or add --network=mlp."
        )
    data = SpeechData(train_dirs, cv_dir, options.front_end, options.streams)
    labels = Labels(ali, options.weights.frame_weights, options.num_pdfs)
    train, cv = split = data.split(labels)

    network = suited_to(data.front_end, options.network)
    spec = NetworkSpec(
        network, data.front_end, train.feature_dim, labels.num_pdfs, data.streams.dims
    )
    model = _new_model(spec, train, options)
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
            **network_fingerprints(model, options.init),
        },
        size=train.frames,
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
    if labels.alignment_dir is not None:
        _compare_trees(exp / "tree", labels.alignment_dir.path / "tree")
    examples = Examples(shards, spec.front_end, scorer.streams(data), labels)
    objective = CrossEntropy(spec.network.frames_per_step, labels.width > 1)
    batches = _validation_batches(examples, spec, ChunkOptions())
    means = evaluate(scorer.model, objective, batches, device)
    return means["loss"], 1 - means["error"], examples.frames


def _compare_trees(own: Path, other: Path) -> None:
    if own.exists() and other.exists() and fingerprint(own) != fingerprint(other):
        log.warning("%s differs from %s, so the pdfs may not be the same ones.", other, own)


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
    if options.init is not None:
        model.start_from(options.init)
    log.info(
        "The network is %s with %d pdfs. Training has %s and %s frames.",
        spec.network.network,
        spec.outputs,
        counted(len(train.keys), "utterance"),
        f"{train.frames:,}",
    )
    return model


def _export(model: NetworkModel, labels: Labels, split: Split, exp: Path) -> None:
    split.write_skipped(exp)
    write_kaldi_files(exp, model, labels.alignment_dir.path if labels.alignment_dir else None)
    model.save(exp)
