"""Numba kernels, all compiled the same way."""

import functools
import inspect
import logging
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import is_jitted

from asrtrain.base.outputs import fingerprint

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile on first use and cache on disk. Kernels release the GIL, so jobs can be threads."""
    return _compiled(function)


def vector_kernel(function: F) -> F:
    """A kernel whose sums may be reordered to use SIMD. Infinities and NaNs still behave."""
    return _compiled(function, fastmath={"reassoc", "contract", "nsz", "arcp"})


def _compiled(function: F, **settings: Any) -> F:
    dispatcher: Any = numba.njit(nogil=True, error_model="numpy", **settings)(function)
    try:
        dispatcher._cache = _Cache(function)
    except RuntimeError:  # numba can write neither beside the source nor in the user's cache
        _warn_of_no_cache()
    return cast(F, dispatcher)


@functools.cache
def _warn_of_no_cache() -> None:
    logging.getLogger(__name__).warning(
        "There is nowhere to keep compiled code, so each run starts slowly. Set NUMBA_CACHE_DIR "
        "to a folder that you can write in."
    )


class _Cache(FunctionCache):
    """What `cache=True` gives, but quicker to load, and aware of changes in other files."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            # numba would first import all that it needs to compile, which takes half a second.
            rtsys.initialize(target_context)
            with self._guard_against_spurious_io_errors():
                return self._load_overload(sig, target_context)
        except (ImportError, AttributeError, EOFError, pickle.UnpicklingError):
            # It is damaged, or names an argument's type that has since moved.
            self.flush()
            return None

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        others = _files_called_from(self._py_func) - {inspect.getfile(self._py_func)}
        stamps = (fingerprint(Path(file)) for file in sorted(others))
        return (*super()._index_key(sig, codegen), *stamps)


def _files_called_from(function: Any) -> set[str]:
    """The source files of a kernel and of all the kernels that are compiled into it."""
    found, waiting = set(), [function]
    while waiting:
        found.add(caller := waiting.pop())
        named = (caller.__globals__.get(name) for name in caller.__code__.co_names)
        waiting += {each.py_func for each in named if is_jitted(each)} - found
    return {inspect.getfile(each) for each in found}
