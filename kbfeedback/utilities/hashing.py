"""Hashing strings into 64-bit integers."""

from collections.abc import Iterable

import numpy as np
from xxhash import xxh3_64_intdigest


def compute_digests(texts: Iterable[str]) -> np.ndarray:
    """Return a uint64 hash of each of `texts`. Unlike `hash`, it is the same in every process."""
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, texts)), np.uint64)
