"""Fills in report.html: a comparison, then each experiment's training and decodes."""

import base64
import math
from collections.abc import Sequence

import jinja2

from asrtrain.reporting import plots
from asrtrain.reporting.experiments import Experiment, Validation
from asrtrain.reporting.recordings import timelines_of


def page(title: str, experiments: Sequence[Experiment]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("asrtrain", "reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"],
    )
    environment.filters.update(
        base64=lambda content: base64.b64encode(content).decode(),
        percent=lambda fraction, digits=2: f"{fraction:.{digits}%}",
        figure=_figure,
    )
    runs = [(exp.training, plots.colour(n)) for n, exp in enumerate(experiments) if exp.training]
    flags = dict.fromkeys(flag for run, _ in runs for flag in run.options)
    options = [[flag, *(run.options.get(flag, "-") for run, _ in runs)] for flag in flags]
    return environment.get_template("report.html").render(
        title=title,
        experiments=experiments,
        runs=[exp for exp in experiments if exp.training],
        decodes=[(exp, decode) for exp in experiments for decode in exp.decodes],
        differing_options=[row for row in options if len(set(row[1:])) > 1],
        compared_curves=plots.overlaid_curves(runs, plots.COMPARED),
        colour=lambda exp: plots.colour(experiments.index(exp)),
        training_curves=plots.training_curves,
        reliability=plots.reliability,
        timelines_of=timelines_of,
    )


def _figure(row: Validation | None, name: str) -> str:
    if row is None or math.isnan(value := row.figures.get(name, math.nan)):
        return "-"
    if name.endswith("_error"):
        return f"{value:.2%}"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.5g}"
