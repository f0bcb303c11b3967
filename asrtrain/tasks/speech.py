"""What the tasks that train on features have in common."""

import copy
import logging
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import Self

import torch

from asrtrain.base.errors import UserError, counted
from asrtrain.base.outputs import MODEL_FILE, fingerprint
from asrtrain.features.pipeline import InputPipeline
from asrtrain.loading.chunks import ChunkLoader
from asrtrain.loading.examples import Examples
from asrtrain.loading.prefetch import prefetched
from asrtrain.model.model import Model
from asrtrain.nnet.device_chunks import ChunkTransfer, DeviceChunk
from asrtrain.nnet.model import NetworkModel, NetworkSpec
from asrtrain.nnet.options import NetworkOptions
from asrtrain.nnet.own_network import OwnNetwork
from asrtrain.training.task import Batch

log = logging.getLogger(__name__)


class ChunkBatches(ABC):
    """The chunked loader as a batch source. A task says how a chunk becomes batches."""

    def __init__(self, loader: ChunkLoader, spec: NetworkSpec) -> None:
        self._loader, self._spec = loader, spec

    @property
    def load_seconds(self) -> float:
        return self._loader.load_seconds

    def share(self, rank: int, ranks: int) -> Self:
        share = copy.copy(self)
        share._loader = self._loader.share(rank, ranks)
        return share

    def num_batches(self, epoch: int) -> int:
        return self._loader.num_minibatches(epoch)

    def batches(self, epoch: int, start: int, device: torch.device) -> Generator[Batch]:
        splicing, transfer = self._spec.splicing, ChunkTransfer(device)
        batching = self._loader.batching
        read = self._loader.chunks(epoch, start, defer=device.type == "cuda")
        moved = (DeviceChunk(chunk, splicing, transfer) for chunk in read)
        with prefetched(moved, self._loader.options.queued_chunks) as chunks:
            for on_device in chunks:
                for batch in self._cut(on_device):
                    is_remnant = batching.window == 1 and batch.size < batching.frames
                    yield batch._replace(remnant=True) if is_remnant else batch

    @abstractmethod
    def _cut(self, on_device: DeviceChunk) -> Iterator[Batch]: ...


def network_for(pipeline: InputPipeline, network: NetworkOptions) -> NetworkOptions:
    if network.network == "cnn-tdnn" and pipeline.options.feature_kind != "fbank":
        log.info("Only filterbanks can be convolved along frequency, so the network is a tdnn.")
        return replace(network, network="tdnn")
    return network


def log_network(spec: NetworkSpec, outputs: str, train: Examples) -> None:
    sizes = f"{counted(len(train.keys), 'utterance')} and {train.frames:,} frames"
    name = spec.network.network
    log.info("The network is %s with %d %s. Training has %s.", name, spec.outputs, outputs, sizes)


def check_inputs(pipeline: InputPipeline, init: Model) -> None:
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


def init_network(network: NetworkModel, init: Model, same_units: bool) -> None:
    """Take the layers that fit, and the output layer only if it is for the same units."""
    if difference := network.spec.pipeline.features.difference(init.pipeline.features):
        log.warning("The data has %s, but %s took %s.", difference[0], init.path, difference[1])
    network.start_from(init.path, keep_output=same_units)


def network_fingerprints(model: NetworkModel, init: Model | None) -> dict[str, str]:
    """Of the files that decide what a network is when training starts."""
    found = {"the initial network": fingerprint(init.path / MODEL_FILE if init else "")}
    if isinstance(model.network, OwnNetwork):
        found["the network's source file"] = fingerprint(model.network.source)
    return found
