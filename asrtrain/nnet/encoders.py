"""Pretrained speech encoders of the Whisper and wav2vec2 families, through transformers."""

import math
import os
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional as F

from asrtrain.nnet.device import choose_device, has_fast_bfloat16, torch_threads
from asrtrain.nnet.hub import OFFLINE
from asrtrain.nnet.whisper import UnpaddedWhisper, log_mel

# oneDNN keeps up to 1,024 kernels, several for each length of input, and so memory would creep up.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")

_TAIL = 0.4  # seconds of real padding, since what lies next to the speech does depend on it


class Family(ABC):
    """What differs between kinds of encoder."""

    layers_key: str  # in the config
    usual_depth: float  # the share of the layers that gives the best features
    loader: Any  # its from_pretrained takes a saved encoder
    bears_int8 = False  # whether held-out WER has shown so

    def load_whole(self, source: str, **keywords: Any) -> tuple[Any, list[str]]:
        """The encoder in a published model, and the names of its tensors that the files lack."""
        network, report = self.loader.from_pretrained(source, output_loading_info=True, **keywords)
        return network, [name for name in report["missing_keys"] if name != "masked_spec_embed"]

    @abstractmethod
    def shift_samples(self, config: Any, preprocessor: Any) -> int: ...

    @abstractmethod
    def states(self, network: Any, preprocessor: Any, samples: np.ndarray) -> Tensor:
        """[frames, dim], with a frame for each shift's worth of samples."""

    @abstractmethod
    def traceable_states(self, network: Any, preprocessor: Any, samples: Tensor) -> Tensor:
        """The same for whole frames, with the preprocessor's work done in torch."""


class Whisper(Family):
    layers_key, usual_depth, loader = "encoder_layers", 1.0, UnpaddedWhisper
    bears_int8 = True

    def load_whole(self, source: str, **keywords: Any) -> tuple[Any, list[str]]:
        mapping = {r"^(model\.)?encoder\.": ""}
        network, missing = super().load_whole(source, key_mapping=mapping, **keywords)
        network.float().record_padding()
        return network.to(keywords["dtype"]), [name for name in missing if name != "padding"]

    def shift_samples(self, config: Any, preprocessor: Any) -> int:
        return 2 * preprocessor.hop_length

    def states(self, network: Any, preprocessor: Any, samples: np.ndarray) -> Tensor:
        frames, rate = len(samples) // (2 * preprocessor.hop_length), preprocessor.sampling_rate
        samples = np.pad(samples, (0, round(_TAIL * rate)))  # the preprocessor keeps at most 30 s
        mel = preprocessor(samples, sampling_rate=rate, padding="longest", return_tensors="pt")
        return network.states(mel.input_features.to(network.device, network.dtype))[:frames]

    def traceable_states(self, network: Any, preprocessor: Any, samples: Tensor) -> Tensor:
        frames, rate = samples.shape[0] // (2 * preprocessor.hop_length), preprocessor.sampling_rate
        mel = log_mel(F.pad(samples, (0, round(_TAIL * rate))), preprocessor)
        return network.states(mel)[:frames]


class Wav2Vec2(Family):
    layers_key, usual_depth, loader = "num_hidden_layers", 0.75, transformers.AutoModel

    def load_whole(self, source: str, **keywords: Any) -> tuple[Any, list[str]]:
        keywords["config"].add_adapter = False  # it lowers the frame rate for a text decoder
        return super().load_whole(source, **keywords)

    def shift_samples(self, config: Any, preprocessor: Any) -> int:
        return math.prod(config.conv_stride)

    def states(self, network: Any, preprocessor: Any, samples: np.ndarray) -> Tensor:
        samples = np.pad(samples, (0, self._overhang(network.config)))
        given = preprocessor(samples, sampling_rate=preprocessor.sampling_rate, return_tensors="pt")
        return network(given.input_values.to(network.device, network.dtype)).last_hidden_state[0]

    def traceable_states(self, network: Any, preprocessor: Any, samples: Tensor) -> Tensor:
        samples = F.pad(samples, (0, self._overhang(network.config)))
        if preprocessor.do_normalize:
            centred = samples - samples.mean()
            samples = centred / (centred.square().mean() + 1e-7).sqrt()
        return network(samples[None]).last_hidden_state[0]

    def _overhang(self, config: Any) -> int:
        """The samples that a frame sees beyond its own shift."""
        kernels, strides = config.conv_kernel, config.conv_stride
        reach = 1 + sum((size - 1) * math.prod(strides[:n]) for n, size in enumerate(kernels))
        return max(0, reach - math.prod(strides))


# By the model_type in a config.json. XLS-R and MMS are of the type wav2vec2.
FAMILIES: dict[str, Family] = {
    "whisper": Whisper(),
    **dict.fromkeys(("wav2vec2", "hubert", "wavlm"), Wav2Vec2()),
}


class Encoder:
    """Runs the encoder in a folder that import-encoder wrote. Threads may share one."""

    def __init__(self, folder: Path, device: str, dtype: torch.dtype | None = None) -> None:
        config = transformers.AutoConfig.from_pretrained(folder, **OFFLINE)
        self.family = FAMILIES[config.model_type]
        self._preprocessor = transformers.AutoFeatureExtractor.from_pretrained(folder, **OFFLINE)
        place = choose_device(device)
        dtype = dtype or (torch.bfloat16 if has_fast_bfloat16(place) else torch.float32)
        network = self.family.loader.from_pretrained(
            folder, dtype=dtype, use_safetensors=True, **OFFLINE
        )
        self._network = network.eval().to(place)

    def __call__(self, samples: np.ndarray, threads: int | None = None) -> np.ndarray:
        """From floats within -1 and 1."""
        with torch.inference_mode(), torch_threads(threads):
            states = self.family.states(self._network, self._preprocessor, samples)
            return states.float().cpu().numpy()

    def from_samples(self) -> nn.Module:
        return _FromSamples(self.family, self._network, self._preprocessor)


class _FromSamples(nn.Module):
    def __init__(self, family: Family, network: nn.Module, preprocessor: Any) -> None:
        super().__init__()
        self.family, self.network, self.preprocessor = family, network, preprocessor

    def forward(self, samples: Tensor) -> Tensor:
        return self.family.traceable_states(self.network, self.preprocessor, samples)
