"""Minibatches of sentences, for any model that predicts the next token."""

import copy
import hashlib
import tempfile
from array import array
from collections.abc import Generator, Iterable, Sequence
from typing import Self

import numpy as np
import torch

from asrtrain.base.seeds import seeded
from asrtrain.loading.plans import Batching, count_minibatches, plan_minibatches
from asrtrain.model.recurrent_lm import BOUNDARY_ID
from asrtrain.training.task import Batch

# A longer line is trained on in pieces, so that no minibatch outgrows the memory.
LONGEST_PIECE = 192


class TokenText:
    """Sentences end to end, between boundary tokens. A sentence's length counts its end."""

    def __init__(self, sentences: Iterable[Sequence[int]], vocabulary: Iterable[str] = ()) -> None:
        lengths = array("q")
        digest = hashlib.sha256("\n".join(vocabulary).encode(errors="surrogateescape"))
        with tempfile.TemporaryFile() as file:
            file.write(array("i", [BOUNDARY_ID]))
            for sentence in sentences:
                ids = array("i", [*sentence, BOUNDARY_ID])
                file.write(ids)
                digest.update(ids)
                lengths.append(len(ids))
            file.flush()
            self.tokens = np.memmap(file, np.intc, "r")
        self.lengths = np.array(lengths)
        self.fingerprint = digest.hexdigest()[:16]


class TokenBatches:
    """A text's minibatches. Targets are the unpadded positions, and the next token at each."""

    def __init__(
        self,
        text: TokenText,
        minibatch_size: int,
        seed: int | None = None,
        longest: int = LONGEST_PIECE,
    ) -> None:
        self._text, self._seed = text, seed
        self._batching = Batching(min(longest, LONGEST_PIECE), minibatch_size)
        self._own = slice(None)

    def share(self, rank: int, ranks: int) -> Self:
        share = copy.copy(self)
        share._own = slice(rank, None, ranks)
        return share

    def num_batches(self, epoch: int) -> int:
        return len(range(count_minibatches(self._text.lengths, self._batching))[self._own])

    def batches(self, epoch: int, start: int, device: torch.device) -> Generator[Batch]:
        rng = None if self._seed is None else seeded(self._seed, "sentences", epoch)
        pieces, minibatches = plan_minibatches(self._text.lengths, self._batching, rng)
        for minibatch in minibatches[self._own][start:]:
            starts = pieces.starts[minibatch.windows, None]
            lengths = pieces.lengths[minibatch.windows, None]
            steps = np.arange(lengths.max())
            rows = starts + np.minimum(steps, lengths - 1)
            positions = np.flatnonzero(steps < lengths)
            inputs, following = self._text.tokens[rows], self._text.tokens[rows.flat[positions] + 1]
            tokens, *targets = (
                torch.from_numpy(part).to(device, torch.int64)
                for part in (inputs, positions, following)
            )
            yield Batch(tokens, targets, minibatch.frames)
