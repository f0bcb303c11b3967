"""Numba kernels, all compiled the same way."""

import functools
import inspect
import logging
import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import is_jitted

from asrtrain.base.outputs import fingerprint

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F, **settings: Any) -> F:
    """Compile on first use and cache on disk. Kernels release the GIL, so jobs can be threads."""
    jit = functools.partial(numba.njit, function, nogil=True, error_model="numpy", **settings)
    dispatcher = jit()
    try:
        dispatcher._cache = _SafeCache(function, jit(cache=True)._cache, dispatcher._cache)
    except Exception:
        _warn_of_no_cache()
    return cast(F, dispatcher)


def vector_kernel(function: F) -> F:
    """A kernel whose sums may be reordered to use SIMD. Infinities and NaNs still behave."""
    return kernel(function, fastmath={"reassoc", "contract", "nsz", "arcp"})


@functools.cache
def _warn_of_no_cache() -> None:
    logging.getLogger(__name__).warning(
        "Cannot cache compiled code, so each run starts slowly. Set NUMBA_CACHE_DIR to a "
        "writable folder, or install the numba that utils/constraints.txt names."
    )


class _SafeCache:
    """Numba's disk cache, with every failure turned into a miss.

    Plain `cache=True` fails on a full disk or a corrupt file, and ignores changes in other files.
    Numba has no public hook for these, so any call that we do not know goes to its null cache.
    """

    def __init__(self, function: Any, disk: Any, null: Any) -> None:
        self._function, self._disk, self._null = function, disk, null
        # For zlib's checksum: corrupt machine code would crash the process.
        impl, reduce, rebuild = disk._impl, disk._impl.reduce, disk._impl.rebuild
        impl.reduce = lambda code: zlib.compress(numba.core.serialize.dumps(reduce(code)), 0)
        impl.rebuild = lambda context, data: rebuild(context, pickle.loads(zlib.decompress(data)))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._null, name)

    def load_overload(self, *arguments: Any, **keywords: Any) -> Any:
        try:
            from numba.core.runtime import rtsys

            # Numba's own method first imports its whole compiler, which takes half a second.
            signature, context = arguments
            rtsys.initialize(context)
            return self._disk._load_overload(self._key(signature), context)
        except Exception:
            with suppress(Exception):
                self._disk.flush()
            return self._null.load_overload(*arguments, **keywords)

    def save_overload(self, *arguments: Any, **keywords: Any) -> None:
        try:
            self._disk.save_overload(self._key(arguments[0]), *arguments[1:], **keywords)
        except Exception:
            _warn_of_no_cache()

    def _key(self, signature: Any) -> tuple[Any, ...]:
        """The signature, and the other source files whose kernels are compiled into this one."""
        found, waiting = set(), [self._function]
        while waiting:
            found.add(caller := waiting.pop())
            named = (caller.__globals__.get(name) for name in caller.__code__.co_names)
            waiting += {callee.py_func for callee in named if is_jitted(callee)} - found
        files = set(map(inspect.getfile, found)) - {inspect.getfile(self._function)}
        return signature, fingerprint(*map(Path, sorted(files)))
