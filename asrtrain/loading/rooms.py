"""Multi-condition training: noise, reverberation and narrow bands, simulated on log filterbanks.

A filter's output is a power. Independent sounds add in power, and a room smears power over time, so
neither needs the audio, and both are drawn afresh in every epoch at little cost.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from asrtrain.features.mel import mel_scale
from asrtrain.loading.options import RoomOptions

_NATS_PER_DB = math.log(10) / 10
_SNR_DB = (0, 25)
_RT60 = (0.15, 0.8)  # seconds
_DIRECT_TO_REVERBERANT_DB = (-6, 10)
_TOP_BIN = (0.62, 0.85)  # as a share of the mel scale up to 8 kHz, on which 4 kHz lies at 0.76

Rng = np.random.Generator


class Rooms:
    """`noises` and `responses` are a user's own, as filterbank powers. `speech` gives babble."""

    def __init__(
        self,
        options: RoomOptions,
        frame_shift: float,
        speech: Callable[[Rng], np.ndarray],
        noises: Sequence[np.ndarray] = (),
        responses: Sequence[np.ndarray] = (),
        sample_rate: float = 16000,
    ) -> None:
        self._options, self._shift, self._speech = options, frame_shift, speech
        self._noises, self._responses = noises, responses
        self._mel_ratio = float(mel_scale(8000) / mel_scale(sample_rate / 2))

    def __call__(self, features: np.ndarray, rng: Rng) -> np.ndarray:
        options = self._options
        chances = options.reverb_chance, options.noise_chance, options.narrow_band_chance
        steps = self._reverberant, self._noisy, self._narrow_band
        chosen = [
            step for step, chance in zip(steps, chances, strict=True) if rng.random() < chance
        ]
        if not chosen:
            return features
        power = _power(features)
        for step in chosen:
            power = step(power, rng)
        return np.log(np.maximum(power, 1e-30), dtype=np.float32) + features.max()

    def _reverberant(self, power: np.ndarray, rng: Rng) -> np.ndarray:
        if self._responses and rng.random() < 0.5:
            response = self._responses[int(rng.integers(len(self._responses)))]
        else:
            rt60 = rng.uniform(*_RT60) * np.exp(_curve(power.shape[1], 0.2, rng))
            times = self._shift * np.arange(round(_RT60[1] / self._shift))[:, None]
            response = np.exp(-60 * _NATS_PER_DB * times / rt60)
            response /= response.sum(axis=0)
            response[0] += math.exp(_NATS_PER_DB * rng.uniform(*_DIRECT_TO_REVERBERANT_DB))
        response = response / response.sum(axis=0).mean()
        tail = _convolved(power, response[1:])[: len(power) - 1].clip(min=0)
        result = power * response[0]
        result[1:] += tail * _flutter(tail.shape, rng)
        return result

    def _noisy(self, power: np.ndarray, rng: Rng) -> np.ndarray:
        kinds = [_steady, _steady, _gusts, _bursts, _tones, self._babble]
        own = self._noises and rng.random() < 0.5
        kind = self._own_noise if own else kinds[rng.integers(len(kinds))]
        noise = kind(power.shape, self._shift, rng)
        snr = math.exp(_NATS_PER_DB * rng.uniform(*_SNR_DB))
        return power + noise * (power.mean() / max(noise.mean(), 1e-30) / snr)

    def _babble(self, shape: tuple[int, ...], shift: float, rng: Rng) -> np.ndarray:
        """Backwards, so that no voice in it says a word."""
        voices = [_power(self._speech(rng))[::-1] for _ in range(3)]
        return np.sum(
            [_looped(voice / voice.mean(), shape[0], rng) for voice in voices * 3], axis=0
        )

    def _own_noise(self, shape: tuple[int, ...], shift: float, rng: Rng) -> np.ndarray:
        return _looped(self._noises[int(rng.integers(len(self._noises)))], shape[0], rng)

    def _narrow_band(self, power: np.ndarray, rng: Rng) -> np.ndarray:
        """What is cut off falls to a floor, as it does to the dither in upsampled audio."""
        bins = power.shape[1]
        past_edge = np.arange(bins) - rng.uniform(*_TOP_BIN) * self._mel_ratio * bins
        gain = np.exp(-rng.uniform(3, 12) * past_edge.clip(min=0))
        floor = np.quantile(power, 0.1, axis=0) * math.exp(-rng.uniform(0, 4))
        return power * gain + floor * (1 - gain) * _flutter(power.shape, rng)


