"""The public surface as lines of text, each a fact that users may rely on.

`python -m tests.compatibility.surface` adds the new facts to surface.txt, and never removes one.
"""

import importlib.util
import inspect
import re
import subprocess
from pathlib import Path
from typing import Literal, get_args, get_origin

import asrtrain
from asrtrain.base.options import by_key
from asrtrain.cli.arguments import COMMON_KEYS, usage
from asrtrain.decoder.options import SearchOptions
from asrtrain.nnet.options import BUILT_IN
from asrtrain.steps import COMMANDS
from asrtrain.training.api import FitOptions
from tests.conftest import ROOT

RECORD = Path(__file__).with_name("surface.txt")
API_PAGE = ROOT / "docs/api.md"

STEPS = {name: getattr(asrtrain, command.function) for name, command in COMMANDS.items()}
OPTIONS = {
    owner: by_key(defaults)
    for owner, defaults in {
        **{name: step.defaults for name, step in STEPS.items()},
        "fit": FitOptions(),
        "Recogniser": SearchOptions(),
    }.items()
}
# Users' wav.scp files name the first, and the recipes that they copied name the others.
STORED_MODULES = (
    "asrtrain.corpus.as_wav",
    "asrtrain.lang.borrowed_words",
    "asrtrain.scoring.final_system",
    "asrtrain.scoring.results",
)


def recorded():
    return set(RECORD.read_text().splitlines()) if RECORD.exists() else set()


def current():
    return {*_commands(), *_options(), *_python(), *_recipes(), *_files()}


def broken(facts):
    """Those of the facts that no longer hold. A wider range or a new parameter breaks none."""
    return sorted(fact for fact in facts - current() if not _is_widened(fact))


def trains(owner):
    return owner.startswith("train-") or owner in ("pretrain", "adapt-lm", "fit")


def documented_attributes():
    """Each class in the API page's table, with the names listed beside it."""
    rows = re.findall(r"^\| `([A-Z]\w+)` \|[^|]*\|(.*)\|$", API_PAGE.read_text(), re.MULTILINE)
    return {name: re.findall(r"`(\w+)[`(]", cell) for name, cell in rows}


def _commands():
    yield from (f"command * --{key}" for key in COMMON_KEYS)
    for name, step in STEPS.items():
        yield f"command {name} {usage(name, step).partition('[options] ')[2]}"
        for argument, kind in step.arguments.items():
            if kind == Path | None:
                yield f"command {name} takes none for {argument.upper()}"
    yield from (f"network {name}" for name in BUILT_IN)


def _options():
    for owner, options in OPTIONS.items():
        for key, option in options.items():
            unset = [option.unset] if option.optional else []
            values = [*_examples(option.kind, option), *unset]
            yield f"option {owner} --{key} takes {' '.join(values)}"
            if option.repeated:
                yield f"option {owner} --{key} repeats"
            if option.text() and not trains(owner) and owner != "Recogniser":
                yield f"option {owner} --{key} defaults to {option.text()}"


def _examples(kind, option):
    """Every choice, or values at both ends of the range."""
    if get_origin(kind) is Literal:
        return [str(choice) for choice in get_args(kind)]
    if get_origin(kind) is tuple:
        items = _examples(get_args(kind)[0], option)
        return items if option.repeated else [",".join(items)]
    if kind not in (int, float):
        return ["true", "false"] if kind is bool else [kind.__name__.lower()]
    limits, step = option.limits, 1 if kind is int else 1e-6
    low = limits["above"] + step if "above" in limits else limits.get("at least", -1e9)
    high = limits["below"] - step if "below" in limits else limits.get("at most", 1e9)
    return [str(kind(round(end, 6))) for end in (low, high)]


def _python():
    yield from (f"python {name}" for name in asrtrain.__all__)
    for name in ["fit", "Recogniser", *(each.function for each in COMMANDS.values())]:
        yield from _calls(name)
    for name, attributes in documented_attributes().items():
        kind = getattr(asrtrain, name)
        for attribute in attributes:
            if _has(kind, attribute):
                yield f"python {name}.{attribute}"
            if inspect.isfunction(getattr(kind, attribute, None)):
                yield from _calls(f"{name}.{attribute}")


def _has(kind, attribute):
    fields = inspect.get_annotations(kind)
    assigned = f"self.{attribute} =" in inspect.getsource(kind)
    return hasattr(kind, attribute) or attribute in fields or assigned


def _parameters(name):
    """The names of the required, the positional and the keyword-only parameters."""
    target = asrtrain
    for part in name.split("."):
        target = getattr(target, part)
    named = [
        each
        for each in inspect.signature(target).parameters.values()
        if each.name != "self" and each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
    ]
    return (
        [each.name for each in named if each.default is each.empty],
        [each.name for each in named if each.kind is each.POSITIONAL_OR_KEYWORD],
        [each.name for each in named if each.kind is each.KEYWORD_ONLY],
    )


def _calls(name):
    required, positional, keywords = _parameters(name)
    yield from (f"python {name}({', '.join(names)})" for names in (required, positional))
    yield from (f"python {name}({keyword}=)" for keyword in keywords)


def _recipes():
    conf = str(ROOT / "conf/dnn.conf")
    values = {"N": "1", "true": "true", "false": "false", "cuda": "cuda"}
    for script in ROOT.glob("recipes/*/run.sh"):
        recipe = f"recipe {script.parent.name}"
        flags = dict(re.findall(r"(?:^  |\()(--[\w-]+) (\w+)", _bash(script, "--help"), re.M))
        yield from (f"{recipe} {flag}" for flag in [*flags, "--list"])
        # With every flag, to show that the script takes what its help lists.
        given = [f"{flag}={values.get(kind, conf)}" for flag, kind in flags.items()]
        _bash(script, *given, "--list")
        from_scratch = (flag for flag in given if not flag.startswith(("--init=", "--align-only=")))
        for line in _bash(script, *from_scratch, "--list").splitlines():
            number, first_word = re.findall(r"\w+", line)[:2]
            yield " ".join([recipe, "stage", number, first_word, *re.findall(r"--[\w-]+", line)])


def _bash(*words):
    return subprocess.run(["bash", *words], stdout=subprocess.PIPE, text=True, check=True).stdout


def _files():
    for pattern in ("conf/*.conf", "recipes/*/conf/*.conf", "utils/*.pl", "utils/parse_options.sh"):
        yield from (f"file {path.relative_to(ROOT)}" for path in ROOT.glob(pattern))
    yield from (f"module {name}" for name in STORED_MODULES if importlib.util.find_spec(name))


def _is_widened(fact):
    try:
        if found := re.fullmatch(r"option (\S+) --(\S+) takes (.*)", fact):
            for value in found[3].split():
                OPTIONS[found[1]][found[2]].parse(value)
            return True
        if found := re.fullmatch(r"python ([\w.]+)\(([\w, ]*)\)", fact):
            given, (required, positional, _) = re.findall(r"\w+", found[2]), _parameters(found[1])
            return positional[: len(given)] == given and set(required) <= set(given)
    except (AttributeError, KeyError, ValueError):
        pass
    return False


if __name__ == "__main__":
    RECORD.write_text("".join(f"{fact}\n" for fact in sorted(recorded() | current())))
