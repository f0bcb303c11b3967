"""A step's signature and options as a command line."""

import argparse
import inspect
from pathlib import Path
from typing import Any, NoReturn, get_origin

import configargparse

from asrtrain.base.conf_files import standard_key
from asrtrain.base.errors import UsageError, suggest
from asrtrain.base.options import Option, by_key
from asrtrain.steps.step import Step

COMMON_KEYS = ("help", "config", "log-level", "log-file")


class _Parser(configargparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}.\n{self.format_usage().strip()}")


def usage(name: str, step: Step[Any]) -> str:
    arguments = (
        argument.upper() + ("..." if get_origin(kind) is list else "")
        for argument, kind in step.arguments.items()
    )
    return f"asrtrain {name} [options] {' '.join(arguments)}"


def parse_command_line(name: str, step: Step[Any], words: list[str]) -> dict[str, Any]:
    """The keywords for a call of the step, and the two log settings."""
    options = by_key(step.defaults)
    flags, arguments = _separate(name, words, options)
    parser = _build_parser(name, step, list(options.values()))
    return vars(parser.parse_args([*flags, "--", *arguments] if arguments else flags))


def _separate(
    name: str, words: list[str], options: dict[str, Option]
) -> tuple[list[str], list[str]]:
    """Flags in the form --key=value, and the arguments, wherever they stood.

    As in Kaldi, a bare boolean flag means true and leaves the next argument alone.
    """
    flags: list[str] = []
    arguments: list[str] = []
    rest = list(words)
    while rest and (word := rest.pop(0)) != "--":
        if not word.startswith("--"):
            (flags if word == "-h" else arguments).append(word)
            continue
        given, equals, value = word[2:].partition("=")
        key = standard_key(given)
        if key not in options and key not in COMMON_KEYS:
            hint = suggest(key, [*options, *COMMON_KEYS], "--")
            raise UsageError(f"Unknown option --{key}.{hint} See asrtrain {name} --help.")
        if key == "help":
            return ["--help"], []
        if not equals:
            value = _take_value(key, rest, key in options and options[key].kind is bool)
        flags.append(f"--{key}={value}")
    return flags, arguments + rest


def _take_value(key: str, rest: list[str], boolean: bool) -> str:
    if boolean:
        return rest.pop(0) if rest and rest[0].lower() in ("true", "false") else "true"
    if not rest:
        raise UsageError(f"--{key} needs a value.")
    return rest.pop(0)


def _build_parser(name: str, step: Step[Any], options: list[Option]) -> _Parser:
    parser = _Parser(
        usage=usage(name, step),
        description=inspect.getdoc(step),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    for argument, kind in step.arguments.items():
        count = "+" if get_origin(kind) is list else None
        parser.add_argument(argument, metavar=argument.upper(), nargs=count, help=argparse.SUPPRESS)
    parser.add_argument(
        "--config",
        action="append",
        metavar="FILE",
        help="a conf file of --key=value lines; later files, then flags, override earlier ones",
    )
    parser.add_argument(
        "--log-level",
        default="info",
        choices=("debug", "info", "warning", "error"),
        help="how much to log (default: info)",
    )
    parser.add_argument("--log-file", type=Path, default=None, metavar="FILE", help="also log here")
    titles = dict.fromkeys(option.group for option in options)
    groups = {title: parser.add_argument_group(title) for title in titles}
    for option in options:
        about = f"{option.about} ({option.expects}; default: {option.text() or 'empty'})"
        groups[option.group].add_argument(
            f"--{option.key}",
            action="append" if option.repeated else "store",
            metavar="VALUE",
            help=about.replace("%", "%%"),
        )
    return parser
