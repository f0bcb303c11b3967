"""Finding by their sound the copies of a recording that names and folders do not give away."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np

from asrtrain.base.errors import UserError
from asrtrain.corpus.audio import read_audio
from asrtrain.corpus.audio_source import AudioSource

_MOST_PADDING = 0.1  # seconds that a codec may add
_RATE, _FRAME = 4000, 200  # Codecs and telephones keep the waveform below 2 kHz.
_SECONDS_HEARD = 3.0
_LEAST_CORRELATION = 0.9
_MOST_COMPARED = 2000


def same_sounds(
    said: Mapping[AudioSource, tuple[str, ...]], seconds: Mapping[AudioSource, float]
) -> Iterator[tuple[AudioSource, AudioSource]]:
    """(copy, original) pairs. Only files with the same words and length are read."""
    by_words = defaultdict(list)
    for source in sorted(said, key=seconds.__getitem__):
        if said[source] and source.path:
            by_words[said[source]].append(source)
    for sources in (sources for sources in by_words.values() if len(sources) > 1):
        gaps = np.diff([seconds[source] for source in sources])
        for run in np.split(np.arange(len(sources)), 1 + np.flatnonzero(gaps > _MOST_PADDING)):
            for first in range(0, len(run) - 1, _MOST_COMPARED):
                alike = [sources[at] for at in run[first : first + _MOST_COMPARED]]
                with suppress(UserError):  # It was readable a moment ago, and is reported if used.
                    yield from _pairs(alike, min(seconds[alike[0]], _SECONDS_HEARD))


def _pairs(
    sources: Sequence[AudioSource], seconds: float
) -> Iterator[tuple[AudioSource, AudioSource]]:
    """Waveforms are compared only with the earlier one whose loudness varies most alike."""
    waves = np.zeros((len(sources), _FRAME * int(seconds * _RATE / _FRAME + 1)), np.float32)
    for wave, source in zip(waves, sources, strict=True):
        samples = read_audio(source, _RATE, 0.0, seconds)[0][: len(wave)]
        wave[: len(samples)] = (samples - samples.mean()) / (samples.std() or 1)
    waves /= np.linalg.norm(waves, axis=1, keepdims=True).clip(1)
    loudness = np.linalg.norm(waves.reshape(len(waves), -1, _FRAME), axis=2)
    nearest = np.tril(loudness @ loudness.T, -1).argmax(axis=1)
    for at in range(1, len(sources)):
        padded = np.pad(waves[nearest[at]], round(_MOST_PADDING * _RATE))
        if np.abs(np.correlate(padded, waves[at])).max() >= _LEAST_CORRELATION:
            yield sources[at], sources[nearest[at]]
