"""Samples in, filterbank or MFCC features out."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator

import numpy as np

from asrtrain.base.seeds import seeded
from asrtrain.features.dither import dithered
from asrtrain.features.extractor import Extractor
from asrtrain.features.framing import Framer
from asrtrain.features.mel import MelBank
from asrtrain.features.options import FbankOptions, MfccOptions, SpectralOptions
from asrtrain.features.transforms import cepstra

_EPSILON = float(np.finfo(np.float32).eps)
_VALUES_AT_ONCE = 1 << 18


class _MelExtractor(Extractor):
    options: SpectralOptions

    def __init__(self, options: SpectralOptions, dim: int, use_power: bool) -> None:
        self.options, self.dim, self.subtracts_mean = options, dim, options.subtract_mean
        self._framer = Framer(options)
        self._mel_bank = MelBank(options, self._framer.fft_size, use_power)

    def stream(self, blocks: Iterable[np.ndarray], key: str) -> Iterator[np.ndarray]:
        options = self.options
        for span in self._framer.spans(self._pieces(blocks, key)):
            spectra, energies = self._framer.spectra(span)
            log_energy = _log(energies, options.energy_floor) if options.use_energy else None
            yield self._features(self._mel_bank(spectra)[: len(energies)], log_energy)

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

    @abstractmethod
    def _features(self, mel: np.ndarray, log_energy: np.ndarray | None) -> np.ndarray: ...


class Fbank(_MelExtractor):
    """As Kaldi's compute-fbank-feats."""

    options: FbankOptions

    def __init__(self, options: FbankOptions) -> None:
        super().__init__(options, options.num_mel_bins + options.use_energy, options.use_power)

    def _features(self, mel: np.ndarray, log_energy: np.ndarray | None) -> np.ndarray:
        features = _log(mel) if self.options.use_log_fbank else mel
        if log_energy is None:
            return features
        columns = [features, log_energy] if self.options.htk_compat else [log_energy, features]
        return np.column_stack(columns)


class Mfcc(_MelExtractor):
    """As Kaldi's compute-mfcc-feats."""

    options: MfccOptions

    def __init__(self, options: MfccOptions) -> None:
        super().__init__(options, options.num_ceps, use_power=True)

    def _features(self, mel: np.ndarray, log_energy: np.ndarray | None) -> np.ndarray:
        options = self.options
        features = cepstra(_log(mel), options.num_ceps)
        if lifter := options.cepstral_lifter:
            angles = np.arange(options.num_ceps, dtype=np.float32) * (np.pi / lifter)
            features *= 1 + lifter / 2 * np.sin(angles)
        if log_energy is not None:
            features[:, 0] = log_energy
        elif options.htk_compat:
            features[:, 0] *= np.sqrt(2)
        return np.roll(features, -1, axis=1) if options.htk_compat else features


def _dither_seed(seed: int, key: str) -> int:
    return int(seeded(seed, "dither", key).bit_generator.random_raw())


def _log(values: np.ndarray, floor: float = 0) -> np.ndarray:
    return np.log(np.maximum(values, max(floor, _EPSILON), out=values), out=values)
