"""Word confidences: their file, how well they foretell errors, and Platt scaling to mend that."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from asrtrain.base.errors import UserError
from asrtrain.base.files import read_json, write_json, write_lines
from asrtrain.corpus.keyed_files import read_transcripts
from asrtrain.lang.words import is_pause
from asrtrain.scoring.errors import align

CONFIDENCES, CALIBRATION_FILE = "confidences", "calibration.json"

_VERSION = 1
_BINS = 10
_SUREST = 1 - 1e-4  # a lattice with no rival for a word says no more than this
_PULL = 1.0  # towards changing nothing, which decides where words are few or all alike


class JudgedWords(NamedTuple):
    confidences: np.ndarray
    right: np.ndarray

    @classmethod
    def of(cls, directory: Path, references: Mapping[str, Sequence[str]]) -> Self:
        """The words of a directory that decode or rescore wrote, less any pauses."""
        if not (path := directory / CONFIDENCES).is_file():
            raise UserError(f"{directory} has no {CONFIDENCES}. Decode into a new directory.")
        hypotheses, judged = read_transcripts(directory / "text"), []
        for key, fields in read_transcripts(path).items():
            if key not in references or not (words := hypotheses.get(key)):
                continue
            try:
                values = [float(field) for field in fields]
            except ValueError:
                values = []
            if len(values) != len(words):
                raise UserError(f"{path} does not match the text of {key}. Decode again.")
            pairs = align(words, references[key])
            right = [word == said for word, said in pairs if word]
            judged += [
                row[1:] for row in zip(words, values, right, strict=True) if not is_pause(row[0])
            ]
        return cls(*np.array(judged, float).reshape(-1, 2).T)

    def bins(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The number, mean confidence and accuracy of the words in each tenth of the scale."""
        tenths = np.minimum((self.confidences * _BINS).astype(int), _BINS - 1)
        _, bins, counts = np.unique(tenths, return_inverse=True, return_counts=True)
        return (
            counts,
            np.bincount(bins, self.confidences) / counts,
            np.bincount(bins, self.right) / counts,
        )

    @property
    def calibration_error(self) -> float:
        """The expected calibration error (ECE)."""
        counts, confidence, accuracy = self.bins()
        return float(counts @ np.abs(confidence - accuracy) / max(1, counts.sum()))


@dataclass(frozen=True)
class Calibration:
    """A straight line from the log-odds of a word's posterior to those of its being right."""

    slope: float
    offset: float

    def __call__(self, posteriors: ArrayLike) -> np.ndarray:
        return _sigmoid(self.slope * _log_odds(posteriors) + self.offset)

    def applied(self, words: JudgedWords) -> JudgedWords:
        return words._replace(confidences=self(words.confidences))

    @classmethod
    def fit(cls, words: JudgedWords) -> Self:
        """Logistic regression. The slope stays positive, so that the words keep their order."""
        from scipy.optimize import minimize

        log_odds = _log_odds(words.confidences)

        def loss(line: np.ndarray) -> float:
            z = line[0] * log_odds + line[1]
            prior = _PULL * math.dist(line, (1, 0)) ** 2 / 2
            return (np.logaddexp(0, z) - words.right * z).sum() + prior

        line = minimize(loss, (1, 0), bounds=[(0.01, None), (None, None)]).x
        return cls(*line.round(4).tolist())

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        return cls(float(stored["slope"]), float(stored["offset"]))

    @classmethod
    def read(cls, directory: Path) -> Self:
        if not (path := directory / CALIBRATION_FILE).is_file():
            raise UserError(f"{directory} has no {CALIBRATION_FILE}. Run calibrate on it.")
        try:
            return cls.from_json(read_json(path, "calibration", _VERSION))
        except (KeyError, TypeError, ValueError) as error:
            raise UserError(f"{path} is damaged ({error}). Run calibrate again.") from None

    def write(self, directory: Path) -> None:
        write_json(directory / CALIBRATION_FILE, "calibration", _VERSION, vars(self))


def write_confidences(directory: Path, rows: Iterable[tuple[str, Sequence[float]]]) -> None:
    """A number for each word of `text`."""
    lines = (" ".join([key, *(f"{value:.5f}" for value in values)]) for key, values in rows)
    write_lines(directory / CONFIDENCES, lines)


def _log_odds(probabilities: ArrayLike) -> np.ndarray:
    clipped = np.clip(np.asarray(probabilities, float), 1 - _SUREST, _SUREST)
    return np.log(clipped / (1 - clipped))


def _sigmoid(log_odds: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -log_odds))
