"""The numba decorators of this package, and the disk cache of their machine code.

numba invalidates a cached function only when its own file changes, although callees and constants
from other modules are compiled into it. Each kernel therefore has a cache directory whose name is
a digest of its module and of every module of this package that it imports, transitively.
"""

import hashlib
import logging
import os
import pickle
import re
import shutil
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, update_wrapper
from importlib.util import resolve_name
from pathlib import Path
from typing import Any, NamedTuple, cast

import numba
import numpy as np
import platformdirs
from numba.core import event
from numba.extending import register_jitable, typeof_impl

MAX_UNUSED_SECONDS = 14 * 24 * 60 * 60
"""A cache directory that has not been used for this long is deleted."""

_PACKAGE = __name__.partition(".")[0]
_IMPORT_ROOT = Path(__file__).parents[__name__.count(".")]
# Parsing with `ast` would add about 100 ms to startup. A false match only widens the cache key.
_FROM_IMPORT = re.compile(rf"from ((?:{_PACKAGE}|\.)[\w.]*) import (\([^)]*\)|.*)")
_PLAIN_IMPORT = re.compile(rf"import ({_PACKAGE}[\w.]*)")
_CACHE_KEY = re.compile(r"[0-9a-f]{16}")
_CHECKSUM_FILE = "checksum"
_KERNEL_OPTIONS = {"nogil": True, "error_model": "numpy"}
_config_lock = threading.Lock()


@cache
def _find_source(module: str) -> Path | None:
    """Return the source file of the module or package with the dotted name `module`, if any."""
    stem = _IMPORT_ROOT.joinpath(*module.split("."))
    candidates = stem / "__init__.py", Path(f"{stem}.py")
    return next((path for path in candidates if path.is_file()), None)


class _ModuleScan(NamedTuple):
    digest: bytes
    imports: set[str]


@cache
def _scan_module(module: str) -> _ModuleScan:
    """Return the digest of the source of `module`, and the modules of this package it imports."""
    if not (path := _find_source(module)):
        return _ModuleScan(b"", set())
    source = path.read_text(encoding="utf-8")
    package = module if path.stem == "__init__" else module.rpartition(".")[0]
    imports = set(_PLAIN_IMPORT.findall(source))
    for target, names in _FROM_IMPORT.findall(source):
        parent = resolve_name(target, package)
        parent_path = _find_source(parent)
        if parent_path and parent_path.stem != "__init__":
            imports.add(parent)
            continue
        for name in re.findall(r"\w+", names):
            imports.add(f"{parent}.{name}" if _find_source(f"{parent}.{name}") else parent)
    return _ModuleScan(hashlib.sha256(source.encode()).digest(), imports)


def find_dependencies(module: str) -> set[str]:
    """Return `module` and the modules of this package that it imports, transitively."""
    modules = {module}
    pending = [module]
    while pending:
        imports = _scan_module(pending.pop()).imports
        pending += imports - modules
        modules |= imports
    return modules


def _compute_cache_key(function: Callable[..., Any]) -> str:
    """Return the name of the cache directory of `function`, which changes with any dependency."""
    versions = sys.version, numba.__version__, np.__version__
    identity = _IMPORT_ROOT, function.__module__, function.__qualname__, versions
    modules = sorted(find_dependencies(function.__module__))
    digests = (_scan_module(module).digest for module in modules)
    return hashlib.sha256(repr(identity).encode() + b"".join(digests)).hexdigest()[:16]


def _get_cache_root() -> Path:
    """Return the parent of all cache directories: under `NUMBA_CACHE_DIR`, or the user's cache."""
    if numba.config.CACHE_DIR:
        return Path(numba.config.CACHE_DIR, _PACKAGE).absolute()
    return platformdirs.user_cache_path(_PACKAGE) / "compiled"


def _compute_checksum(directory: Path) -> bytes:
    """Return the digest of numba's index and data files, or `b""` if `directory` has none."""
    contents = [path.read_bytes() for path in sorted(directory.glob("*/*.nb[ic]"))]
    return hashlib.sha256(b"".join(contents)).digest() if contents else b""


def _clear_if_corrupt(directory: Path) -> None:
    """Delete `directory` if its files do not match its stored checksum.

    numba would load corrupt machine code without an error, and crash when it runs.
    """
    with suppress(OSError):
        checksum = _compute_checksum(directory)
        if not checksum or checksum == (directory / _CHECKSUM_FILE).read_bytes():
            return
    shutil.rmtree(directory)


def _prune_cache(root: Path) -> None:
    """Delete the cache directories in `root` that have been unused for `MAX_UNUSED_SECONDS`.

    A process that still uses a deleted directory gets a cache miss.
    """
    for directory in root.iterdir():
        with suppress(OSError):
            unused_seconds = time.time() - directory.stat().st_mtime
            if _CACHE_KEY.fullmatch(directory.name) and unused_seconds > MAX_UNUSED_SECONDS:
                shutil.rmtree(directory)


