"""Kaldi's Levenshtein alignment for long texts, 64 cells at a time and in little memory.

Myers's bit-parallel algorithm (JACM 46, 1999) keeps the differences between neighbouring cells. A
strip is 64 reference tokens against all of the hypothesis. Only some strips' top edges are kept,
and the way back computes the others again.
"""

from collections.abc import Sequence

import numpy as np

from asrtrain.base.compiled import kernel

_STRIP = 64
_EDGES_KEPT = 64  # at each level of the recursion


def align_long(reference: Sequence[str], hypothesis: Sequence[str]) -> list[tuple[str, str]]:
    """An empty string marks a gap. A tie goes to an insertion, then a deletion, as in Kaldi."""
    ids = {token: number for number, token in enumerate({*reference, *hypothesis})}
    ref, hyp = (np.array([ids[token] for token in side], int) for side in (reference, hypothesis))
    matches = np.zeros(len(ids), np.uint64)
    across, down = np.empty((2, len(hyp)), np.uint64)
    pairs: list[tuple[str, str]] = []

    def below(first: int, end: int, edge: np.ndarray) -> np.ndarray:
        return _advance(ref[first:end], hyp, edge, matches, across, down)

    def walk_back(first: int, end: int, edge: np.ndarray) -> int:
        """From row `end` and the last column of `edge`, to the column where it meets `first`."""
        column = len(edge)
        if end - first > _STRIP:
            step = _STRIP * -((first - end) // (_STRIP * _EDGES_KEPT))
            edges = {first: edge}
            for row in range(first + step, end, step):
                edges[row] = below(row - step, row, edges[row - step])
            for row in reversed(edges):
                column = walk_back(row, min(row + step, end), edges[row][:column])
            return column
        below(first, end, edge)
        while end > first:
            bit = 1 << (end - first - 1)
            inserted = column > 0 and int(across[column - 1]) & bit
            deleted = not inserted and (column == 0 or int(down[column - 1]) & bit)
            end, column = end - (not inserted), column - (not deleted)
            pairs.append(
                ("" if inserted else reference[end], "" if deleted else hypothesis[column])
            )
        return column

    column = walk_back(0, len(ref), np.ones(len(hyp), np.int8))
    return [("", token) for token in hypothesis[:column]] + pairs[::-1]


@kernel
def _advance(
    ref: np.ndarray,
    hyp: np.ndarray,
    top: np.ndarray,
    matches: np.ndarray,
    across: np.ndarray,
    down: np.ndarray,
) -> np.ndarray:
    """The differences along the bottom edge, from those along the top. `matches` is all zeros.

    For the last strip, `across` and `down` get the cells that cost one more than the cell to their
    left, and than the one above.
    """
    edge, one, last = top.copy(), np.uint64(1), np.uint64(_STRIP - 1)
    for first in range(0, len(ref), _STRIP):
        strip = ref[first : first + _STRIP]
        for row, token in enumerate(strip):
            matches[token] |= one << np.uint64(row)
        pv, mv = ~np.uint64(0), np.uint64(0)  # Myers's names: plus and minus, vertical
        for column in range(len(edge)):
            plus, minus = np.uint64(edge[column] > 0), np.uint64(edge[column] < 0)
            xv, eq = matches[hyp[column]] | mv, matches[hyp[column]] | minus
            xh = (((eq & pv) + pv) ^ pv) | eq
            ph, mh = mv | ~(xh | pv), pv & xh
            across[column], edge[column] = ph, np.int8(ph >> last) - np.int8(mh >> last)
            ph, mh = ph << one | plus, mh << one | minus
            pv, mv = mh | ~(xv | ph), ph & xv
            down[column] = pv
        for token in strip:
            matches[token] = 0
    return edge
