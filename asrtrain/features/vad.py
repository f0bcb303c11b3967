"""From samples to the feature frames in which there may be speech."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from asrtrain.features.options import FbankOptions, MfccOptions
from asrtrain.features.spectral import Extractor

_BANDS = 5
_SMOOTHING = 0.03  # seconds to either side
_LONG_PAUSE, _KEPT_OF_PAUSE = 1.5, 0.15  # seconds; that much stays at each end
_LEAST_CHANGE = 1.4  # in natural logs of power: 6 dB
_AS_DITHER = 3.0  # in squared deviations
_BREAK = 30  # frames; a word can outlast fewer that are left out, as in the closure of a stop
_DITHER_KEY = "audio"  # the same for every file, so that a name cannot change a result


@dataclass(frozen=True)
class Frames:
    """Feature rows, each with its log power in a few bands and its number in the recording.

    The numbers skip the frames that were left out.
    """

    features: np.ndarray
    levels: np.ndarray
    numbers: np.ndarray

    @classmethod
    def joined(cls, parts: Iterable["Frames"]) -> "Frames":
        columns = zip(*((each.features, each.levels, each.numbers) for each in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: slice | np.ndarray) -> "Frames":
        return Frames(self.features[rows], self.levels[rows], self.numbers[rows])

    def unbroken(self, first: int, count: int) -> tuple[int, int]:
        """The (first number, count) of these rows, or of their longest run without a break."""
        numbers = self.numbers[first : first + count]
        run = max(np.split(numbers, np.flatnonzero(np.diff(numbers) > _BREAK) + 1), key=len)
        return int(run[0]), int(run[-1] - run[0]) + 1


class EnergyVad:
    """Leaves out what would skew a mean: long steady stretches, and digital silence.

    A model that was trained on digital silence keeps it, like any other pause.
    """

    def __init__(self, options: FbankOptions | MfccOptions, keeps_digital_silence: bool) -> None:
        self._extractor = Extractor(replace(options, subtract_mean=False))
        self._meter = Extractor(_broad_bands(options))
        self._unwanted = None if keeps_digital_silence else DigitalSilence(options)
        self._smoothing = round(_SMOOTHING / options.seconds_per_frame)
        self._reach = round(_LONG_PAUSE / 2 / options.seconds_per_frame)
        self._spread = self._reach - round(_KEPT_OF_PAUSE / options.seconds_per_frame)

    def nothing(self) -> Frames:
        features, levels = (np.zeros((0, n), np.float32) for n in (self._extractor.dim, _BANDS))
        return Frames(features, levels, np.zeros(0, np.int64))

    def listen(self, blocks: Iterable[np.ndarray]) -> Iterator[Frames]:
        """Takes mono samples on the int16 scale, and holds only a few seconds of them."""
        context = self._smoothing + self._reach + self._spread
        held, judged = self.nothing(), 0
        for frames in self._measured(blocks):
            held = Frames.joined([held, frames])
            if (end := len(held) - context) > judged + context:
                yield held[judged:end][self._wanted(held.levels)[judged:end]]
                held, judged = held[end - context :], context
        if len(held):
            yield held[judged:][self._wanted(held.levels)[judged:]]

    def _measured(self, blocks: Iterable[np.ndarray]) -> Iterator[Frames]:
        ours, copies = _twice(blocks)
        streams = self._extractor.stream(ours, _DITHER_KEY), self._meter.stream(copies, _DITHER_KEY)
        seen = 0
        for features, levels in zip(*streams, strict=True):
            frames = Frames(features, levels, np.arange(seen, seen + len(features)))
            seen += len(features)
            yield frames[~self._unwanted.found_in(features)] if self._unwanted else frames

    def _wanted(self, levels: np.ndarray) -> np.ndarray:
        """False within a long pause, which is where no band's level changes for a while."""
        smooth = _around(levels.T.copy(), self._smoothing).mean(axis=-1)
        changes = np.ptp(_around(smooth, self._reach), axis=-1).max(axis=0)[None]
        return _around(changes, self._spread)[0].min(axis=-1) > _LEAST_CHANGE


class DigitalSilence:
    """Knows the features of samples that are all zero, which hold nothing but the dither."""

    def __init__(self, options: FbankOptions | MfccOptions) -> None:
        extractor = Extractor(replace(options, subtract_mean=False))
        zeros = np.zeros(options.frame_samples + 200 * options.shift_samples, np.float32)
        features = extractor(zeros, _DITHER_KEY)
        self._mean, self._deviation = features.mean(axis=0), features.std(axis=0) + 1e-3

    def found_in(self, features: np.ndarray) -> np.ndarray:
        distances = np.square((features - self._mean) / self._deviation).mean(axis=1)
        return distances < _AS_DITHER


def _broad_bands(options: FbankOptions | MfccOptions) -> FbankOptions:
    """The log power in a few bands, for the same frames as a model's features."""
    return FbankOptions(
        sample_frequency=options.sample_rate,
        frame_length=options.frame_length,
        frame_shift=options.frame_shift,
        snip_edges=options.snip_edges,
        round_to_power_of_two=options.round_to_power_of_two,
        num_mel_bins=_BANDS,
    )


def _twice(blocks: Iterable[np.ndarray]) -> tuple[Iterator[np.ndarray], Iterator[np.ndarray]]:
    """As itertools.tee, which would hold dozens of blocks. The second must not pass the first."""
    waiting: deque[np.ndarray] = deque()

    def first() -> Iterator[np.ndarray]:
        for block in blocks:
            waiting.append(block)
            yield block

    def second() -> Iterator[np.ndarray]:
        while waiting:
            yield waiting.popleft()

    return first(), second()


def _around(values: np.ndarray, reach: int) -> np.ndarray:
    """Each frame's neighbourhood as [bands, frames, neighbours], from [bands, frames]."""
    padded = np.pad(values, [(0, 0), (reach, reach)], mode="reflect")
    return sliding_window_view(padded, 2 * reach + 1, axis=1)
