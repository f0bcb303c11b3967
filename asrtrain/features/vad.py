"""Voice activity detection (VAD): from samples to the frames that may hold speech."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from asrtrain.features.extractor import Extractor
from asrtrain.features.options import FbankOptions
from asrtrain.features.transforms import steps_in

BANDS = 5
_SMOOTHING = 0.03  # seconds to either side
_LONG_PAUSE, _KEPT_OF_PAUSE = 1.5, 0.15  # seconds; that much stays at each end
LEAST_CHANGE = 1.4  # in natural logs of power: 6 dB
_SILENCE_SAMPLE = 2.025  # seconds
_AS_DITHER = 3.0  # in squared deviations
_BREAK = 0.3  # seconds; a word can span a shorter gap, as in the closure of a stop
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
        columns = zip(*((part.features, part.levels, part.numbers) for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: slice | np.ndarray) -> "Frames":
        return Frames(self.features[rows], self.levels[rows], self.numbers[rows])

    def locate(self, first: float, count: float, frame_shift: float) -> tuple[float, float]:
        return locate_rows(self.numbers, first, count, frame_shift)


def locate_rows(
    numbers: np.ndarray, first: float, count: float, frame_shift: float
) -> tuple[float, float]:
    """The start and duration in the recording of these rows, which may be fractions.

    Where dropped frames break them up, it is those of the longest run.
    """
    rows = whole_rows(first, count)
    numbers = numbers[rows[0] : sum(rows)]
    breaks = np.flatnonzero(np.diff(numbers) > round(_BREAK / frame_shift))
    run = max(np.split(numbers, breaks + 1), key=len)
    start = int(run[0]) + (first - rows[0] if run[0] == numbers[0] else 0)
    end = int(run[-1]) + 1 - (sum(rows) - first - count if run[-1] == numbers[-1] else 0)
    return start * frame_shift, (end - start) * frame_shift


def whole_rows(first: float, count: float) -> tuple[int, int]:
    """The (first row, number of rows) that cover a span of fractional rows."""
    return int(first), max(1, steps_in(first + count, 1) - int(first))


class EnergyVad:
    """Drops non-speech frames before CMVN: long steady stretches, and digital silence.

    A model that was trained on digital silence keeps it, like any other pause.
    """

    def __init__(self, extractor: Extractor, keeps_digital_silence: bool) -> None:
        self._extractor, options = extractor, extractor.options
        bands = FbankOptions(options.sample_rate, num_mel_bins=BANDS, **options.framing())
        self._meter = bands.extractor()
        self._silence = None if keeps_digital_silence else DigitalSilence(extractor)
        self._smoothing = round(_SMOOTHING / options.seconds_per_frame)
        self._reach = round(_LONG_PAUSE / 2 / options.seconds_per_frame)
        self._spread = self._reach - round(_KEPT_OF_PAUSE / options.seconds_per_frame)

    def no_frames(self) -> Frames:
        features, levels = (np.zeros((0, n), np.float32) for n in (self._extractor.dim, BANDS))
        return Frames(features, levels, np.zeros(0, np.int64))

    def speech_frames(self, blocks: Iterable[np.ndarray]) -> Iterator[Frames]:
        """Takes mono samples on the int16 scale, and holds only a few seconds of them."""
        context = self._smoothing + self._reach + self._spread
        held, decided = self.no_frames(), 0
        for frames in self._measured(blocks):
            held = Frames.joined([held, frames])
            if (end := len(held) - context) > decided + context:
                yield held[decided:end][self._is_speech(held.levels)[decided:end]]
                held, decided = held[end - context :], context
        if len(held):
            yield held[decided:][self._is_speech(held.levels)[decided:]]

    def _measured(self, blocks: Iterable[np.ndarray]) -> Iterator[Frames]:
        ours, copies = _tee(blocks)
        meter, seen = self._meter.stream(copies, _DITHER_KEY), 0
        levels = last = np.zeros((1, BANDS), np.float32)
        for features in self._extractor.stream(ours, _DITHER_KEY):
            levels, count = levels[len(last) :], len(features)
            while len(levels) < count:  # the extractor may end a frame later than the meter
                levels = np.concatenate(
                    [levels, next(meter, (levels if len(levels) else last)[-1:])]
                )
            frames = Frames(features, last := levels[:count], np.arange(seen, seen + count))
            seen += count
            yield frames[~self._silence.found_in(features)] if self._silence else frames

    def _is_speech(self, levels: np.ndarray) -> np.ndarray:
        """False within a long pause, which is where no band's level changes for a while."""
        smooth = _around(levels.T.copy(), self._smoothing).mean(axis=-1)
        changes = np.ptp(_around(smooth, self._reach), axis=-1).max(axis=0)[None]
        return _around(changes, self._spread)[0].min(axis=-1) > LEAST_CHANGE


class DigitalSilence:
    """Knows the features of samples that are all zero, which hold nothing but the dither."""

    def __init__(self, extractor: Extractor) -> None:
        zeros = np.zeros(round(_SILENCE_SAMPLE * extractor.options.sample_rate), np.float32)
        features = np.concatenate(list(extractor.stream([zeros], _DITHER_KEY)))
        self._mean, self._deviation = features.mean(axis=0), features.std(axis=0) + 1e-3

    def found_in(self, features: np.ndarray) -> np.ndarray:
        distances = np.square((features - self._mean) / self._deviation).mean(axis=1)
        return distances < _AS_DITHER


def _tee(blocks: Iterable[np.ndarray]) -> list[Iterator[np.ndarray]]:
    """As itertools.tee, which would hold dozens of blocks that both readers have passed."""
    source = iter(blocks)

    def read(own: deque[np.ndarray], other: deque[np.ndarray]) -> Iterator[np.ndarray]:
        while True:
            if own:
                yield own.popleft()
            elif (block := next(source, None)) is not None:
                other.append(block)
                yield block
            else:
                return

    queues: list[deque[np.ndarray]] = [deque(), deque()]
    return [read(*queues), read(*reversed(queues))]


def _around(values: np.ndarray, reach: int) -> np.ndarray:
    """Each frame's neighbourhood as [bands, frames, neighbours], from [bands, frames]."""
    padded = np.pad(values, [(0, 0), (reach, reach)], mode="reflect")
    return sliding_window_view(padded, 2 * reach + 1, axis=1)
