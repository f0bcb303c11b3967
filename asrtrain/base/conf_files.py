"""Kaldi's conf files, and the order in which defaults, confs and flags apply."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from asrtrain.base.errors import UserError, suggest
from asrtrain.base.files import read_lines
from asrtrain.base.options import Option, by_key, declared, with_values

T = TypeVar("T")

_SETTING = re.compile(r"--([\w-]+)\s*(?:=\s*(.*))?")


def resolve(defaults: T, confs: Sequence[Path], overrides: Mapping[str, Any]) -> T:
    """Apply each conf file to the defaults in turn, and then the overrides."""
    known = by_key(defaults)
    layers = [list(_read_settings(conf)) for conf in confs]
    layers.append([("", name, value) for name, value in overrides.items()])
    values: dict[str, Any] = {}
    for settings in layers:
        values |= _parse_layer(settings, known)
    changed = {o.name for o in declared(defaults) if values.get(o.name, o.value) != o.value}
    unsuited = {o.name: o.declared_default for o in known.values() if o.suits in changed}
    return with_values(defaults, unsuited | values)


def standard_key(name: str) -> str:
    return name.lower().replace("_", "-")


def _read_settings(conf: Path) -> Iterator[tuple[str, str, str]]:
    for number, line in read_lines(conf):
        if not (text := line.partition("#")[0].strip()):
            continue
        place = f"{conf}:{number}: "
        if not (setting := _SETTING.fullmatch(text)):
            raise UserError(f"{place}expected --key=value, not {text[:80]!r}.")
        yield place, setting[1], "true" if setting[2] is None else setting[2]


def _parse_layer(
    settings: Sequence[tuple[str, str, Any]], known: Mapping[str, Option]
) -> dict[str, Any]:
    values: dict[str, Any] = {}
    keys: dict[str, str] = {}
    for place, name, given in settings:
        key = standard_key(name)
        if key == "config":
            raise UserError(f"{place}a conf file cannot name another. Give --config twice instead.")
        if key not in known:
            raise UserError(f"{place}unknown option --{key}.{suggest(key, known, '--')}")
        option = known[key]
        if (first := keys.setdefault(option.name, key)) != key:
            raise UserError(f"{place}--{first} and --{key} set the same thing. Give only one.")
        try:
            value = option.parse(given)
        except ValueError as error:
            raise UserError(f"{place}{error}") from None
        values[option.name] = values.get(option.name, ()) + value if option.repeated else value
    return values