def _create_cached_dispatcher(function: Callable[..., Any], directory: Path) -> Any:
    """Return a dispatcher that caches in `directory`. Raise RuntimeError if that is not writable.

    numba reads both settings in the decorator only, so the host program's are restored at once.
    The single locator prevents a fallback to a directory that the cache key does not cover.
    """
    config = numba.config
    host_settings = config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES
    config.CACHE_DIR = str(directory)
    config.CACHE_LOCATOR_CLASSES = "UserProvidedCacheLocator"
    try:
        return numba.njit(cache=True, **_KERNEL_OPTIONS)(function)
    finally:
        config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = host_settings


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Logs, once per process, why the first run pauses."""

    is_logged = False
    frequency = "the first time only"

    def on_start(self, compile_event: Any) -> None:
        """Log the notice if the function being compiled belongs to this package."""
        module = compile_event.data["dispatcher"].py_func.__module__ or ""
        if not self.is_logged and module.partition(".")[0] == _PACKAGE:
            self.is_logged = True
            logging.getLogger(__name__).info(
                "Compiling. This takes some seconds, %s.", self.frequency
            )

    def on_end(self, compile_event: Any) -> None:
        """Do nothing; numba requires this method."""


event.register("numba:compile", _CompileNotice())


class _Kernel:
    """A compiled function for which no failure of the disk cache fails a call.

    Python calls the cached dispatcher. Compiled callers link `uncached_dispatcher` into their own
    machine code, so all cache I/O happens in `__call__`.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self.py_func = function
        self.uncached_dispatcher = numba.njit(**_KERNEL_OPTIONS)(function)
        # Computed at import, because the source files may change before the first call.
        self._cache_key = _compute_cache_key(function)
        self._dispatcher: Any = None

    def __reduce__(self) -> str:
        """Pickle by name, like a plain function."""
        return self.py_func.__qualname__

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        dispatcher = self._dispatcher or self._open_cache()
        overload_count = len(dispatcher.overloads)
        try:
            return dispatcher(*args, **kwargs)
        except OSError, EOFError, ImportError, pickle.UnpicklingError:
            # Only the cache raises these, before the function runs. A failed save keeps the overload.
            if len(dispatcher.overloads) == overload_count:
                self._dispatcher = self.uncached_dispatcher
            return self._dispatcher(*args, **kwargs)
        finally:
            if len(dispatcher.overloads) != overload_count:
                self._record_compilation(dispatcher)

    def _open_cache(self) -> Any:
        """Create and return the cached dispatcher, or the uncached one if the cache is unusable."""
        with _config_lock:
            if self._dispatcher is None:
                self._directory = _get_cache_root() / self._cache_key
                try:
                    _clear_if_corrupt(self._directory)
                    self._dispatcher = _create_cached_dispatcher(self.py_func, self._directory)
                except OSError, RuntimeError:
                    self._dispatcher = self.uncached_dispatcher
                    if not os.access(self._directory, os.W_OK):
                        _CompileNotice.frequency = (
                            "every time until NUMBA_CACHE_DIR names a writable directory"
                        )
                with suppress(OSError):
                    os.utime(self._directory)
        return self._dispatcher

    def _record_compilation(self, dispatcher: Any) -> None:
        """After a cache miss, prune the cache and store the checksum of the new files.

        Concurrent writers can leave a wrong checksum, which only costs a recompilation.
        """
        if dispatcher is not self.uncached_dispatcher and dispatcher.stats.cache_misses:
            with suppress(OSError):
                _prune_cache(self._directory.parent)
                (self._directory / _CHECKSUM_FILE).write_bytes(_compute_checksum(self._directory))


@typeof_impl.register(_Kernel)  # type: ignore[untyped-decorator]
def _get_kernel_type(value: _Kernel, context: Any) -> Any:
    """Return the numba type of `value`, which lets compiled code call a `_Kernel`."""
    return numba.typeof(value.uncached_dispatcher)


def jit_kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` with a disk cache. Use it for one that Python calls, or that allocates."""
    return function if numba.config.DISABLE_JIT else cast(F, _Kernel(function))


def create_record_dtype(fields: list[Any], *, align: bool = False) -> np.dtype[Any]:
    """Return a structured dtype whose fields are attributes under `NUMBA_DISABLE_JIT=1` too."""
    dtype: np.dtype[Any] = np.dtype(fields, align=align)
    return np.dtype((np.record, dtype)) if numba.config.DISABLE_JIT else dtype


def jit_compatible[F: Callable[..., Any]](function: F) -> F:
    """Let kernels call `function`, compiled into them. Python callers still run it uncompiled."""
    return cast(F, register_jitable(error_model="numpy")(function))


# A function with either decorator below must not allocate, and only compiled code may call it.
# It then needs no reference counts, which would otherwise take most of its time.
_INTERNAL_OPTIONS = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def jit_internal[F: Callable[..., Any]](function: F) -> F:
    """Compile a helper that allocates nothing and that only compiled code calls."""
    return cast(F, numba.njit(error_model="numpy", **_INTERNAL_OPTIONS)(function))


def jit_inline[F: Callable[..., Any]](function: F) -> F:
    """Compile like `jit_internal`, and inline: for a helper whose call costs as much as its body."""
    return cast(F, numba.njit(error_model="numpy", forceinline=True, **_INTERNAL_OPTIONS)(function))
