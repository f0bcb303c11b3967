"""What makes a function a command."""

import functools
import inspect
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Generic, TypeVar, get_args, get_origin, get_type_hints, overload

from asrtrain.base.conf_files import resolve
from asrtrain.base.errors import UserError
from asrtrain.base.options import with_values

R = TypeVar("R")


class Step(Generic[R]):
    """Decorates `def command(input: Path, ..., output: Path, options: SomeOptions)`.

    The parameters before `options` are the command's arguments: each a Path, a str, a list of
    them, or a `Path | None`, for which users may write none. The docstring is its help. What it
    returns is printed, item by item if it is an iterator.

    Python callers pass options as keywords, and conf files as `config`. They get a list in place
    of an iterator, so that the work is done when the call returns.

    Options with a method `inherited_defaults` take their defaults from it, as --init needs.
    """

    def __init__(self, function: Callable[..., R]) -> None:
        functools.update_wrapper(self, function)
        self._function = function
        self.arguments = get_type_hints(function)
        self.arguments.pop("return")
        self.defaults = self.arguments.pop("options")()
        parameter = inspect.Parameter
        self.__signature__ = inspect.Signature(
            [
                *(parameter(name, parameter.POSITIONAL_OR_KEYWORD) for name in self.arguments),
                parameter("config", parameter.KEYWORD_ONLY, default=()),
                parameter("options", parameter.VAR_KEYWORD),
            ]
        )

    @overload
    def __call__(self: "Step[Iterator[str]]", *arguments: Any, **keywords: Any) -> list[str]: ...
    @overload
    def __call__(self, *arguments: Any, **keywords: Any) -> R: ...
    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        result = self.start(*arguments, **keywords)
        return list(result) if isinstance(result, Iterator) else result

    def start(self, *arguments: Any, **keywords: Any) -> R:
        """A call whose iterator stays lazy, so that the command line prints as results come."""
        given = self.__signature__.bind(*arguments, **keywords)
        given.apply_defaults()
        values = given.arguments
        confs = _convert(list[Path], values["config"])
        options = resolve(self.defaults, confs, values["options"])
        if hasattr(options, "inherited_defaults"):
            defaults = with_values(self.defaults, options.inherited_defaults())
            options = resolve(defaults, confs, values["options"])
        converted = [_convert(kind, values[name]) for name, kind in self.arguments.items()]
        return self._function(*converted, options)


def _convert(kind: Any, given: Any) -> Any:
    if get_origin(kind) is list:
        items = [given] if isinstance(given, str | os.PathLike) else given
        return [_convert(get_args(kind)[0], item) for item in items]
    if kind == Path | None:
        return None if given is None or str(given) == "none" else _convert(Path, given)
    if given == "":
        # Path("") is the working directory, which an unset shell variable never means.
        raise UserError("An argument is empty. Check the variables in the command line.")
    return kind(os.fspath(given))
