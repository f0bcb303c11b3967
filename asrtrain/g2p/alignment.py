"""Which phones each letter of a word stands for, learned by expectation maximisation."""

from collections.abc import Sequence

import numpy as np

from asrtrain.base.compiled import kernel

# A letter and its phones, of which a silent letter has none.
Graphone = tuple[str, tuple[str, ...]]

_ITERATIONS = 5
# At first, by the number of phones: one is the likeliest.
_INITIAL_WEIGHTS = (0.3, 1.0, 0.1)
_MAX_PHONES = 8  # for one letter, as in W
_MAX_LETTERS = 100


def align(entries: Sequence[tuple[str, tuple[str, ...]]]) -> list[list[Graphone] | None]:
    """The graphones of each (word, phones), one for every character of the word.

    An entry gets None if it has no letters, over 100 of them, or over 8 phones for each.
    """
    usable = [
        position
        for position, (word, phones) in enumerate(entries)
        if 0 < len(word) <= _MAX_LETTERS and len(phones) <= _MAX_PHONES * len(word)
    ]
    alignments: list[list[Graphone] | None] = [None] * len(entries)
    if not usable:
        return alignments
    lengths = iter(_best_lengths([entries[position] for position in usable]).tolist())
    shared: dict[Graphone, Graphone] = {}  # saves most of the memory
    for position in usable:
        word, phones = entries[position]
        graphones, start = [], 0
        for letter, length in zip(word, lengths, strict=False):
            graphone = letter, phones[start : start + length]
            graphones.append(shared.setdefault(graphone, graphone))
            start += length
        alignments[position] = graphones
    return alignments


def _best_lengths(entries: Sequence[tuple[str, tuple[str, ...]]]) -> np.ndarray:
    """The number of phones of every letter, in all the words one after another."""
    index: dict[str, int] = {}
    letters = np.array([ord(letter) for word, _ in entries for letter in word], np.int64)
    phones = [index.setdefault(phone, len(index)) for _, phones in entries for phone in phones]
    # Letters, phones, and the most phones for a letter: two, unless the word needs more.
    shapes = np.array([(len(w), len(p), max(2, -(-len(p) // len(w)))) for w, p in entries])
    cells, sizes = _lattices(letters, np.array(phones, np.int64), shapes)
    weights = np.array(_INITIAL_WEIGHTS)[np.minimum(sizes, 2)]
    for _ in range(_ITERATIONS):
        counts = _expected_counts(cells, shapes, weights)
        weights = np.maximum(counts / counts.sum(), 1e-30)
    return _viterbi(cells, shapes, np.log(weights))


@kernel
def _lattices(
    letters: np.ndarray, phones: np.ndarray, shapes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The graphones that each entry could use, and the number of phones in each graphone.

    An entry's cell [i, j, k] gives letter i the k phones from j on. It is -1 if no path does so.
    """
    cells = np.full((shapes[:, 0] * (shapes[:, 1] + 1) * (shapes[:, 2] + 1)).sum(), -1, np.int32)
    # A trie: a graphone is a shorter one and a phone, or else -1 and a letter.
    ids = {(-1, -1): 0}
    sizes = [0]
    cell = 0
    for n, m, widest in shapes:
        for i in range(n):
            for j in range(min(m, i * widest) + 1):
                graphone = -1
                for k in range(min(widest, m - j) + 1):
                    key = (graphone, phones[j + k - 1] if k else letters[i])
                    graphone = ids.setdefault(key, len(sizes))
                    if graphone == len(sizes):
                        sizes.append(k)
                    if m - j - k <= (n - i - 1) * widest:
                        cells[cell + j * (widest + 1) + k] = graphone
            cell += (m + 1) * (widest + 1)
        letters, phones = letters[n:], phones[m:]
    return cells, np.array(sizes)


@kernel
def _expected_counts(cells: np.ndarray, shapes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """How often each graphone is used, by the forward-backward algorithm."""
    counts = np.zeros(len(weights))
    for n, m, widest in shapes:
        lattice = cells[: n * (m + 1) * (widest + 1)].reshape(n, m + 1, widest + 1)
        cells = cells[lattice.size :]
        alpha, scales = _forward(lattice, weights)
        beta = np.zeros((n + 1, m + 1))
        beta[n, m] = 1
        for i in range(n - 1, -1, -1):
            for j in range(m + 1):
                for k in range(widest + 1):
                    if lattice[i, j, k] >= 0 and alpha[i, j] > 1e-200:
                        rest = weights[lattice[i, j, k]] * scales[i] * beta[i + 1, j + k]
                        beta[i, j] += rest
                        counts[lattice[i, j, k]] += alpha[i, j] * rest
    return counts


@kernel
def _forward(lattice: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The forward probabilities, and the scale that keeps each letter's from underflowing."""
    n, columns, widths = lattice.shape
    alpha, scales = np.zeros((n + 1, columns)), np.zeros(n)
    alpha[0, 0] = 1
    for i in range(n):
        for j in range(columns):
            for k in range(widths):
                if lattice[i, j, k] >= 0:
                    alpha[i + 1, j + k] += alpha[i, j] * weights[lattice[i, j, k]]
        scales[i] = 1 / alpha[i + 1].sum()
        for j in range(columns):
            alpha[i + 1, j] *= scales[i]
    return alpha, scales


@kernel
def _viterbi(cells: np.ndarray, shapes: np.ndarray, log_weights: np.ndarray) -> np.ndarray:
    lengths = np.empty(shapes[:, 0].sum(), np.int64)
    done = 0
    for n, m, widest in shapes:
        lattice = cells[: n * (m + 1) * (widest + 1)].reshape(n, m + 1, widest + 1)
        cells = cells[lattice.size :]
        best, taken = np.full((n + 1, m + 1), -np.inf), np.zeros((n + 1, m + 1), np.int64)
        best[0, 0] = 0
        for i in range(n):
            for j in range(m + 1):
                for k in range(widest + 1):
                    if lattice[i, j, k] >= 0:
                        score = best[i, j] + log_weights[lattice[i, j, k]]
                        # Rounding must not decide which letter of a double one is silent.
                        if score > best[i + 1, j + k] + 1e-9:
                            best[i + 1, j + k], taken[i + 1, j + k] = score, k
        for i in range(n, 0, -1):
            lengths[done + i - 1] = taken[i, m]
            m -= taken[i, m]
        done += n
    return lengths
