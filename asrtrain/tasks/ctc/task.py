"""The CTC task: features and transcripts in, a network over letters or phones out."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from asrtrain.loading.chunks import ChunkLoader
from asrtrain.loading.examples import Examples
from asrtrain.loading.plans import Batching
from asrtrain.loading.splits import TrainAndCv, open_sets
from asrtrain.model.ctc.tokens import BLANK_ID, SPACE, Tokens, collapse
from asrtrain.model.model import Model
from asrtrain.nnet.device_chunks import DeviceChunk
from asrtrain.nnet.model import NetworkModel, NetworkSpec
from asrtrain.scoring.errors import count_errors, interval
from asrtrain.tasks.ctc.targets import TokenTargets, Variants, choose_variants
from asrtrain.tasks.options import CtcOptions
from asrtrain.tasks.speech import (
    ChunkBatches,
    check_inputs,
    init_network,
    log_network,
    network_fingerprints,
    network_for,
)
from asrtrain.training.task import Batch, LossStats, Metrics, Task

_EDITS = ("insertions", "deletions", "substitutions")


# The search divides by the priors to this power, which offsets the blank's lead over weak tokens.
_PRIOR_SCALE = 0.5
_LEAST_PRIOR = 0.001


class CtcTargets(NamedTuple):
    """Each utterance's words, and its frames without the padding."""

    words: Sequence[Sequence[Variants]]
    lengths: Tensor


class CtcBatches(ChunkBatches):
    def __init__(self, loader: ChunkLoader, spec: NetworkSpec, transcripts: TokenTargets) -> None:
        super().__init__(loader, spec)
        self._transcripts = transcripts

    def _cut(self, on_device: DeviceChunk) -> Iterator[Batch]:
        chunk, keys = on_device.chunk, self._loader.examples.keys
        for minibatch in chunk.minibatches:
            inputs, _, lengths = on_device.cut(minibatch)
            numbers = chunk.numbers[chunk.windows.utterances[minibatch.windows]]
            words = [self._transcripts.variants(keys[number]) for number in numbers]
            yield Batch(inputs, CtcTargets(words, lengths), minibatch.frames)


@dataclass(frozen=True)
class CtcLoss:
    """The CTC loss per output frame. Its items are each utterance's `ErrorCounts`, as tuples."""

    tokens: Tokens

    def __call__(self, model: nn.Module, batch: Batch) -> LossStats:
        words, lengths = batch.targets
        logits = model(batch.inputs, lengths)
        log_posteriors = logits.log_softmax(2, torch.promote_types(logits.dtype, torch.float32))
        # The greedy search needs them on the CPU, and only there is this loss reproducible.
        log_posteriors = log_posteriors.cpu()
        steps = [-(-frames // self.tokens.frames_per_step) for frames in lengths.tolist()]
        scores = [rows[:n] for rows, n in zip(log_posteriors.detach().numpy(), steps, strict=True)]
        references = list(map(choose_variants, scores, words))
        loss = F.ctc_loss(
            log_posteriors.transpose(0, 1),
            torch.tensor([token for ids in references for token in ids], dtype=torch.int64),
            steps,  # type: ignore[arg-type]
            list(map(len, references)),  # type: ignore[arg-type]
            blank=BLANK_ID,
            reduction="sum",
        )
        errors = list(map(self._greedy_errors, scores, references))
        return LossStats(loss.to(logits.device), sum(steps), {}, errors)

    def _greedy_errors(self, scores: np.ndarray, reference: list[int]) -> tuple[int, ...]:
        hypothesis = collapse(scores.argmax(axis=1))
        return astuple(count_errors(self._symbols(reference), self._symbols(hypothesis)))

    def _symbols(self, ids: list[int]) -> list[str]:
        return [symbol for word in self.tokens.words_in(ids) for symbol in (SPACE, *word)][1:]


def error_rates(metrics: Metrics, items: Sequence[Sequence[int]]) -> Metrics:
    """Errors for each symbol of the references, and the 95% interval of their sum."""
    counts = np.array(items)
    symbols, edits = counts[:, 0], counts[:, 1:]
    total = max(symbols.sum(), 1)
    low, high = interval(edits.sum(axis=1).tolist(), symbols.tolist())
    rates = dict(zip(_EDITS, edits.sum(axis=0) / total, strict=True))
    return {"error": edits.sum() / total, "error_low": low, "error_high": high, **rates}


def describe_errors(metrics: Metrics) -> str:
    loss = f"loss {metrics['loss']:.4f}"
    if "error" not in metrics:
        return loss
    edits = ", ".join(f"{name[:3]} {metrics[name]:.2%}" for name in _EDITS)
    bounds = f"{metrics['error_low']:.2%}, {metrics['error_high']:.2%}"
    return f"{loss}, CER {metrics['error']:.2%} [{bounds}] ({edits})"


def ctc_task(train_dirs: Sequence[Path], cv_dir: Path | None, options: CtcOptions) -> Task:
    sets, init = open_sets(train_dirs, cv_dir), Model.load(options.init) if options.init else None
    text = TokenTargets(sets, options.lang, options.tokens, options.network.frames_per_step)
    faults = partial(text.fault, stretch=options.augmentation.stretch_in_use), text.fault
    train, cv = split = TrainAndCv.of(sets, options.pipeline, options.streams, None, faults)
    text.report_untrained(train.keys)

    network = network_for(train.pipeline, options.network)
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
        check_inputs(spec.pipeline, init)
        init_network(model, init, init.units_identity.get("tokens") == tokens.identity)
    log_network(spec, f"outputs for {tokens.units}", train)
    return model


def _export(model: NetworkModel, tokens: Tokens, split: TrainAndCv, exp: Path) -> None:
    split.write_skipped(exp)
    tokens.save(exp)
    model.save(exp)
