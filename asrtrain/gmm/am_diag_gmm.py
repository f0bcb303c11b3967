"""A mixture of diagonal Gaussians for each pdf, and the scoring of frames by them.

A frame x is scored through its moments [1, x, x * x]. A Gaussian's log density is their dot product
with one row of coefficients, and its sufficient statistics are their weighted sum.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from asrtrain.base.compiled import vector_kernel
from asrtrain.decoder.viterbi import Advance, Trellis, advance
from asrtrain.graph.training_graphs import StateGraph
from asrtrain.tables.objects import ObjectReader, ObjectWriter

_SIMD_WIDTH = 16
# A Gaussian this far below the best of its mixture, in nats, is left out of the sum.
_NEGLIGIBLE = 10.0
_BLOCK_SCORES = 1 << 19


def moment_width(dim: int) -> int:
    return -(-(1 + 2 * dim) // _SIMD_WIDTH) * _SIMD_WIDTH


def moments_of(frames: np.ndarray) -> np.ndarray:
    """[1, x, x * x] for each frame, padded with zeros to whole SIMD vectors."""
    dim = frames.shape[1]
    moments = np.zeros((len(frames), moment_width(dim)), np.float32)
    moments[:, 0] = 1
    moments[:, 1 : 1 + dim] = frames
    moments[:, 1 + dim : 1 + 2 * dim] = frames * frames
    return moments


def means_and_variances(stats: np.ndarray, dim: int) -> tuple[np.ndarray, np.ndarray]:
    """Of sums of moments, along the last axis. Both are zero where nothing was counted."""
    averages = stats[..., 1 : 1 + 2 * dim] / np.maximum(stats[..., :1], 1e-10)
    means = averages[..., :dim]
    return means, averages[..., dim:] - means**2


@dataclass(frozen=True, eq=False)
class AmDiagGmm:
    """Kaldi's class of this name. Pdf p has the Gaussians offsets[p] up to offsets[p + 1]."""

    offsets: np.ndarray
    weights: np.ndarray
    means: np.ndarray
    variances: np.ndarray

    @classmethod
    def single(cls, means: np.ndarray, variances: np.ndarray) -> "AmDiagGmm":
        return cls(np.arange(len(means) + 1), np.ones(len(means)), means, variances)

    @property
    def num_pdfs(self) -> int:
        return len(self.offsets) - 1

    @property
    def dim(self) -> int:
        return self.means.shape[1]

    @cached_property
    def coefficients(self) -> np.ndarray:
        dim, precisions = self.dim, 1 / self.variances
        spread = np.log(2 * np.pi * self.variances) + self.means**2 * precisions
        rows = np.zeros((len(self.weights), moment_width(dim)), np.float32)
        rows[:, 0] = np.log(self.weights) - spread.sum(axis=1) / 2
        rows[:, 1 : 1 + dim] = self.means * precisions
        rows[:, 1 + dim : 1 + 2 * dim] = -precisions / 2
        return rows

    def log_likelihoods(self, moments: np.ndarray) -> np.ndarray:
        """Frames x pdfs."""
        result = np.empty((len(moments), self.num_pdfs), np.float32)
        for block in self._blocks(len(moments)):
            _sum_mixtures(moments[block] @ self.coefficients.T, self.offsets, result[block])
        return result

    def best_gaussian_scores(self, moments: np.ndarray) -> np.ndarray:
        """For each frame, a close lower bound of the best log-likelihood of any pdf."""
        blocks = (moments[block] @ self.coefficients.T for block in self._blocks(len(moments)))
        return np.concatenate([scores.max(axis=1) for scores in blocks])

    def advancing(self, moments: np.ndarray) -> Advance:
        """Scores only the pdfs that a search has within its beam."""
        coefficients, offsets = self.coefficients, self.offsets
        return lambda graph, trellis: _search(graph, trellis, moments, coefficients, offsets)

    def empty_stats(self) -> np.ndarray:
        return np.zeros(self.coefficients.shape)

    def accumulate(
        self,
        moments: np.ndarray,
        pdfs: np.ndarray,
        stats: np.ndarray,
        weights: np.ndarray | None = None,
    ) -> np.ndarray:
        """Share each frame among the Gaussians of its pdf. Returns the frames' log-likelihoods."""
        log_likelihoods = np.empty(len(pdfs), np.float32)
        weights = np.ones(len(pdfs), np.float32) if weights is None else weights
        _accumulate(moments, pdfs, weights, self.coefficients, self.offsets, stats, log_likelihoods)
        return log_likelihoods

    def aligned_scores(self, moments: np.ndarray, pdfs: np.ndarray) -> np.ndarray:
        """Each frame's log-likelihood under its own pdf."""
        return self.accumulate(moments, pdfs, np.zeros((0, 0)))

    def _blocks(self, num_frames: int) -> list[slice]:
        size = max(32, _BLOCK_SCORES // len(self.weights))
        return [slice(start, start + size) for start in range(0, num_frames, size)]

    @classmethod
    def read_from(cls, reader: ObjectReader) -> "AmDiagGmm":
        reader.expect("<DIMENSION>")
        dim = reader.int32()
        reader.expect("<NUMPDFS>")
        pdfs = [_read_mixture(reader, dim) for _ in range(reader.int32())]
        if not pdfs:
            raise reader.error("the GMM has no pdfs")
        weights, scaled_means, precisions = (
            np.concatenate(parts, dtype=np.float64) for parts in zip(*pdfs, strict=True)
        )
        offsets = np.cumsum([0, *(len(pdf[0]) for pdf in pdfs)])
        return cls(offsets, weights, scaled_means / precisions, 1 / precisions)

    def write_to(self, writer: ObjectWriter) -> None:
        writer.token("<DIMENSION>")
        writer.int32(self.dim)
        writer.token("<NUMPDFS>")
        writer.int32(self.num_pdfs)
        for rows in map(slice, self.offsets, self.offsets[1:]):
            writer.token("<DiagGMM>")
            writer.token("<GCONSTS>")
            writer.vector(self.coefficients[rows, 0])
            writer.token("<WEIGHTS>")
            writer.vector(self.weights[rows])
            writer.token("<MEANS_INVVARS>")
            writer.matrix(self.means[rows] / self.variances[rows])
            writer.token("<INV_VARS>")
            writer.matrix(1 / self.variances[rows])
            writer.token("</DiagGMM>")


def _read_mixture(reader: ObjectReader, dim: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    reader.expect("<DiagGMM>")
    reader.expect("<GCONSTS>")
    reader.vector()
    reader.expect("<WEIGHTS>")
    weights = reader.vector()
    reader.expect("<MEANS_INVVARS>")
    scaled_means = reader.matrix()
    reader.expect("<INV_VARS>")
    precisions = reader.matrix()
    reader.expect("</DiagGMM>")
    parts = weights, scaled_means, precisions
    if not len(weights) or not scaled_means.shape == precisions.shape == (len(weights), dim):
        raise reader.error("the parts of a Gaussian mixture differ in size")
    if not all(np.isfinite(p).all() for p in parts) or min(weights.min(), precisions.min()) <= 0:
        raise reader.error("a Gaussian mixture has an impossible weight, mean or variance")
    return parts


@vector_kernel
def _log_sum(scores: np.ndarray, first: int, end: int) -> float:
    best = scores[first]
    for index in range(first + 1, end):
        best = max(best, scores[index])
    total = np.float32(0)
    for index in range(first, end):
        if scores[index] == best:
            total += np.float32(1)
        elif scores[index] > best - _NEGLIGIBLE:
            total += np.exp(scores[index] - best)
    return best + np.log(total)


@vector_kernel
def _score_gaussians(
    moments: np.ndarray, frame: int, coefficients: np.ndarray, first: int, end: int, out: np.ndarray
) -> None:
    for gaussian in range(first, end):
        total = np.float32(0)
        for column in range(moments.shape[1]):
            total += coefficients[gaussian, column] * moments[frame, column]
        out[gaussian] = total


@vector_kernel
def _sum_mixtures(scores: np.ndarray, offsets: np.ndarray, out: np.ndarray) -> None:
    for frame in range(len(scores)):
        row = scores[frame]
        for pdf in range(len(offsets) - 1):
            out[frame, pdf] = _log_sum(row, offsets[pdf], offsets[pdf + 1])


@vector_kernel
def _search(
    graph: StateGraph,
    trellis: Trellis,
    moments: np.ndarray,
    coefficients: np.ndarray,
    offsets: np.ndarray,
) -> None:
    scores = np.empty(len(coefficients), np.float32)
    log_likelihoods = np.empty(len(offsets), np.float32)
    scored_at = np.zeros(len(offsets), np.int32)
    for frame in range(len(moments)):
        for token in range(trellis.counts[0]):
            state = trellis.tokens[token, 0]
            for arc in range(graph.first_arcs[state], graph.first_arcs[state + 1]):
                pdf = graph.pdfs[arc]
                if scored_at[pdf] <= frame:
                    scored_at[pdf] = frame + 1
                    first, end = offsets[pdf], offsets[pdf + 1]
                    _score_gaussians(moments, frame, coefficients, first, end, scores)
                    log_likelihoods[pdf] = _log_sum(scores, first, end)
        advance(graph, trellis, log_likelihoods)


@vector_kernel
def _accumulate(
    moments: np.ndarray,
    pdfs: np.ndarray,
    weights: np.ndarray,
    coefficients: np.ndarray,
    offsets: np.ndarray,
    stats: np.ndarray,
    log_likelihoods: np.ndarray,
) -> None:
    scores = np.empty(len(coefficients), np.float32)
    for frame in range(len(pdfs)):
        first, end = offsets[pdfs[frame]], offsets[pdfs[frame] + 1]
        _score_gaussians(moments, frame, coefficients, first, end, scores)
        total = log_likelihoods[frame] = _log_sum(scores, first, end)
        for gaussian in range(first, min(end, len(stats))):
            if scores[gaussian] > total - _NEGLIGIBLE:
                share = weights[frame] * np.exp(scores[gaussian] - total)
                for column in range(moments.shape[1]):
                    stats[gaussian, column] += share * moments[frame, column]