def _power(features: np.ndarray) -> np.ndarray:
    return np.exp(features - features.max(), dtype=np.float64)


def _convolved(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Column by column. scipy.signal has this, but takes most of a second to import."""
    size = 1 << (len(first) + len(second)).bit_length()
    return np.fft.irfft(np.fft.rfft(first, size, 0) * np.fft.rfft(second, size, 0), size, 0)


def _steady(shape: tuple[int, ...], shift: float, rng: Rng) -> np.ndarray:
    """From rumble to hiss."""
    tilt = np.linspace(0, rng.uniform(-6, 7), shape[1])
    return np.exp(tilt + _curve(shape[1], 1.0, rng)) * _flutter(shape, rng)


def _gusts(shape: tuple[int, ...], shift: float, rng: Rng) -> np.ndarray:
    """As wind, waves and traffic."""
    knots = 2 + round(shape[0] * shift * rng.uniform(1, 8))
    swell = _curve(shape[0], 1.0, rng, knots)[:, None] * (1 + _curve(shape[1], 0.4, rng))
    return _steady(shape, shift, rng) * np.exp(swell)


def _bursts(shape: tuple[int, ...], shift: float, rng: Rng) -> np.ndarray:
    """Clicks, knocks and chirps over a faint background."""
    envelope, (times, bins) = np.ones(shape), np.ogrid[: shape[0], : shape[1]]
    for _ in range(1 + min(rng.poisson(3 * shape[0] * shift), 50)):
        length, width = math.exp(rng.uniform(-5, -2)) / shift, math.exp(rng.uniform(-3.5, 0))
        in_time = np.exp(-np.square((times - rng.integers(shape[0])) / length))
        in_band = np.exp(-np.square((bins / shape[1] - rng.random()) / width))
        envelope += math.exp(rng.uniform(2, 6)) * in_time * in_band
    return _steady(shape, shift, rng) * envelope


def _tones(shape: tuple[int, ...], shift: float, rng: Rng) -> np.ndarray:
    """Notes and beeps: a few steady peaks at a time, with rests."""
    noise, bins, start = _steady(shape, shift, rng), np.arange(shape[1]), 0
    noise *= 1e-4 / noise.mean()
    while start < shape[0]:
        end = start + max(1, round(rng.uniform(0.1, 1) / shift))
        peaks = rng.uniform(0.05, 0.8, rng.integers(5))[:, None] * shape[1]
        heights = np.exp(rng.uniform(-3, 0, peaks.shape))
        spectrum = (heights * np.exp(-rng.uniform(2, 5) * np.abs(bins - peaks))).sum(axis=0)
        note = noise[start:end]
        note += spectrum * np.exp(-rng.uniform(0, 4) * shift * np.arange(len(note)))[:, None]
        start = end
    return noise


def _flutter(shape: tuple[int, ...], rng: Rng) -> np.ndarray:
    """How the power of a random sound varies from frame to frame: most in narrow, low filters."""
    white = rng.standard_normal((shape[0] + 1, shape[1]), np.float32)
    return np.exp((0.9 * white[1:] + 0.4 * white[:-1]) * np.linspace(0.9, 0.35, shape[1]))


def _curve(length: int, deviation: float, rng: Rng, knots: int = 6) -> np.ndarray:
    return np.interp(
        np.linspace(0, knots - 1, length), range(knots), rng.normal(0, deviation, knots)
    )


def _looped(rows: np.ndarray, length: int, rng: Rng) -> np.ndarray:
    return rows[(rng.integers(len(rows)) + np.arange(length)) % len(rows)]
