"""Fills in report.html: a comparison, then each experiment's training and decodes."""

import math
from collections.abc import Sequence

from asrtrain.reporting import plots
from asrtrain.reporting.experiments import Experiment, Validation
from asrtrain.reporting.recordings import add_audio, timelines_of
from asrtrain.reporting.templates import render


def page(title: str, experiments: Sequence[Experiment], embed_audio: bool) -> str:
    runs = [(exp.training, plots.colour(n)) for n, exp in enumerate(experiments) if exp.training]
    flags = dict.fromkeys(flag for run, _ in runs for flag in run.options)
    options = [[flag, *(run.options.get(flag, "-") for run, _ in runs)] for flag in flags]
    decodes = [(exp, decode) for exp in experiments for decode in exp.decodes]
    timelines = {decode: timelines_of(decode) for _, decode in decodes if decode.worst}
    if embed_audio:
        add_audio([by_key.values() for by_key, _ in timelines.values()])
    return render(
        "report.html",
        {"figure": _figure},
        title=title,
        experiments=experiments,
        runs=[exp for exp in experiments if exp.training],
        decodes=decodes,
        differing_options=[row for row in options if len(set(row[1:])) > 1],
        compared_curves=plots.overlaid_curves(runs, plots.COMPARED),
        colour=lambda exp: plots.colour(experiments.index(exp)),
        training_curves=plots.training_curves,
        reliability=plots.reliability,
        timelines_of=timelines,
    )


def _figure(row: Validation | None, name: str) -> str:
    if row is None or math.isnan(value := row.figures.get(name, math.nan)):
        return "-"
    if name.endswith("_error"):
        return f"{value:.2%}"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.5g}"
