"""The page's pictures. Names, ids and transcripts stay out of them, in the page's own text."""

import io
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import imsave
from matplotlib.ticker import MaxNLocator, PercentFormatter

from asrtrain.reporting.experiments import Training
from asrtrain.scoring.confidences import JudgedWords

_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#8c564b", "#222222", "#999933")
_REJECTED = "#d1242f"
COMPARED = {
    "valid_loss": "Held-out loss",
    "valid_error": "Held-out error",
    "train_loss": "Training loss",
    "learning_rate": "Learning rate",
}
_STYLE = {
    "text.parse_math": False,
    "text.usetex": False,
    "svg.hashsalt": "asrtrain",
    "svg.fonttype": "none",
    "font.family": "sans-serif",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
}


def colour(number: int) -> str:
    return _COLOURS[number % len(_COLOURS)]


def training_curves(training: Training) -> Iterator[tuple[str, bytes]]:
    """One run's plots, each as a description and an SVG."""
    for name in ("loss", "error"):
        if has_curve(training, f"train_{name}") or has_curve(training, f"valid_{name}"):
            yield f"The {name} by epoch", score_curves(training, name)
    titles = {"learning_rate": "Learning rate", "speed": f"Throughput in {training.unit}/s"}
    yield from overlaid_curves([(training, colour(0))], titles)


def overlaid_curves(
    runs: Sequence[tuple[Training, str]], titles: dict[str, str]
) -> Iterator[tuple[str, bytes]]:
    for name, title in titles.items():
        if any(has_curve(run, name) for run, _ in runs):
            yield title, overlaid(runs, name, title)


def score_curves(training: Training, name: str) -> bytes:
    """The loss or the error on both sets, with the schedule's decisions marked."""
    history = training.history
    side = "valid" if has_curve(training, f"valid_{name}") else "train"
    epochs, scores = np.array(_epochs(training)), _heights(training, f"{side}_{name}")
    rejected = np.array([row.decision == "rejected" for row in history])
    with _plot(name.capitalize(), output := io.BytesIO()) as axes:
        for number, (key, label) in enumerate([("valid", "held-out"), ("train", "training")]):
            if has_curve(training, f"{key}_{name}"):
                _draw(axes, training, f"{key}_{name}", colour(number), label)
        for number, epoch in enumerate(row.epoch for row in history if row.rate_lowered):
            label = "" if number else "rate lowered"
            axes.axvline(epoch, color="#bbbbbb", linestyle=":", zorder=0, label=label)
        if rejected.any():
            # An epoch that diverged has no height, and is marked at the top.
            heights = np.where(np.isfinite(scores), scores, axes.get_ylim()[1])[rejected]
            axes.plot(epochs[rejected], heights, "x", color=_REJECTED, mew=2, label="rejected")
        if best := training.best:
            score = best.figures.get(f"{side}_{name}", math.nan)
            axes.plot(best.epoch, score, "o", color="black", mfc="none", ms=9, label="saved")
        if name == "error":
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.legend()
    return output.getvalue()


def overlaid(trainings: Sequence[tuple[Training, str]], name: str, title: str) -> bytes:
    """One figure of one or more runs, with a colour for each."""
    with _plot(title, output := io.BytesIO()) as axes:
        for training, shade in trainings:
            _draw(axes, training, name, shade)
        rates = [rate for training, _ in trainings for rate in training.curve(name) if rate > 0]
        if name == "learning_rate" and rates and max(rates) > 100 * min(rates):
            axes.set_yscale("log")
            axes.yaxis.set_major_formatter("{x:.3g}")
        elif name.endswith("error"):
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        elif name in ("speed", "learning_rate"):
            axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
    return output.getvalue()


def reliability(confidences: dict[str, JudgedWords]) -> bytes:
    """How often words are right against how sure they are. A dot's area is its share of them."""
    with _plot("Reliability of confidences", output := io.BytesIO()) as axes:
        axes.plot([0, 1], [0, 1], color="#bbbbbb", linestyle=":")
        for number, (name, words) in enumerate(confidences.items()):
            counts, confidence, accuracy = words.bins()
            label = f"{name}, ECE {words.calibration_error:.3f}"
            axes.plot(confidence, accuracy, color=colour(number), label=label)
            axes.scatter(confidence, accuracy, 300 * counts / counts.sum(), color=colour(number))
        axes.set(xlabel="Confidence", ylabel="Words that are right")
        for axis in axes.xaxis, axes.yaxis:
            axis.set_major_locator(MaxNLocator(5))
            axis.set_major_formatter(PercentFormatter(1))
        axes.legend()
    return output.getvalue()


def has_curve(training: Training, name: str) -> bool:
    return bool(np.isfinite(training.curve(name)).any())


def spectrogram(frames: np.ndarray) -> bytes:
    """A PNG with a pixel for each frame and bin."""
    low, high = np.percentile(frames, [2, 99.9])
    output = io.BytesIO()
    imsave(output, frames.T, low, high, "magma", "png", "lower", metadata={"Software": None})  # type: ignore[dict-item]
    return output.getvalue()


@contextmanager
def _plot(title: str, output: io.BytesIO) -> Iterator[Axes]:
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(5.2, 2.9))
        axes = figure.add_axes((0.13, 0.15, 0.84, 0.75), xlabel="Epoch")
        axes.set_title(title, loc="left", fontweight="bold")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        yield axes
        figure.savefig(output, format="svg", metadata={"Date": None, "Creator": None})


def _epochs(training: Training) -> list[float]:
    return [row.epoch for row in training.history]


def _heights(training: Training, name: str) -> np.ndarray:
    """A curve without the rejected losses that are so large that they would flatten the rest."""
    values = np.array(training.curve(name))
    kept = values[[row.decision != "rejected" for row in training.history]]
    if name.endswith("_loss") and np.isfinite(kept).any():
        values[values > 2 * np.nanmax(np.abs(kept))] = np.nan
    return values


def _draw(axes: Axes, training: Training, name: str, shade: str, label: str | None = None) -> None:
    axes.plot(_epochs(training), _heights(training, name), ".-", color=shade, ms=4, label=label)
