"""The CTC task: features and transcripts in, a network over letters or phones out."""

import logging
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import torch

from asrtrain.base.outputs import fingerprint
from asrtrain.base.wording import counted
from asrtrain.loading.chunks import ChunkLoader
from asrtrain.loading.examples import Examples
from asrtrain.loading.plans import Batching
from asrtrain.loading.splits import SpeechData, Split
from asrtrain.model.ctc.tokens import Tokens
from asrtrain.nnet.model import NetworkModel, NetworkSpec
from asrtrain.tasks.ctc.init import start_from
from asrtrain.tasks.ctc.loss import CtcBatches, CtcLoss, describe_errors, error_rates
from asrtrain.tasks.ctc.options import CtcOptions
from asrtrain.tasks.ctc.transcripts import Transcripts
from asrtrain.tasks.speech import network_fingerprints, suited_to
from asrtrain.training.task import Task

log = logging.getLogger(__name__)

# The search divides by the priors to this power, which offsets the blank's lead over weak tokens.
_PRIOR_SCALE = 0.5
_LEAST_PRIOR = 0.001


def ctc_task(train_dirs: Sequence[Path], cv_dir: Path | None, options: CtcOptions) -> Task:
    data = SpeechData(train_dirs, cv_dir, options.front_end, options.streams)
    network = suited_to(data.front_end, options.network)
    text = Transcripts(data.shards, options.lang, options.tokens, network.frames_per_step)
    stretch = options.augmentation.time_stretch if options.augmentation.augment else 0.0
    train, cv = split = data.split(None, partial(text.fault, stretch=stretch), text.fault)
    text.report_untrained(train.keys)

    outputs = len(text.tokens.table)
    spec = NetworkSpec(network, data.front_end, train.feature_dim, outputs, data.streams.dims)
    model = _new_model(spec, text, train, options.init)
    batching = Batching(window=sys.maxsize, frames=options.minibatch_size)
    loader = ChunkLoader(
        train, batching, options.chunks, options.training.seed, options.augmentation
    )
    return Task(
        model,
        CtcLoss(text.tokens),
        CtcBatches(loader, spec, text),
        CtcBatches(ChunkLoader(cv, batching, options.chunks), spec, text) if cv else None,
        partial(_export, model, text.tokens, split),
        inputs={
            **split.fingerprints,
            "the tokens": fingerprint(text.tokens.units, *text.tokens.table),
            "the transcripts or their pronunciations": text.fingerprint,
            **network_fingerprints(model, options.init),
        },
        summarise=error_rates,
        describe=describe_errors,
        size=train.frames,
    )


def _new_model(
    spec: NetworkSpec, text: Transcripts, train: Examples, init: Path | None
) -> NetworkModel:
    model, tokens = NetworkModel(spec), text.tokens
    priors = torch.from_numpy(text.shares(train.keys, train.frames) + _LEAST_PRIOR)
    model.counts.copy_(priors**_PRIOR_SCALE)
    if (layer := model.output_layer()) is not None and layer.bias is not None:
        layer.bias.data.copy_(priors.log())
    if init is None:
        model.standardise(*train.mean_and_deviation())
    else:
        start_from(model, tokens, init)
    log.info(
        "The network is %s with %d outputs for %s. Training has %s and %s frames.",
        spec.network.network,
        spec.outputs,
        tokens.units,
        counted(len(train.keys), "utterance"),
        f"{train.frames:,}",
    )
    return model


def _export(model: NetworkModel, tokens: Tokens, split: Split, exp: Path) -> None:
    split.write_skipped(exp)
    tokens.save(exp)
    model.save(exp)
