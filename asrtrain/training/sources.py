"""Arrays, datasets and data loaders as batch sources."""

import hashlib
import math
from collections.abc import Generator
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import Dataset, IterableDataset, default_collate

from asrtrain.base.errors import UserError
from asrtrain.base.seeds import seeded
from asrtrain.training.task import Batch


class UserData:
    """A pair of arrays, a dataset of pairs, or anything with a length that yields batches.

    What a dataset or loader draws from torch's generator is fixed by the seed and the position.
    """

    def __init__(self, data: Any, batch_size: int, seed: int, dtype: torch.dtype) -> None:
        self._batch_size, self._seed, self._dtype = batch_size, seed, dtype
        if not hasattr(data, "__len__"):
            raise UserError("The data needs a length. Give arrays, a dataset or a data loader.")
        self._arrays = isinstance(data, tuple)
        if self._arrays:
            data = tuple(torch.as_tensor(part) for part in data)
            if len(data) != 2 or len(data[0]) != len(data[1]):
                raise UserError("The data must be (inputs, targets), with a row each per sample.")
        self._data = data
        self._size = len(data[0] if self._arrays else data)
        indexed = isinstance(data, Dataset) and not isinstance(data, IterableDataset)
        self._batched = not (self._arrays or indexed)

    @property
    def fingerprint(self) -> str:
        """Of arrays, the content. Of anything else, only the length."""
        digest = hashlib.sha256(str(self._size).encode())
        for part in self._data if self._arrays else ():
            digest.update(part.detach().cpu().contiguous().flatten().view(torch.uint8).numpy())
        return digest.hexdigest()[:16]

    def num_batches(self, epoch: int) -> int:
        return self._size if self._batched else math.ceil(self._size / self._batch_size)

    def batches(self, epoch: int, start: int, device: torch.device) -> Generator[Batch]:
        # A loader cannot seek, so it is run through the batches that are already done.
        first = 0 if self._batched else start
        pairs = self._pairs(epoch, first)
        for number in range(first, self.num_batches(epoch)):
            with torch.random.fork_rng([]):
                rng = seeded(self._seed, "data", epoch, number)
                torch.default_generator.manual_seed(int(rng.integers(1 << 63)))
                pair = next(pairs, None)
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise UserError(f"Batch {number} of the data is not a pair (inputs, targets).")
            if number >= start:
                inputs, targets = (self._tensor(part, device) for part in pair)
                yield Batch(inputs, targets, len(inputs))

    def _pairs(self, epoch: int, start: int) -> Generator[Any]:
        if self._batched:
            yield from self._data
            return
        order = torch.from_numpy(seeded(self._seed, "order", epoch).permutation(self._size))
        for rows in order.split(self._batch_size)[start:]:
            if self._arrays:
                yield [part[rows] for part in self._data]
            else:
                yield default_collate([self._data[row] for row in rows.tolist()])

    def _tensor(self, values: Any, device: torch.device) -> Tensor:
        tensor = torch.as_tensor(values)
        return tensor.to(device, self._dtype if tensor.is_floating_point() else tensor.dtype)
