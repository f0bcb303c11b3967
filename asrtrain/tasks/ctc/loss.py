"""The CTC loss, the error rate of greedy decoding, and the batches that both take."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from asrtrain.loading.chunks import Chunk, ChunkLoader
from asrtrain.model.ctc.tokens import BLANK_ID, SPACE, Tokens, collapse
from asrtrain.nnet.device_chunks import DeviceChunk
from asrtrain.nnet.model import NetworkSpec
from asrtrain.scoring.bootstrap import interval
from asrtrain.scoring.errors import count_errors
from asrtrain.tasks.ctc.targets import TokenTargets, Variants
from asrtrain.tasks.ctc.variants import choose_variants
from asrtrain.tasks.speech import ChunkBatches
from asrtrain.training.task import Batch, LossStats, Metrics

_EDITS = ("insertions", "deletions", "substitutions")


class CtcTargets(NamedTuple):
    """Each utterance's words, and its frames without the padding."""

    words: Sequence[Sequence[Variants]]
    lengths: Tensor


class CtcBatches(ChunkBatches):
    def __init__(self, loader: ChunkLoader, spec: NetworkSpec, transcripts: TokenTargets) -> None:
        super().__init__(loader, spec)
        self._transcripts = transcripts

    def _cut(self, chunk: Chunk, on_device: DeviceChunk) -> Iterator[Batch]:
        keys = self._loader.examples.keys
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
