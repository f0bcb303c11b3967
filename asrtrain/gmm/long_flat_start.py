"""Finding a text in long recordings with no model, by Baum-Welch training from a flat start.

An equal alignment of minutes of speech is wrong nearly everywhere, but not at the two ends. So
training starts on the first and last seconds of each recording, and takes in more with each pass.
A phone is one Gaussian, and all share one covariance. The first model knows only that vowels are
louder than consonants, and pauses quieter than both.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from asrtrain.base.compiled import vector_kernel
from asrtrain.base.logs import progress

FRAME_SECONDS = 0.03
PAUSE = 0  # the unit between words; phones count from 1
NOWHERE = -1

_PASSES = 40
_FIRST_SECONDS = 5.0
_SCALE = 0.4  # of log-likelihoods, as neighbouring frames are not independent
_FLOOR = 10.0  # how far a unit can score below the best, in nats
_PRIOR_FRAMES = 30.0
_FIRST_WEIGHT = 0.5  # of the first model, beside each later one
_SPARE_STATES = 50
_TEXT_BONUS = 0.1  # for each frame, as a weak model fits no text as well as it fits a phone loop
# Probabilities for each frame or word.
_STAY_IN_PAUSE, _PAUSE_AFTER_WORD = 0.93, 0.2
_LEAVE_TEXT, _JOIN_TEXT, _START_OUTSIDE = 1e-6, 1e-3, 1e-3


class RecordingEnd(NamedTuple):
    """The start of a recording, or its end backwards.

    The first column of `frames` is loudness. `words` has the units of more words than they hold.
    """

    frames: np.ndarray
    words: Sequence[Sequence[int]]


class _Chain(NamedTuple):
    """A state for each phone and a pause after each word, with the probabilities of entering it."""

    units: np.ndarray
    stay: np.ndarray
    step: np.ndarray  # from the state before
    leap: np.ndarray  # over a pause


def locate_words(excerpts: Sequence[RecordingEnd], phones_a_frame: float) -> list[np.ndarray]:
    """For each frame of each excerpt, the position of its word, or NOWHERE if that is unsure."""
    size = 1 + max(unit for _, words in excerpts for word in words for unit in word)
    bigrams = np.zeros((size, size))
    for _, words in excerpts:
        phones = np.concatenate(words)
        np.add.at(bigrams, (phones[:-1], phones[1:]), 1)
    vowels = _vowels(bigrams)
    first = [_first_scores(frames[:, 0], vowels) for frames, _ in excerpts]
    speech = float(np.mean(np.concatenate([scores[:, PAUSE] for scores in first]) < 0))
    stay = float(np.clip(1 - phones_a_frame / max(speech, 0.1), 0.3, 0.9))
    chains, loop = [_chain(words, stay) for _, words in excerpts], _phone_loop(bigrams, stay)
    longest, stats = max(len(frames) for frames, _ in excerpts), list[np.ndarray]()
    lengths = np.geomspace(min(longest, _FIRST_SECONDS / FRAME_SECONDS), longest, _PASSES)
    for length in progress(lengths.round().astype(int).tolist(), "Finding the text", "passes"):
        total, found = sum(stats), []
        for number, (excerpt, chain) in enumerate(zip(excerpts, chains, strict=True)):
            frames, scores = excerpt.frames[:length].astype(float), first[number][:length]
            if stats:  # An excerpt's own statistics would confirm its mistakes.
                scores = _FIRST_WEIGHT * scores + _scores(frames, total - stats[number])
            likelihoods = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -_FLOOR))
            size = _SPARE_STATES + len(chain.units) * length // len(excerpt.frames)
            reach = _Chain(*(part[:size] for part in chain))
            posteriors, states = _forward_backward(reach, _over_loop(likelihoods, loop))
            found.append((_stats(frames, posteriors), states))
        stats = [part for part, _ in found]
    return [
        _word_positions(chain)[states] for chain, (_, states) in zip(chains, found, strict=True)
    ]


def _vowels(bigrams: np.ndarray) -> np.ndarray:
    """From 1 for a vowel to -1 for a consonant, in any script: the two tend to alternate."""
    pairs = bigrams + bigrams.T
    np.fill_diagonal(pairs, 0)
    roots = np.sqrt(pairs.sum(axis=1) + 1)
    sides = np.linalg.eigh(pairs / np.outer(roots, roots))[1][:, 0] / roots
    sides /= np.average(np.abs(sides), weights=roots**2)
    # Consonants cluster more, and so are the commoner side.
    return np.clip(sides * -np.sign(np.sign(sides) @ roots**2), -1, 1)


def _first_scores(loudness: np.ndarray, vowels: np.ndarray) -> np.ndarray:
    quiet, loud = np.percentile(loudness, [10, 90])
    level = (loudness - quiet) / max(loud - quiet, 1e-3)
    around = np.lib.stride_tricks.sliding_window_view(np.pad(level, 4, "edge"), 9)
    peak = level - around.mean(axis=1)
    scores = np.outer(np.clip(3 * (level - 0.7) + 6 * peak, -2, 2), vowels) / 2
    scores[:, PAUSE] = -np.clip(10 * (around[:, 3:6].max(axis=1) - 0.35), -3, 3)
    return scores


def _stats(frames: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
    """Sums of [1, x] for each unit, and below them the sums of x times [1, x]."""
    weights = np.hstack([posteriors, frames * posteriors.sum(axis=1, keepdims=True)])
    return weights.T @ np.pad(frames, [(0, 0), (1, 0)], constant_values=1)


def _scores(frames: np.ndarray, stats: np.ndarray) -> np.ndarray:
    dim = frames.shape[1]
    counts, sums, squares = stats[:-dim, :1], stats[:-dim, 1:], stats[-dim:, 1:]
    mean = sums[1:].sum(axis=0) / (counts[1:].sum() + 1)
    means = (sums + _PRIOR_FRAMES * mean) / (counts + _PRIOR_FRAMES)
    within = squares - means.T @ sums - sums.T @ means + means.T @ (counts * means)
    within += _PRIOR_FRAMES * np.diag(frames.var(axis=0) + 1e-6)
    weights = np.linalg.solve(within / (counts.sum() + _PRIOR_FRAMES), means.T)
    return _SCALE * (frames @ weights - (means.T * weights).sum(axis=0) / 2)


def _chain(words: Sequence[Sequence[int]], stay: float) -> _Chain:
    units = np.array([PAUSE, *(unit for word in words for unit in (*word, PAUSE))], np.uint32)
    is_pause = units == PAUSE
    after_pause, leave = np.roll(is_pause, 1), 1 - stay
    step = np.select(
        [is_pause, after_pause], [leave * _PAUSE_AFTER_WORD, 1 - _STAY_IN_PAUSE], leave
    )
    leap = after_pause * leave * (1 - _PAUSE_AFTER_WORD)
    stays = np.where(is_pause, _STAY_IN_PAUSE, stay)
    return _Chain(units, *(part.astype(np.float32) for part in (stays, step, leap)))


def _word_positions(chain: _Chain) -> np.ndarray:
    """For each state, and last for NOWHERE."""
    is_pause = chain.units == PAUSE
    return np.append(np.where(is_pause, NOWHERE, np.cumsum(is_pause) - 1), NOWHERE)


def _phone_loop(bigrams: np.ndarray, stay: float) -> np.ndarray:
    """The transitions of speech that is not in the text."""
    counts = bigrams + bigrams.T + 1e-3
    counts[PAUSE] = counts.sum(axis=0)
    counts[:, PAUSE] = counts.sum(axis=1) * _PAUSE_AFTER_WORD / 4
    stays = np.where(np.arange(len(counts)) == PAUSE, _STAY_IN_PAUSE, stay)
    return np.diag(stays) + counts * ((1 - stays) / counts.sum(axis=1))[:, None]


@vector_kernel
def _over_loop(likelihoods: np.ndarray, loop: np.ndarray) -> np.ndarray:
    """Each frame's likelihoods, divided by what the phone loop expects of it."""
    ratios = np.empty(likelihoods.shape, np.float32)
    expected, joint = np.full(len(loop), 1 / len(loop)), np.empty(len(loop))
    for frame in range(len(likelihoods)):
        total = 0.0
        for unit in range(len(loop)):
            joint[unit], expected[unit] = expected[unit] * likelihoods[frame, unit], 0
            total += joint[unit]
        for unit in range(len(loop)):
            ratios[frame, unit] = likelihoods[frame, unit] / total * (1 + _TEXT_BONUS)
            for following in range(len(loop)):
                expected[following] += joint[unit] / total * loop[unit, following]
    return ratios


