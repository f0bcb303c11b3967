"""Samples in, filterbank or MFCC features out."""

from collections.abc import Iterable, Iterator

import numpy as np

from asrtrain.base.seeds import seeded
from asrtrain.features.dither import dithered
from asrtrain.features.framing import Framer
from asrtrain.features.mel import MelBank
from asrtrain.features.options import FbankOptions, MfccOptions
from asrtrain.features.transforms import cepstra

_EPSILON = float(np.finfo(np.float32).eps)
_VALUES_AT_ONCE = 1 << 18


class Extractor:
    """Takes mono samples on the int16 scale at `options.sample_rate`. Threads may share one.

    An utterance's key seeds its dither.
    """

    def __init__(self, options: FbankOptions | MfccOptions) -> None:
        self.options = options
        self._framer = Framer(options)
        use_power = isinstance(options, MfccOptions) or options.use_power
        self._mel_bank = MelBank(options, self._framer.fft_size, use_power)
        if isinstance(options, MfccOptions):
            self.dim = options.num_ceps
        else:
            self.dim = options.num_mel_bins + options.use_energy

    def __call__(self, samples: np.ndarray, key: str) -> np.ndarray:
        """The float32 frames x dim matrix, with no rows if the samples are too few for a frame."""
        return self._joined(self.stream([samples], key))

    def stream(self, blocks: Iterable[np.ndarray], key: str) -> Iterator[np.ndarray]:
        """Yield the same frames a few seconds at a time, however the samples are cut up."""
        features = map(self._features, self._framer.spans(self._pieces(blocks, key)))
        if not self.options.subtract_mean:
            yield from features
        elif len(whole := self._joined(features)):
            yield whole - whole.mean(axis=0, dtype=np.float64).astype(np.float32)

    def _joined(self, parts: Iterable[np.ndarray]) -> np.ndarray:
        return np.concatenate([np.zeros((0, self.dim), np.float32), *parts])

    def _pieces(self, blocks: Iterable[np.ndarray], key: str) -> Iterator[np.ndarray]:
        """Dithered samples, in pieces small enough for their spectra to stay in the cache."""
        options = self.options
        seed = _dither_seed(options.seed, key) if options.dither else 0
        size = max(1, _VALUES_AT_ONCE // self._framer.fft_size) * options.shift_samples
        position = 0
        for block in blocks:
            for start in range(0, len(block), size):
                piece = np.require(block[start : start + size], np.float32, ["C", "W"])
                yield dithered(piece, options.dither, seed, position) if options.dither else piece
                position += len(piece)

    def _features(self, span: np.ndarray) -> np.ndarray:
        options = self.options
        spectra, energies = self._framer.spectra(span)
        mel = self._mel_bank(spectra)
        log_energy = _log(energies, options.energy_floor) if options.use_energy else None
        if isinstance(options, MfccOptions):
            return _mfcc(mel, log_energy, options)
        return _fbank(mel, log_energy, options)


def _dither_seed(seed: int, key: str) -> int:
    return int(seeded(seed, "dither", key).bit_generator.random_raw())


def _log(values: np.ndarray, floor: float = 0) -> np.ndarray:
    return np.log(np.maximum(values, max(floor, _EPSILON), out=values), out=values)


def _fbank(mel: np.ndarray, log_energy: np.ndarray | None, options: FbankOptions) -> np.ndarray:
    features = _log(mel) if options.use_log_fbank else mel
    if log_energy is None:
        return features
    return np.column_stack([features, log_energy] if options.htk_compat else [log_energy, features])


def _mfcc(mel: np.ndarray, log_energy: np.ndarray | None, options: MfccOptions) -> np.ndarray:
    features = cepstra(_log(mel), options.num_ceps)
    if lifter := options.cepstral_lifter:
        angles = np.arange(options.num_ceps, dtype=np.float32) * (np.pi / lifter)
        features *= 1 + lifter / 2 * np.sin(angles)
    if log_energy is not None:
        features[:, 0] = log_energy
    elif options.htk_compat:
        features[:, 0] *= np.sqrt(2)
    return np.roll(features, -1, axis=1) if options.htk_compat else features
