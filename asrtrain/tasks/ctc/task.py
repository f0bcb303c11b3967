"""The CTC task: features and transcripts in, a network over letters or phones out."""

import logging
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import torch

from asrtrain.base.errors import UserError
from asrtrain.features.pipeline import InputPipeline
from asrtrain.loading.chunks import ChunkLoader
from asrtrain.loading.examples import Examples
from asrtrain.loading.plans import Batching
from asrtrain.loading.splits import TrainAndCv, open_sets
from asrtrain.model.ctc.tokens import Tokens
from asrtrain.model.model import Model
from asrtrain.nnet.model import NetworkModel, NetworkSpec
from asrtrain.tasks.ctc.loss import CtcBatches, CtcLoss, describe_errors, error_rates
from asrtrain.tasks.ctc.options import CtcOptions
from asrtrain.tasks.ctc.targets import TokenTargets
from asrtrain.tasks.speech import log_network, network_fingerprints, start_from, suited_to
from asrtrain.training.task import Task

log = logging.getLogger(__name__)

# The search divides by the priors to this power, which offsets the blank's lead over weak tokens.
_PRIOR_SCALE = 0.5
_LEAST_PRIOR = 0.001


def ctc_task(train_dirs: Sequence[Path], cv_dir: Path | None, options: CtcOptions) -> Task:
    sets, init = open_sets(train_dirs, cv_dir), Model.load(options.init) if options.init else None
    text = TokenTargets(sets, options.lang, options.tokens, options.network.frames_per_step)
    stretch = options.augmentation.time_stretch if options.augmentation.augment else 0.0
    faults = partial(text.fault, stretch=stretch), text.fault
    train, cv = split = TrainAndCv.of(sets, options.pipeline, options.streams, None, faults)
    text.report_untrained(train.keys)

    network = suited_to(train.pipeline, options.network)
    spec = NetworkSpec(network, train.pipeline, len(text.tokens.table))
    model = _new_model(spec, text, train, init)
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
            "the tokens": text.tokens.identity,
            "the transcripts or their pronunciations": text.fingerprint,
            **network_fingerprints(model, init),
        },
        summarise=error_rates,
        describe=describe_errors,
        size=train.frames,
    )


def _new_model(
    spec: NetworkSpec, text: TokenTargets, train: Examples, init: Model | None
) -> NetworkModel:
    model, tokens = NetworkModel(spec), text.tokens
    priors = torch.from_numpy(text.shares(train.keys, train.frames) + _LEAST_PRIOR)
    model.counts.copy_(priors**_PRIOR_SCALE)
    if (layer := model.output_layer()) is not None and layer.bias is not None:
        layer.bias.data.copy_(priors.log())
    if init is None:
        model.standardise(*train.mean_and_deviation())
    else:
        _check_inputs(spec.pipeline, init)
        start_from(model, init, init.units_identity.get("tokens") == tokens.identity)
    log_network(spec, f"outputs for {tokens.units}", train)
    return model


def _check_inputs(pipeline: InputPipeline, init: Model) -> None:
    if pipeline.features.dim != init.pipeline.features.dim:
        raise UserError(
            f"The features have {pipeline.features.dim} dimensions, but the network in {init.path} "
            f"takes {init.pipeline.features.dim}. Make them as for that one, or leave out --init."
        )
    if list(pipeline.streams.items()) != list(init.pipeline.streams.items()):
        raise UserError(
            f"The network in {init.path} takes the streams and dimensions {init.pipeline.streams}, "
            f"not {pipeline.streams}. Give each --stream that it had, or leave out --init."
        )


def _export(model: NetworkModel, tokens: Tokens, split: TrainAndCv, exp: Path) -> None:
    split.write_skipped(exp)
    tokens.save(exp)
    model.save(exp)
