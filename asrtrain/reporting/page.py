"""The page: a comparison, then each experiment's training and decodes."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from asrtrain.reporting import plots
from asrtrain.reporting.decodes import decode_section, rate_text
from asrtrain.reporting.experiments import Decode, Experiment, Training, Validation
from asrtrain.reporting.markup import Html, folded, image, join, note, table, tag

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = Html("""
body { font: 15px/1.45 system-ui, sans-serif; color: #1f2328; background: white;
  max-width: 1060px; margin: 0 auto; padding: 0 20px 40px; overflow-wrap: break-word }
h2 { border-bottom: 1px solid #d0d7de; margin-top: 1.8em }
h4 { margin: 1em 0 .3em }
a { color: inherit }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: 14px }
th, td { text-align: left; padding: 3px 18px 3px 0; border-bottom: 1px solid #eaeef2 }
summary { cursor: pointer; margin: .4em 0; font-weight: 600 }
code { background: #f3f5f7; padding: 1px 5px; border-radius: 4px }
figure { margin: 12px 0 22px }
figure p { margin: 2px 0 }
.note { color: #656d76; font-size: 13px }
.wide { overflow-x: auto; margin-bottom: 8px }
.pair { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(420px, 100%), 1fr));
  gap: 8px 20px; margin-top: 10px }
.pair > img { width: 100% }
.swatch { display: inline-block; width: 10px; height: 10px; margin-right: 6px; border-radius: 5px }
.range { position: relative; width: 240px; height: 14px; border-left: 1px solid #999 }
.range i { position: absolute; top: 4px; height: 6px; opacity: .4 }
.range b { position: absolute; height: 14px; width: 3px }
.timeline { position: relative; height: 136px }
.timeline img { width: 100%; height: 110px }
.timeline bdi { position: absolute; top: 112px; box-sizing: border-box; overflow: hidden;
  border: 1px solid #8c959f; font-size: 12px; line-height: 20px; text-align: center;
  white-space: nowrap }
.alignment { display: flex; flex-wrap: wrap; gap: 4px 2px; font-size: 13px }
.alignment bdi { display: block; padding: 0 5px }
.wrong { background: #ffe0de; color: #a40e26 }
""")


def page(title: str, experiments: Sequence[Experiment]) -> str:
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", **{"http-equiv": "Content-Security-Policy", "content": _POLICY}),
        tag("title", title),
        tag("style", _STYLE),
    )
    sections = [tag("h1", title), *_error_rates(experiments), *_comparison(experiments)]
    for number, experiment in enumerate(experiments):
        sections += _experiment(number, experiment)
    return "<!DOCTYPE html>\n" + tag("html", head, tag("body", *sections), lang="en")


def _label(number: int, experiment: Experiment) -> Html:
    swatch = tag("span", kind="swatch", style=f"background:{plots.colour(number)}")
    return join([swatch, tag("a", experiment.name, href=f"#experiment-{number}")])


def _error_rates(experiments: Sequence[Experiment]) -> Iterator[Html]:
    decodes = [(n, each, decode) for n, each in enumerate(experiments) for decode in each.decodes]
    if not decodes:
        return
    decodes.sort(key=lambda entry: (entry[2].directory.name, entry[2].measure))
    scale = max(decode.interval[1] for *_, decode in decodes) or 1
    rows = (
        (
            decode.directory.name,
            _label(number, experiment),
            f"{decode.measure} {rate_text(decode)}",
            _range(decode, scale, plots.colour(number)),
            f"{decode.counts.errors} / {decode.counts.words}",
        )
        for number, experiment, decode in decodes
    )
    yield tag("h2", "Results")
    yield table(("Decode", "Experiment", "Error rate (95% interval)", "", "Errors"), rows)


def _range(decode: Decode, scale: float, colour: str) -> Html:
    low, high = (end / scale for end in decode.interval)
    return tag(
        "div",
        tag("i", style=f"left:{low:.1%};width:{high - low:.1%};background:{colour}"),
        tag("b", style=f"left:{min(1, decode.counts.rate / scale):.1%};background:{colour}"),
        kind="range",
    )


def _comparison(experiments: Sequence[Experiment]) -> Iterator[Html]:
    runs = [(n, _label(n, x), x.training) for n, x in enumerate(experiments) if x.training]
    if len(runs) < 2:
        return
    yield tag("h2", "Training compared")
    names = ("Parameters", "Epochs", "Time", "State")
    rows = ((label, *_best_figures(run), *map(run.facts.get, names)) for _, label, run in runs)
    yield table(("Experiment", "Held-out loss", "Held-out error", *names), rows)
    coloured = [(run, plots.colour(number)) for number, _, run in runs]
    titles = {
        "valid_loss": "Held-out loss",
        "valid_error": "Held-out error",
        "train_loss": "Training loss",
        "learning_rate": "Learning rate",
    }
    yield tag("div", *_overlaid(coloured, titles), kind="pair")
    keys = dict.fromkeys(key for *_, run in runs for key in run.options)
    values = {key: [_option(run.options.get(key, "-")) for *_, run in runs] for key in keys}
    if differing := [(f"--{key}", *row) for key, row in values.items() if len(set(row)) > 1]:
        yield tag("h4", "Options that differ")
        yield table(("", *(label for _, label, _ in runs)), differing)


def _best_figures(training: Training) -> Iterator[str]:
    figures = training.best.figures if training.best else {}
    return (_figure(name, figures.get(name, math.nan)) for name in ("valid_loss", "valid_error"))


def _overlaid(runs: Sequence[tuple[Training, str]], titles: dict[str, str]) -> Iterator[Html]:
    for name, title in titles.items():
        if any(plots.has_curve(run, name) for run, _ in runs):
            yield image(plots.overlaid(runs, name, title), "image/svg+xml", title)


def _experiment(number: int, experiment: Experiment) -> Iterator[Html]:
    yield tag("h2", experiment.name, id=f"experiment-{number}")
    if experiment.training:
        yield from _training(experiment.training)
    elif not experiment.decodes:
        yield note("It has no training history and no scored decode.")
    yield from map(note, experiment.notes)
    for decode in experiment.decodes:
        yield from decode_section(decode)


def _training(training: Training) -> Iterator[Html]:
    yield table(list(training.facts), [list(training.facts.values())])
    curves = [
        image(plots.score_curves(training, name), "image/svg+xml", f"The {name} by epoch")
        for name in ("loss", "error")
        if any(plots.has_curve(training, f"{side}_{name}") for side in ("train", "valid"))
    ]
    titles = {"learning_rate": "Learning rate", "speed": f"Throughput in {training.unit}/s"}
    yield tag("div", *curves, *_overlaid([(training, plots.colour(0))], titles), kind="pair")
    spent: Counter[str] = Counter()
    for row in training.history:
        spent.update(row.profile)
    if spent:
        yield note("Seconds: " + ", ".join(f"{phase} {x:.1f}" for phase, x in spent.items()))
    yield folded("History", _history(training.history))
    options = ((f"--{key}", _option(value)) for key, value in sorted(training.options.items()))
    yield folded("Options", table(("Option", "Value"), options))


def _history(history: list[Validation]) -> Html:
    names = max(([*row.figures] for row in history), key=len, default=[])
    rows = (
        (
            f"{row.epoch:g}",
            *(_figure(name, row.figures.get(name, math.nan)) for name in names),
            f"{row.decision}: {row.reason}",
        )
        for row in history
    )
    return table(("epoch", *(name.replace("_", " ") for name in names), "decision"), rows)


def _figure(name: str, value: float) -> str:
    if math.isnan(value):
        return "-"
    if name.endswith("_error"):
        return f"{value:.2%}"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.5g}"


def _option(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(str, value))
    if isinstance(value, bool):
        return str(value).lower()
    return "unset" if value is None else str(value)
