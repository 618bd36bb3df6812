"""Numba compilation, with a disk cache that is never stale and never in the way.

This extends Numba's private cache classes, so Numba is pinned to one minor version. The public `cache=True`
would need no pin, but it imports all that compiling needs before it loads a kernel. With Numba 0.68.1 that
took the pendulum's first tick from 0.45 to 0.62 s, and the supervisor from 149 to 197 MB (medians of nine
starts, with `numba.config.CACHE_DIR` set to a folder named by the sources' hash).
"""

import contextlib
import ctypes
import functools
import hashlib
import inspect
import logging
import os
import signal
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching

from cqctl.errors import CqctlError

log = logging.getLogger(__name__)

Function = TypeVar("Function", bound=Callable[..., Any])
Result = TypeVar("Result")

PR_SET_PDEATHSIG = 1
PACKAGE = Path(__file__).parent
# Numba misses an edit in a callee's file. A kernel may call into these, its own folder and its imports'.
CALLEE_FOLDERS = (PACKAGE / "formulas", PACKAGE / "learning")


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
    if _Cache.put_off is not None:
        _Cache.put_off.append(functools.partial(cast(Any, function).compile, types))
        return function
    return cast(Function, cast(Any, function).compile(types))


def compiled_apart(build: Callable[[], Result]) -> Result:
    """Call `build`, and leave any compiling to children: a process never gets those 200 MB back.

    Where the cache lacks a kernel, `build` is broken off, run in a child, and begun again.
    """
    _Cache.may_compile = False
    try:
        return build()
    except _NotCached:
        pass
    finally:
        _Cache.may_compile = True
    _in_children(lambda: _fill_cache(build))
    return build()


def _fill_cache(build: Callable[[], object]) -> None:
    """Neighbours share their callees, so two cores start from either end. Past the middle, all is cached."""
    _Cache.put_off = kernels = list[Callable[[], object]]()
    build()
    _in_children(lambda: [it() for it in kernels], lambda: [it() for it in reversed(kernels)])


def _in_children(*jobs: Callable[[], object]) -> None:
    children = []
    for job in jobs[: len(os.sched_getaffinity(0))]:
        if (child := os.fork()) == 0:
            try:
                ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
                job()
            finally:
                os._exit(0)  # an error comes again in the parent
        children.append(child)
    for child in children:
        with contextlib.suppress(ChildProcessError):  # where SIGCHLD is ignored, that is how the wait ends
            os.waitpid(child, 0)


def _compile(function: Function, **options: object) -> Function:
    if numba.config.DISABLE_JIT:
        raise CqctlError("NUMBA_DISABLE_JIT is set, but cqctl runs only compiled. Unset it.")
    dispatcher = numba.njit(error_model="numpy", _nrt=False, **options)(function)
    dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def _stamp(function: Callable[..., Any]) -> list[bytes]:
    """Of the sources that a kernel's code may depend on."""
    imported = [it.py_func for it in function.__globals__.values() if numba.extending.is_jitted(it)]
    folders = {Path(inspect.getfile(it)).parent for it in (function, *imported)}
    return [_digest(Path(__file__)), *map(_digest, sorted({*folders, *CALLEE_FOLDERS}))]


@functools.cache
def _digest(place: Path) -> bytes:
    pattern = "**/*.py" if place in CALLEE_FOLDERS else "*.py"
    paths = sorted(place.glob(pattern)) if place.is_dir() else [place]
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).digest()


class _NotCached(Exception):
    pass


@functools.cache
def _say_once() -> None:
    log.info("Compiling what this needs, which takes up to a minute. It is kept for the next time.")


class _Locator(caching._CacheLocator):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        self._py_file = inspect.getfile(function)

    @classmethod
    def from_function(cls, function: Callable[..., Any], _file: str) -> "_Locator":
        return cls(function)

    def get_cache_path(self) -> str:
        user_cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111
        systemds = os.environ.get("CACHE_DIRECTORY", "").partition(":")[0]
        root = Path(systemds or numba.config.CACHE_DIR or user_cache / "cqctl")
        return str(root / self.get_suitable_cache_subpath(self._py_file))

    def get_source_stamp(self) -> None:
        """`_Cache` has its own, since NUMBA_CACHE_LOCATOR_CLASSES can replace this class."""

    def get_disambiguator(self) -> str:
        return "kernel"


class _CacheImpl(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Locator,)


class _Files(caching.IndexDataCacheFile):  # type: ignore[misc]
    """Each file of code says what it was compiled from and for.

    Numba writes its index first and reuses the files' names. So after a kill, on a full disk or with two
    processes compiling, the index can point to code of an older source or for other types.
    """

    def save(self, key: object, data: object) -> None:
        super().save(key, (self._label(key), data))

    def load(self, key: object) -> object:
        label, data = super().load(key) or (None, None)
        return data if label == self._label(key) else None

    def _label(self, key: object) -> object:
        return self._version, self._source_stamp, key


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    """A damaged or unwritable cache costs a compilation, never the start."""

    _impl_class = _CacheImpl
    may_compile = True
    put_off: list[Callable[[], object]] | None = None  # while it is a list, `bind` leaves its compiling there

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _Files(self.cache_path, self._impl.filename_base, _stamp(function))

    def load_overload(self, signature: object, context: object) -> object:
        try:
            # Numba's own first imports all that compiling needs, which takes 0.3 s and 50 MB.
            if found := self._load_overload(signature, context):
                return found
        except Exception:  # a truncated pickle can raise nearly anything
            with contextlib.suppress(OSError):
                self.flush()
        _say_once()
        if not self.may_compile:
            with contextlib.suppress(OSError):  # then no child could hand its work over
                self._impl.locator.ensure_cache_path()
                raise _NotCached
        return None

    def save_overload(self, signature: object, result: object) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(signature, result)