@vector_kernel
def _forward_backward(chain: _Chain, ratios: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's posteriors of units, and its likeliest state if one stands out."""
    units, stay, step, leap = chain
    frames, size = len(ratios), len(units)
    join, leave = np.float32(_JOIN_TEXT / size), np.float32(_LEAVE_TEXT)
    alphas, scales = np.zeros((frames + 1, size + 2), np.float32), np.empty(frames, np.float32)
    alphas[0, 2] = 1
    outside, inside, scale = np.float32(_START_OUTSIDE), np.float32(1), np.float32(1)
    for frame in range(frames):
        old, new, row = alphas[frame], alphas[frame + 1], ratios[frame]
        joining, total = outside * join, np.float32(0)
        for s in range(size):
            entering = old[s + 2] * stay[s] + old[s + 1] * step[s] + old[s] * leap[s] + joining
            new[s + 2] = entering * scale * row[units[s]]
            total += new[s + 2]
        outside, inside = (outside * np.float32(1 - _JOIN_TEXT) + inside * leave) * scale, total
        scales[frame], scale = scale, np.float32(1) / (outside + inside)
    posteriors, states = np.zeros(ratios.shape, np.float32), np.full(frames, NOWHERE)
    beta, emitted = np.full(size, scale, np.float32), np.zeros(size + 2, np.float32)
    steps, leaps = np.zeros(size + 2, np.float32), np.zeros(size + 2, np.float32)
    for s in range(size):
        steps[s], leaps[s] = step[s], leap[s]
    outside = scale
    for frame in range(frames - 1, -1, -1):
        alpha, row, best, scale = alphas[frame + 1], ratios[frame], 0.2, scales[frame]
        for s in range(size):
            share = alpha[s + 2] * beta[s]
            if share > 1e-5:
                posteriors[frame, units[s]] += share
                if share > best:
                    best, states[frame] = share, s
        total = np.float32(0)
        for s in range(size):
            emitted[s] = beta[s] * scale * row[units[s]]
            total += emitted[s]
        leaving = outside * scale * leave
        for s in range(size):
            onward = emitted[s + 1] * steps[s + 1] + emitted[s + 2] * leaps[s + 2]
            beta[s] = emitted[s] * stay[s] + onward + leaving
        outside = outside * scale * np.float32(1 - _JOIN_TEXT) + total * join
    return posteriors, states
