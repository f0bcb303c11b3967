"""Writes options.md from the commands' own declarations. A test checks that the page is current."""

import html
import inspect
import itertools
from collections.abc import Iterator
from pathlib import Path

import asrtrain
from asrtrain.base.options import Option, by_key
from asrtrain.cli.arguments import usage
from asrtrain.steps import COMMANDS

PAGE = Path(__file__).with_name("options.md")

INTRODUCTION = """\
# Commands and options

`python docs/generate_options.py` writes this page from the code. `asrtrain COMMAND --help` shows
the same.

An option is a flag (`--num-mel-bins=40` or `--num-mel-bins 40`), a line of a conf file, and a
keyword of the Python function (`num_mel_bins=40`). Every command also takes these:

| Option | Meaning |
|---|---|
| `--config FILE` | A conf file. Later files override earlier ones, and flags override them all |
| `--log-level LEVEL` | `debug`, `info` (the default), `warning` or `error` |
| `--log-file FILE` | Also append the log to this file |
"""


def cell(text: str) -> str:
    return html.escape(text, quote=False).replace("|", "\\|").replace("*", "\\*")


def table(options: list[Option]) -> Iterator[str]:
    yield from ("", "| Option | Default | Takes | Meaning |", "|---|---|---|---|")
    for each in options:
        default = f"`{each.text()}`" if each.text() else ""
        yield f"| `--{each.key}` | {default} | {cell(each.expects)} | {cell(each.about)} |"


def section(name: str) -> Iterator[str]:
    step = getattr(asrtrain, COMMANDS[name].function)
    yield from ("", f"## {name}", "", "```text", usage(name, step), "", inspect.getdoc(step), "```")
    options = list(by_key(step.defaults).values())
    for group in dict.fromkeys(each.group for each in options):
        yield from ("", f"**{group}**")
        yield from table([each for each in options if each.group == group])


def render() -> str:
    lines = [INTRODUCTION, "| Topic | Commands |", "|---|---|"]
    for topic, commands in itertools.groupby(COMMANDS.values(), lambda command: command.topic):
        links = ", ".join(f"[{each.name}](#{each.name})" for each in commands)
        lines.append(f"| {topic} | {links} |")
    for name in COMMANDS:
        lines += section(name)
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), "utf-8")
