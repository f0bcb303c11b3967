"""Boundary refinement: moving each aligned boundary to where the spectrum changes nearby.

An HMM places a boundary on its grid of frames, and blurred by the context that its scorer sees.
This needs only the audio, so it serves every kind of model.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from asrtrain.decoder.word_times import TimedWord
from asrtrain.features.options import FbankOptions
from asrtrain.runtime.aligned import AlignedUtterance
from asrtrain.runtime.forced_alignment import ForcedAligner
from asrtrain.runtime.transcripts import end_of

_SHIFT_MS, _WINDOW_MS, _BANDS = 2.5, 10.0, 20
_HIGHEST_HZ = 8000
_SIDE = 8  # frames that are averaged before a point, and after it
_PIECE = 4000  # frames that share one estimate of the background
_BACKGROUND_PERCENTILE, _ABOVE_BACKGROUND = 5, 2.0  # the second in natural logs of power
_DEVIATION = 0.02  # seconds, of the true boundary from the aligned one
_SHARPNESS = 3  # the power of the change by which a point is favoured
_LEAST_CHANGE = 1e-3


class RefiningAligner(ForcedAligner):
    def align(self, blocks: Iterable[np.ndarray], text: str, start: float) -> AlignedUtterance:
        change = SpectralChange(blocks, self.sample_rate)
        aligned = super().align(change, text, start)
        words, phones = change.refined([aligned.words, aligned.phones], start)
        rest = iter(words)
        sentences = [
            part._replace(words=list(islice(rest, len(part.words)))) for part in aligned.sentences
        ]
        return aligned._replace(words=words, phones=phones, sentences=sentences)


class SpectralChange:
    """Passes blocks of samples on, and keeps only how much the spectrum changes at each point."""

    def __init__(self, blocks: Iterable[np.ndarray], sample_rate: int) -> None:
        options = FbankOptions(
            sample_rate,
            frame_shift=_SHIFT_MS,
            frame_length=_WINDOW_MS,
            num_mel_bins=min(_BANDS, sample_rate // 300),  # or some would hold no FFT bin
            high_freq=min(_HIGHEST_HZ, sample_rate / 2),
            dither=0,
        )
        self._blocks, self._fbank = blocks, options.extractor()
        self._hop, self._window = options.shift_samples, options.frame_samples
        self._rate = sample_rate
        self._pieces: list[np.ndarray] = []

    def __iter__(self) -> Iterator[np.ndarray]:
        size = _PIECE * self._hop
        overlap = (2 * _SIDE - 2) * self._hop + self._window
        held = np.zeros(0, np.float32)
        for block in self._blocks:
            held = np.concatenate([held, block])
            while len(held) >= 1.5 * size:  # so that the last piece is never very short
                self._measure(held[: size + overlap])
                held = held[size:]
            yield block
        self._measure(held)

    def _measure(self, samples: np.ndarray) -> None:
        if len(spectra := self._fbank(samples, "")) < 2 * _SIDE:
            return
        # Changes in the background, or from it to digital silence, are no boundaries.
        floor = np.percentile(spectra, _BACKGROUND_PERCENTILE, axis=0) + _ABOVE_BACKGROUND
        sums = np.pad(np.logaddexp(spectra, floor), [(1, 0), (0, 0)]).cumsum(0, dtype=np.float64)
        steps = (sums[2 * _SIDE :] - 2 * sums[_SIDE:-_SIDE] + sums[: -2 * _SIDE]) / _SIDE
        self._pieces.append(np.sqrt(np.square(steps).mean(axis=1)).astype(np.float32))

    def refined(self, tiers: Sequence[list[TimedWord]], start: float) -> list[list[TimedWord]]:
        """Call it once the blocks are used up. `start` is the time of their first sample."""
        times = (np.array([(label.start, end_of(label)) for label in tier]) for tier in tiers)
        spans = [(span - start).reshape(-1, 2).round(6) for span in times]
        edges = np.unique(np.concatenate(spans))
        moved = start + self._moved(edges)
        return [
            [
                replace(label, start=first, duration=last - first)
                for label, (first, last) in zip(tier, moved[rows].tolist(), strict=True)
            ]
            for tier, rows in zip(tiers, map(edges.searchsorted, spans), strict=True)
        ]

    def _moved(self, edges: np.ndarray) -> np.ndarray:
        """Each becomes a weighted mean of the points nearer to it than to any other edge."""
        change = np.concatenate([np.zeros(0, np.float32), *self._pieces])
        shift = self._hop / self._rate
        first = (_SIDE - 0.5) * shift + self._window / 2 / self._rate
        reach, moved = round(5 * _DEVIATION / shift), edges.copy()
        # The margins keep every phone some milliseconds long.
        middles = (edges[1:] + edges[:-1]) / 2
        lows, highs = np.append(-np.inf, middles + shift), np.append(middles - shift, np.inf)
        for index, edge in enumerate(edges):
            if not 0 <= (centre := round((edge - first) / shift)) < len(change):
                continue
            points = np.arange(max(0, centre - reach), min(len(change), centre + reach + 1))
            times = first + shift * points
            weights = (change[points] + _LEAST_CHANGE) ** _SHARPNESS
            weights = weights * np.exp(-np.square((times - edge) / _DEVIATION) / 2)
            weights[(times < lows[index]) | (times > highs[index])] = 0
            if weights.any():
                moved[index] = round(weights @ times / weights.sum(), 3)
        return moved
