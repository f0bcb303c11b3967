"""Options, each declared once as a field of a frozen dataclass.

A field that is itself such a dataclass is a group. Groups nest in code, and users see one flat
list of names: the same in flags, conf files and Python keywords.
"""

import dataclasses
import math
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

T = TypeVar("T")

_BOOLEANS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


def option(
    default: T,
    about: str,
    *,
    at_least: float | None = None,
    above: float | None = None,
    at_most: float | None = None,
    below: float | None = None,
    unset: str = "none",
    repeated: bool = False,
    affects_result: bool = True,
    suits: str | None = None,
    alias: str | None = None,
) -> T:
    """Declare an option. Its type is bool, int, float, str, Path, a Literal or a tuple of these.

    In `X | None`, users write None as `unset`. A tuple is written with commas, unless it is
    `repeated`: then each flag adds an item. An option that does not affect the result, such as a
    job count, makes nothing stale when it changes.

    A command may give an option a default of its own. If that only `suits` the command's value of
    another option, then a user who changes the other one gets the `default` declared here.

    `alias` is Kaldi's name for the option, or "1/name" if Kaldi's is the reciprocal.
    """
    limits = {"at least": at_least, "above": above, "at most": at_most, "below": below}
    facts = {
        "about": about,
        "limits": {word: limit for word, limit in limits.items() if limit is not None},
        "unset": unset,
        "repeated": repeated,
        "affects_result": affects_result,
        "suits": suits,
        "alias": alias,
        "declared_default": default,
    }
    return dataclasses.field(default=default, metadata=facts)


def auto(about: str, **facts: Any) -> Any:
    """Declare an `X | None` option that is None, written as auto, until a user gives it."""
    return option(None, about, unset="auto", **facts)


@dataclasses.dataclass(frozen=True)
class NoOptions:
    """For a command or an output that has none."""


@dataclasses.dataclass(frozen=True)
class Option:
    """One declared option, with its value in the options object that it was read from."""

    name: str
    key: str
    annotation: Any
    value: Any
    group: str
    about: str
    limits: Mapping[str, float]
    unset: str
    repeated: bool
    affects_result: bool
    suits: str | None
    alias: str | None
    declared_default: Any
    reciprocal: bool = False

    @property
    def optional(self) -> bool:
        return get_origin(self.annotation) in (Union, UnionType)

    @property
    def kind(self) -> Any:
        """The annotation without its `| None`."""
        if self.optional:
            return next(part for part in get_args(self.annotation) if part is not NoneType)
        return self.annotation

    @property
    def expects(self) -> str:
        """What a valid value is, in words."""
        limits = " and ".join(f"{word} {limit:g}" for word, limit in self.limits.items())
        words = f"{_describe(self.kind, self.repeated)} {limits}".strip()
        return f"{words}, or {self.unset}" if self.optional else words

    def parse(self, given: Any) -> Any:
        """The value of a flag's text or a Python argument. Raises ValueError if it is invalid."""
        try:
            if self.optional and (given is None or given in (self.unset, "")):
                return None
            if get_origin(self.kind) is not tuple:
                return self._parse_item(self.kind, given)
            item_kind = get_args(self.kind)[0]
            return tuple(self._parse_item(item_kind, item) for item in self._items(given))
        except (ValueError, TypeError, KeyError):
            raise ValueError(f"--{self.key} must be {self.expects}, not {given!r}.") from None

    def text(self) -> str:
        """The value as a conf file has it."""
        if self.value is None:
            return self.unset
        items = self.value if isinstance(self.value, tuple) else [self.value]
        return ",".join(
            str(item).lower() if isinstance(item, bool) else str(item) for item in items
        )

    def _items(self, given: Any) -> list[Any]:
        if isinstance(given, list | tuple):
            return list(given)
        if isinstance(given, str) and not self.repeated:
            return [item.strip() for item in given.split(",")] if given else []
        return [given]

    def _parse_item(self, kind: Any, given: Any) -> Any:
        if get_origin(kind) is Literal:
            return {str(choice): choice for choice in get_args(kind)}[str(given)]
        if kind is bool:
            return _BOOLEANS[str(given).lower()]
        if kind in (str, Path):
            return kind(os.fspath(given))
        number = kind(str(given))
        low, high = self.limits.get("at least", -math.inf), self.limits.get("at most", math.inf)
        above, below = self.limits.get("above", -math.inf), self.limits.get("below", math.inf)
        if not (low <= number <= high and above < number < below):
            raise ValueError
        return 1 / number if self.reciprocal else number


def _describe(kind: Any, repeated: bool) -> str:
    if get_origin(kind) is Literal:
        return "one of " + ", ".join(str(choice) for choice in get_args(kind))
    if get_origin(kind) is tuple:
        item = _describe(get_args(kind)[0], repeated)
        return f"{item}, repeatable" if repeated else f"a list with commas, each {item}"
    words = {bool: "true or false", int: "an integer", float: "a number", Path: "a path"}
    return words.get(kind, "text")


def declared(options: Any) -> Iterator[Option]:
    """Every option of an options object and of its groups, in order of declaration."""
    annotations = get_type_hints(type(options))
    title = type(options).__doc__ or ""
    for field in dataclasses.fields(options):
        value = getattr(options, field.name)
        if dataclasses.is_dataclass(value):
            yield from declared(value)
        else:
            key, group = field.name.replace("_", "-"), title.splitlines()[0].rstrip(".")
            yield Option(field.name, key, annotations[field.name], value, group, **field.metadata)


def by_key(options: Any) -> dict[str, Option]:
    """The options under every key that users may write. Records hold no aliases."""
    known = {}
    for opt in declared(options):
        known[opt.key] = opt
        if opt.alias:
            key = opt.alias.removeprefix("1/")
            alias = dataclasses.replace(opt, key=key, about=f"Kaldi's name for --{opt.key}")
            known[key] = alias if key == opt.alias else _inverted(alias, opt.key)
    return known


def _inverted(opt: Option, of: str) -> Option:
    limits = {"at least": 1 / opt.limits["at most"], "at most": 1 / opt.limits["at least"]}
    value, about = opt.value and 1 / opt.value, f"as in Kaldi: 1 / --{of}"
    return dataclasses.replace(opt, value=value, about=about, limits=limits, reciprocal=True)


def with_values(options: T, values: Mapping[str, Any]) -> T:
    """A copy in which the named options, in whichever group, have these parsed values."""
    changes = {}
    for field in dataclasses.fields(options):  # type: ignore[arg-type]
        value = getattr(options, field.name)
        if dataclasses.is_dataclass(value):
            changes[field.name] = with_values(value, values)
        elif field.name in values:
            changes[field.name] = values[field.name]
    return dataclasses.replace(options, **changes)  # type: ignore[type-var]


def to_record(options: Any, result_only: bool = False) -> dict[str, Any]:
    """The options as flat JSON values, to be stored or handed to a job."""
    chosen = (opt for opt in declared(options) if opt.affects_result or not result_only)
    return {opt.key: _plain(opt.value) for opt in chosen}


def from_record(kind: type[T], record: Mapping[str, Any]) -> T:
    """Undo `to_record`. An option that the record lacks keeps its default."""
    stored = (opt for opt in declared(kind()) if opt.key in record)
    return with_values(kind(), {opt.name: opt.parse(record[opt.key]) for opt in stored})


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return str(value) if isinstance(value, Path) else value
