"""Numba compilation, with a disk cache that is never stale and never in the way."""

import contextlib
import functools
import hashlib
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching

Function = TypeVar("Function", bound=Callable[..., Any])

PACKAGE = Path(__file__).parent
# Numba misses an edit in a callee's file. A kernel may call into its own folder and into these.
CALLEE_FOLDERS = (PACKAGE / "formulas", PACKAGE / "learning", PACKAGE / "learning" / "adaptive")


def kernel(function: Function) -> Function:
    """Compile without Numba's allocator, so that the kernel cannot allocate and counts no references."""
    return _compile(function)


def inlined(function: Function) -> Function:
    """A kernel that is compiled into its callers, for the innermost loops."""
    return _compile(function, forceinline=True)


def vectorised(function: Function) -> Function:
    """A kernel whose sums may be reordered, so that they run on vectors. NaN keeps its meaning."""
    return _compile(function, fastmath={"reassoc", "contract"})


def bind(function: Function, *example: object) -> Function:
    """Compile now, and return the entry for exactly these argument types, which skips Numba's dispatch.

    The entry does not check array types: pass only arrays like the example's.
    """
    types = tuple(numba.typeof(argument) for argument in example)
    return cast(Function, cast(Any, function).compile(types))


def _compile(function: Function, **options: object) -> Function:
    dispatcher = numba.njit(error_model="numpy", _nrt=False, **options)(function)
    dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


@functools.cache
def _digest(folder: Path) -> bytes:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(folder.glob("*.py")))).digest()


class _Locator(caching._CacheLocator):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        self._py_file = inspect.getfile(function)

    @classmethod
    def from_function(cls, function: Callable[..., Any], _file: str) -> "_Locator":
        return cls(function)

    def get_cache_path(self) -> str:
        user_cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111
        root = Path(os.environ.get("CACHE_DIRECTORY") or user_cache / "cqctl")  # the first is systemd's
        return str(root / self.get_suitable_cache_subpath(self._py_file))

    def get_source_stamp(self) -> list[bytes]:
        return [_digest(folder) for folder in (Path(self._py_file).parent, *CALLEE_FOLDERS)]

    def get_disambiguator(self) -> str:
        return "kernel"


class _CacheImpl(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Locator,)


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    """A damaged or unwritable cache costs a compilation, never the start."""

    _impl_class = _CacheImpl

    def load_overload(self, signature: object, context: object) -> object:
        try:
            return super().load_overload(signature, context)
        except Exception:  # a truncated pickle can raise nearly anything
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: object, result: object) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(signature, result)
