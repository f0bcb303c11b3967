"""What every kind of feature extractor offers, and the registry of kinds."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from asrtrain.base.options import from_record, option, to_record

# Each kind's options, by the name that stored records use.
EXTRACTORS = {
    "fbank": "asrtrain.features.options:FbankOptions",
    "mfcc": "asrtrain.features.options:MfccOptions",
    "encoder": "asrtrain.features.encoder:EncoderOptions",
}

_KALDI_SAMPLE_RATE = 16000


class Extractor(ABC):
    """Mono samples on the int16 scale in, float32 frames x `dim` out. Threads may share one.

    An utterance's key seeds whatever is random, such as dither.
    """

    options: "ExtractorOptions"
    dim: int
    subtracts_mean = False  # of each utterance, which `stream` cannot know
    shows_digital_silence = True  # as frames that are all alike

    @abstractmethod
    def stream(self, blocks: Iterable[np.ndarray], key: str) -> Iterator[np.ndarray]:
        """Yield frames a few seconds at a time, the same however the samples are cut up."""

    def __call__(self, samples: np.ndarray, key: str) -> np.ndarray:
        """A whole utterance's features, with no rows if the samples are too few for a frame."""
        frames = np.concatenate([np.zeros((0, self.dim), np.float32), *self.stream([samples], key)])
        if self.subtracts_mean and len(frames):
            frames -= frames.mean(axis=0, dtype=np.float64).astype(np.float32)
        return frames


@dataclass(frozen=True)
class ExtractorOptions(ABC):
    """All that decides what an extractor computes."""

    kind: ClassVar[str]
    uses_torch: ClassVar[bool] = False  # which a forked job cannot

    sample_frequency: float | None = option(
        None,
        "sample rate in Hz; with auto it is the corpus's commonest, and other rates are resampled",
        at_least=1000,
        at_most=384000,
        unset="auto",
    )
    allow_downsample: bool = option(False, "resample audio above a given --sample-frequency")
    allow_upsample: bool = option(False, "resample audio below a given --sample-frequency")

    @property
    def sample_rate(self) -> int:
        """Kaldi's default where no corpus has settled it."""
        return round(self.sample_frequency or _KALDI_SAMPLE_RATE)

    @property
    @abstractmethod
    def seconds_per_frame(self) -> float: ...

    @abstractmethod
    def extractor(self) -> Extractor: ...

    def files(self) -> dict[str, Path]:
        """What a model folder needs to hold for this extractor, by its path there."""
        return {}

    def within(self, model: Path, device: str) -> Self:
        """These options, for the `files` in a model folder."""
        return self

    def for_training(self) -> Self:
        """These options, without a model folder's short cuts, such as int8."""
        return self

    def framing(self) -> dict[str, Any]:
        """The filterbank options that give frames at the same times as these features."""
        return {"frame_shift": 1000 * self.seconds_per_frame, "snip_edges": False}

    def online(self) -> "OnlineFraming | None":
        """None unless each frame depends only on a short window of its own."""
        return None

    def essentials(self) -> dict[str, Any]:
        """The options in which a model's training and test features must agree."""
        values = to_record(self, result_only=True)
        del values["allow-downsample"], values["allow-upsample"]
        return values | {"sample-frequency": self.sample_rate}


class OnlineFraming(NamedTuple):
    """Options under which a piece of audio gives just the frames that fit in it, with no dither."""

    options: ExtractorOptions
    frame_samples: int
    shift_samples: int
    dither: float  # the deviation of what was left out


def extractor_options(kind: str, record: Mapping[str, Any]) -> ExtractorOptions:
    """From a stored record. Raises KeyError, TypeError or ValueError if that is damaged."""
    return from_record(pkgutil.resolve_name(EXTRACTORS[kind]), dict(record))
