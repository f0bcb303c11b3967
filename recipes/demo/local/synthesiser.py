"""A small formant synthesiser: phones in, samples and exact phone boundaries out.

A pulse train shaped by four resonances gives the voiced sound, and a band of noise gives hiss and
bursts. Both are filtered frame by frame in the frequency domain.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

RATE = 16000
HOP = 160  # samples in a step of the control tracks: 10 ms
SILENCE = "SIL"

_WINDOW = np.hanning(2 * HOP + 1)[:-1].astype(np.float32)
_HERTZ = fft.rfftfreq(2 * HOP, 1 / RATE).astype(np.float32)
_BANDWIDTHS = (90, 120, 170, 250)
_FOURTH_FORMANT = 3600


class Sound(NamedTuple):
    """A steady part of a phone. Frequencies are in hertz, for a vocal tract of average length."""

    steps: float
    voicing: float
    f1: float
    f2: float
    f3: float
    hiss: float = 0
    hiss_centre: float = 4000
    hiss_width: float = 2000


def _stop(voicing: float, f2: float, burst_centre: float, burst_steps: float) -> list[Sound]:
    closure = Sound(4, voicing, 220, f2, 2500, 0, burst_centre, 700)
    return [closure, closure._replace(steps=burst_steps, hiss=0.45)]


PHONES = {
    "IY": [Sound(12, 1, 280, 2250, 2950)],
    "IH": [Sound(9, 1, 410, 1950, 2550)],
    "EH": [Sound(10, 1, 550, 1800, 2480)],
    "AE": [Sound(13, 1, 720, 1650, 2420)],
    "AH": [Sound(9, 1, 630, 1200, 2450)],
    "AO": [Sound(13, 1, 560, 850, 2450)],
    "UW": [Sound(13, 1, 310, 900, 2250)],
    "EY": [Sound(8, 1, 500, 1850, 2500), Sound(6, 0.8, 330, 2200, 2750)],
    "AY": [Sound(10, 1, 720, 1200, 2500), Sound(6, 0.8, 400, 1950, 2550)],
    "OW": [Sound(8, 1, 540, 1050, 2350), Sound(6, 0.8, 400, 800, 2300)],
    "W": [Sound(7, 0.5, 300, 620, 2200)],
    "R": [Sound(7, 0.6, 340, 1100, 1450)],
    "L": [Sound(7, 0.5, 340, 1100, 2900)],
    "M": [Sound(8, 0.3, 250, 950, 2150)],
    "N": [Sound(8, 0.3, 250, 1600, 2700)],
    "F": [Sound(10, 0, 340, 1100, 2150, 0.15, 2500, 3000)],
    "V": [Sound(7, 0.25, 240, 1100, 2150, 0.12, 2500, 3000)],
    "TH": [Sound(10, 0, 320, 1400, 2550, 0.13, 6000, 2000)],
    "S": [Sound(11, 0, 320, 1500, 2550, 0.45, 5600, 800)],
    "Z": [Sound(9, 0.25, 240, 1500, 2550, 0.3, 5600, 800)],
    "SH": [Sound(11, 0, 300, 1850, 2700, 0.5, 3100, 700)],
    "P": _stop(0, 900, 900, 5),
    "B": _stop(0.15, 900, 900, 2),
    "T": _stop(0, 1700, 4300, 5),
    "D": _stop(0.15, 1700, 4300, 2),
    "K": _stop(0, 2000, 2000, 5),
    "G": _stop(0.15, 2000, 2000, 2),
    SILENCE: [Sound(16, 0, 500, 1500, 2500)],
}


class Voice(NamedTuple):
    pitch: float
    formant_scale: float
    speed: float
    breathiness: float

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Voice":
        height = rng.uniform()  # a high voice tends to come from a short vocal tract
        return cls(
            pitch=90 * 2.6**height,
            formant_scale=0.92 + 0.2 * height + rng.uniform(-0.03, 0.03),
            speed=rng.uniform(0.8, 1.25),
            breathiness=rng.uniform(0.02, 0.2),
        )


class Segment(NamedTuple):
    phone: str
    start: float
    seconds: float


def speak(
    phones: list[str], voice: Voice, snr_db: float, rng: np.random.Generator
) -> tuple[np.ndarray, list[Segment]]:
    """16-bit samples of the phones in white noise, and the phone boundaries."""
    targets, segments = _plan(phones, voice, rng)
    voicing, hiss = _smooth(targets[:, [0, 4]], 3).T
    formants = _smooth(targets[:, 1:4], 7) * voice.formant_scale
    centre, width = (targets[:, 5:] * voice.formant_scale).T

    length = len(targets) * HOP
    breath = voice.breathiness * rng.standard_normal(length, np.float32)
    pulses = _pulse_train(length, voice.pitch, rng) + breath
    band = np.exp(-0.5 * ((_HERTZ - centre[:, None]) / width[:, None]) ** 2)
    samples = _filter(pulses, _vocal_tract(formants), voicing)
    samples += _filter(rng.standard_normal(length, np.float32), band, hiss)

    samples += samples.std() * 10 ** (-snr_db / 20) * rng.standard_normal(length, np.float32)
    samples *= rng.uniform(0.2, 0.8) * 32767 / np.abs(samples).max()
    return samples.astype(np.int16), segments


def _plan(
    phones: list[str], voice: Voice, rng: np.random.Generator
) -> tuple[np.ndarray, list[Segment]]:
    """A row of targets for each step, with random variation."""
    rows: list[np.ndarray] = []
    segments = []
    for phone in phones:
        start = len(rows)
        for steps, *target in PHONES[phone]:
            count = max(2, round(steps / voice.speed * rng.uniform(0.8, 1.2)))
            rows += [target * rng.normal(1, 0.025, len(target))] * count
        segments.append(Segment(phone, start * HOP / RATE, (len(rows) - start) * HOP / RATE))
    return np.array(rows, np.float32), segments


def _smooth(tracks: np.ndarray, steps: int) -> np.ndarray:
    """Smooth the targets over time, to imitate coarticulation."""
    weights = np.hamming(steps).astype(np.float32)
    padded = np.pad(tracks, ((steps // 2, steps // 2), (0, 0)), mode="edge")
    return sliding_window_view(padded, steps, axis=0) @ (weights / weights.sum())


def _pulse_train(length: int, pitch: float, rng: np.random.Generator) -> np.ndarray:
    """Pulses of unit power, whose pitch wanders and falls."""
    turns = np.linspace(1.1, 0.9, 6) * rng.normal(1, 0.05, 6)
    contour = pitch * np.interp(np.linspace(0, 5, length), range(6), turns)
    periods = np.floor(np.cumsum(contour / RATE))
    return (np.diff(periods, prepend=0) * np.sqrt(RATE / pitch)).astype(np.float32)


def _vocal_tract(formants: np.ndarray) -> np.ndarray:
    """The gain of resonators in series, for each step and frequency."""
    gain = np.ones((len(formants), len(_HERTZ)), np.float32)
    centres = [*formants.T[:, :, None], _FOURTH_FORMANT]
    for centre, bandwidth in zip(centres, _BANDWIDTHS, strict=True):
        gain *= centre**2 / np.sqrt((centre**2 - _HERTZ**2) ** 2 + (bandwidth * _HERTZ) ** 2)
    return gain


def _filter(source: np.ndarray, shapes: np.ndarray, loudness: np.ndarray) -> np.ndarray:
    """Give each step of the source its own spectral shape and loudness, by overlap-add."""
    gains = shapes * (loudness / np.sqrt((shapes**2).mean(axis=1)))[:, None]
    frames = sliding_window_view(np.pad(source, HOP // 2), 2 * HOP)[::HOP]
    shaped = fft.irfft(fft.rfft(frames * np.sqrt(_WINDOW)) * gains) * np.sqrt(_WINDOW)
    joined = np.pad(shaped[:, :HOP], ((0, 1), (0, 0))) + np.pad(shaped[:, HOP:], ((1, 0), (0, 0)))
    return joined.ravel()[HOP // 2 : -HOP // 2]
