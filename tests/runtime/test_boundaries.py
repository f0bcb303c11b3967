from itertools import pairwise

import numpy as np
import pytest

from asrtrain.decoder.word_times import TimedWord
from asrtrain.runtime.boundaries import SpectralChange
from asrtrain.runtime.transcripts import end_of


def refined(samples, rate, edges, start=0.0, blocks=1):
    """The edges of a tier of phones, and the one word that holds them."""
    phones = [TimedWord("p", start + a, b - a, 1) for a, b in pairwise(edges)]
    word = TimedWord("w", start + edges[0], edges[-1] - edges[0], 1)
    change = SpectralChange(np.array_split(samples.astype(np.float32), blocks), rate)
    assert sum(map(len, change)) == len(samples)
    phones, (word,) = change.refined([phones, [word]], start)
    assert (word.start, end_of(word)) == pytest.approx((phones[0].start, end_of(phones[-1])))
    assert [end_of(p) for p in phones[:-1]] == pytest.approx([p.start for p in phones[1:]])
    return np.array([*(phone.start for phone in phones), end_of(word)]) - start


@pytest.mark.parametrize("rate", [8000, 22050])
def test_boundaries_move_to_where_the_sound_changes(rate):
    random = np.random.default_rng(0)
    truth = np.cumsum(random.uniform(0.08, 0.15, 250))
    time = np.arange(round((truth[-1] + 0.1) * rate)) / rate
    pitch = np.array([400, 1100, 2600])[truth.searchsorted(time) % 3]
    samples = 3000 * np.sin(2 * np.pi * pitch * time) + random.normal(0, 100, len(time))
    given = truth + random.choice([-0.015, 0.015], len(truth))
    found = refined(samples, rate, given, start=7.0000625)
    assert np.abs(found - truth).mean() < 0.005
    assert found == pytest.approx(refined(samples, rate, given, blocks=37))


@pytest.mark.parametrize("seconds", [0.03, 1])
def test_in_digital_silence_they_stay(seconds):
    edges = np.array([0, 0.3, 0.6, 1]) * seconds
    assert refined(np.zeros(round(16000 * seconds)), 16000, edges) == pytest.approx(edges, abs=1e-3)


def test_short_phones_beside_a_click_keep_their_order():
    samples = np.zeros(16000)
    samples[8000:8010] = 30000
    assert np.diff(refined(samples, 16000, np.arange(0.45, 0.55, 0.01))).min() >= 0.004
