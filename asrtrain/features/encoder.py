"""A pretrained encoder's states as features. A model folder's runs on onnxruntime."""

import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from asrtrain.base.errors import UserError
from asrtrain.base.files import read_json, write_json
from asrtrain.base.full_install import import_for
from asrtrain.base.onnx_runtime import EXPORT_AGAIN, ONNX_FILE, open_session
from asrtrain.base.options import option
from asrtrain.base.outputs import MODEL_FILE, fingerprint
from asrtrain.features.extractor import Extractor, ExtractorOptions
from asrtrain.jobs.options import usable_cores

CARD_FILE = "encoder.json"
ENCODER_FILES = ("config.json", "preprocessor_config.json", MODEL_FILE, CARD_FILE)

_KIND, _VERSION = "encoder", 1
# Stored models were trained on the features that these give, so they must not change.
# In seconds. States show their place in a window, so windows are about as long as utterances.
_LONGEST_WINDOW, _SHORTEST_WINDOW, _PAUSE = 12.0, 4.0, 0.3
RMS = 0.05  # of each window, where full scale is 1

_loading = threading.Lock()


@dataclass(frozen=True)
class EncoderCard:
    """encoder.json: where an encoder came from, and what it gives."""

    name: str
    revision: str | None
    licence: str | None
    layer: int
    dim: int
    sample_rate: int
    shift_samples: int

    @classmethod
    def read(cls, folder: Path) -> Self:
        if not (path := folder / CARD_FILE).is_file():
            raise UserError(f"{folder} has no {CARD_FILE}. Make it with asrtrain import-encoder.")
        stored = read_json(path, _KIND, _VERSION)
        try:
            return cls(**{name: stored[name] for name in cls.__dataclass_fields__})
        except KeyError as error:
            raise UserError(f"{path} lacks {error}. Import the encoder again.") from None

    def write(self, folder: Path) -> None:
        write_json(folder / CARD_FILE, _KIND, _VERSION, asdict(self))

    def __str__(self) -> str:
        revision = f" at revision {self.revision}" if self.revision else ""
        return f"{self.name}{revision}, layer {self.layer}, licence {self.licence or 'not stated'}"


@dataclass(frozen=True)
class EncoderOptions(ExtractorOptions):
    """A pretrained encoder. No command takes these: `of` reads them from an encoder's folder."""

    kind: ClassVar[str] = "encoder"
    uses_torch: ClassVar[bool] = True

    encoder: str = option("", "its name, its layer and a fingerprint of its weights")
    shift_samples: int = option(320, "samples for each frame", at_least=1)
    folder: Path = option(Path(), "where it lies", affects_result=False)
    device: str = option("cpu", "where it runs", affects_result=False)
    exported: bool = option(False, "whether its ONNX form runs", affects_result=False)

    @classmethod
    def of(cls, folder: Path, device: str = "cpu") -> Self:
        card, weights = EncoderCard.read(folder), fingerprint(folder / MODEL_FILE)
        name = f"{card.name}:{card.layer}:{weights[:8]}"
        return cls(card.sample_rate, True, True, name, card.shift_samples, folder.resolve(), device)

    @property
    def seconds_per_frame(self) -> float:
        return self.shift_samples / self.sample_rate

    def extractor(self) -> Extractor:
        return EncoderStates(self)

    def files(self) -> dict[str, Path]:
        if self.of(self.folder).encoder != self.encoder:
            raise UserError(
                f"{self.folder} has changed since its features were made. Make them again."
            )
        names = (*ENCODER_FILES, *([ONNX_FILE] if self.exported else []))
        return {f"encoder/{name}": self.folder / name for name in names}

    def within(self, model: Path, device: str) -> Self:
        folder = model / "encoder"
        exported = (folder / ONNX_FILE).exists() and not device.startswith("cuda")
        return replace(self, folder=folder, device=device, exported=exported)

    def for_training(self) -> Self:
        return replace(self, exported=False)


class EncoderStates(Extractor):
    """Encodes a window at a time, each cut at a pause and brought to one level."""

    options: EncoderOptions
    shows_digital_silence = False

    def __init__(self, options: EncoderOptions) -> None:
        self.options, self.dim = options, EncoderCard.read(options.folder).dim

    def __call__(self, samples: np.ndarray, key: str) -> np.ndarray:
        """On one thread: jobs share the cores, and sums are the same for any number of jobs."""
        states = (self._encode(window, threads=1) for window in self._windows([samples]))
        return np.concatenate([np.zeros((0, self.dim), np.float32), *states])

    def stream(self, blocks: Iterable[np.ndarray], key: str) -> Iterator[np.ndarray]:
        return map(self._encode, self._windows(blocks))

    def _windows(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Each is a whole number of frames."""
        shift, seconds = self.options.shift_samples, self.options.seconds_per_frame
        longest, shortest, pause = (
            round(length / seconds) for length in (_LONGEST_WINDOW, _SHORTEST_WINDOW, _PAUSE)
        )
        held = np.zeros(0, np.float32)
        for block in blocks:
            held = np.concatenate([held, block]) if len(held) else block
            while len(held) > (longest + shortest) * shift:
                power = np.square(held[shortest * shift : longest * shift], dtype=np.float64)
                loudness = np.convolve(
                    power.reshape(-1, shift).sum(axis=1), np.ones(pause), "valid"
                )
                cut = (shortest + int(loudness.argmin()) + pause // 2) * shift
                yield held[:cut]
                held = held[cut:]
        if len(held):
            yield np.pad(held, (0, -len(held) % shift))

    def _encode(self, window: np.ndarray, threads: int | None = None) -> np.ndarray:
        with _loading:
            encode = _load(self.options)
        centred = window - window.mean(dtype=np.float64)
        level = max(float(centred.std()), 1e-3)
        return encode((centred * (RMS / level)).astype(np.float32), threads)


@functools.lru_cache(maxsize=1)
def _load(options: EncoderOptions) -> Callable[..., Any]:
    """Jobs that are threads share one network."""
    if options.exported:
        return _OnnxEncoder(options.folder / ONNX_FILE)
    otherwise = "use the CPU" if (options.folder / ONNX_FILE).exists() else EXPORT_AGAIN
    kind = import_for(
        "asrtrain.nnet.encoders:Encoder", f"The encoder in {options.folder}", otherwise
    )
    return kind(options.folder, options.device)


class _OnnxEncoder:
    """A session's threads are fixed. They are as many as torch would use."""

    def __init__(self, path: Path) -> None:
        given = os.environ.get("OMP_NUM_THREADS", "")
        self._session = open_session(path, (given.isdecimal() and int(given)) or usable_cores())

    def __call__(self, samples: np.ndarray, threads: int | None = None) -> np.ndarray:
        return self._session.run(None, {"samples": samples})[0]
