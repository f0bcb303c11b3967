"""The CTC task: features and transcripts in, a network over letters or phones out."""

import logging
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import torch

from asrtrain.base.errors import first_few
from asrtrain.base.files import write_lines
from asrtrain.base.outputs import fingerprint
from asrtrain.loading.chunks import ChunkLoader
from asrtrain.loading.examples import Examples, open_shards
from asrtrain.loading.front_end import with_feature_kind
from asrtrain.loading.plans import Batching
from asrtrain.loading.streams import Streams, parse_stream_flags
from asrtrain.nnet.model import ModelSpec, NetworkModel
from asrtrain.nnet.weight_files import MODEL_FILE
from asrtrain.search.ctc_tokens import Tokens
from asrtrain.tasks.ctc_init import output_layer, start_from
from asrtrain.tasks.ctc_loss import CtcBatches, CtcLoss, describe_errors, error_rates
from asrtrain.tasks.ctc_options import CtcOptions
from asrtrain.tasks.ctc_transcripts import Transcripts
from asrtrain.tasks.frames import suited_to
from asrtrain.training.task import Task

log = logging.getLogger(__name__)

# The search divides by the priors to this power, which offsets the blank's lead over weak tokens.
_PRIOR_SCALE = 0.5
_LEAST_PRIOR = 0.001


def ctc_task(train_dirs: Sequence[Path], cv_dir: Path | None, options: CtcOptions) -> Task:
    shards = open_shards([*train_dirs, *([cv_dir] if cv_dir else [])])
    front_end = with_feature_kind(options.front_end, shards[0])
    network = suited_to(front_end, options.network)
    streams = Streams(parse_stream_flags(options.streams.stream))
    text = Transcripts(shards, options.lang, options.tokens, network.frames_per_step)
    stretch = options.augmentation.time_stretch if options.augmentation.augment else 0.0
    train = Examples(
        shards[: len(train_dirs)], front_end, streams, None, partial(text.fault, stretch=stretch)
    )
    cv = Examples(shards[-1:], front_end, streams, None, text.fault) if cv_dir else None
    if cv and (seen := sorted(set(cv.keys) & set(train.keys))):
        log.warning("%s is not held out: training also has %s.", cv.name, first_few(seen))
    text.report_untrained(train.keys)

    spec = ModelSpec(network, front_end, train.feature_dim, len(text.tokens.table), streams.dims)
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
        partial(_export, model, text.tokens, train.skipped | (cv.skipped if cv else {})),
        inputs={
            "the training data": train.fingerprint,
            "the held-out data": cv.fingerprint if cv else "none",
            "the tokens": fingerprint(text.tokens.units, *text.tokens.table),
            "the transcripts or their pronunciations": text.fingerprint,
            "the streams": streams.fingerprint,
            "the initial network": fingerprint(options.init / MODEL_FILE if options.init else ""),
        },
        summarise=error_rates,
        describe=describe_errors,
        size=int(train.lengths.sum()),
    )


def _new_model(
    spec: ModelSpec, text: Transcripts, train: Examples, init: Path | None
) -> NetworkModel:
    model, tokens = NetworkModel(spec), text.tokens
    priors = torch.from_numpy(text.shares(train.keys, int(train.lengths.sum())) + _LEAST_PRIOR)
    model.counts.copy_(priors**_PRIOR_SCALE)
    if (layer := output_layer(model)) is not None and layer.bias is not None:
        layer.bias.data.copy_(priors.log())
    if init is None:
        model.standardise(*train.mean_and_deviation())
    else:
        start_from(model, tokens, init)
    log.info(
        "The network is %s with %d outputs for %s. Training has %d utterances and %s frames.",
        spec.network.network,
        spec.outputs,
        tokens.units,
        len(train.keys),
        f"{train.lengths.sum():,}",
    )
    return model


def _export(model: NetworkModel, tokens: Tokens, skipped: dict[str, str], exp: Path) -> None:
    write_lines(exp / "skipped.txt", (f"{key} {reason}" for key, reason in skipped.items()))
    tokens.save(exp)
    model.save(exp)
