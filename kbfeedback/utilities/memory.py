"""Memoisation, garbage collection and allocation for code that makes millions of small objects."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakValueDictionary

MAX_CACHE_ENTRIES = 1 << 18
_caches_by_id: WeakValueDictionary[int, MemoCache[Any, Any]] = WeakValueDictionary()


class MemoCache[K, V](dict[K, V]):
    """A dict that computes a missing value with `function`.

    It is cleared on reaching `MAX_CACHE_ENTRIES`, so a hit costs less than in an LRU cache.
    """

    def __init__(self, function: Callable[[K], V]) -> None:
        self._function = function
        _caches_by_id[id(self)] = self

    def __missing__(self, key: K) -> V:
        if len(self) >= MAX_CACHE_ENTRIES:
            self.clear()
        value = self[key] = self._function(key)
        return value


def memoise[K, V](function: Callable[[K], V]) -> Callable[[K], V]:
    """Return the one-argument `function`, with its results cached in a `MemoCache`."""
    return MemoCache(function).__getitem__


def clear_memo_caches() -> None:
    """Empty every `MemoCache` of this process."""
    for cache in list(_caches_by_id.values()):
        cache.clear()


@contextmanager
def disable_gc() -> Iterator[None]:
    """Disable the cyclic garbage collector in the block.

    Use it for work that allocates many objects and no cycles; the collector would scan them
    repeatedly.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


new_tuple = tuple.__new__
"""`new_tuple(cls, values)` builds the named tuple `cls` in a third of the constructor's time.

`values` must hold every field, since nothing is checked. Use it in code that runs per byline.
"""
