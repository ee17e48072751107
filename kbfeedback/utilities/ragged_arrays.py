"""Lists of different lengths, stored in one array with offsets."""

import numpy as np


def compute_offsets(lengths: np.ndarray) -> np.ndarray:
    """Return the start offset of each concatenated list, followed by the sum of `lengths`."""
    return np.concatenate([[0], np.cumsum(lengths)])


def concatenate_ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return the concatenation of `range(start, start + length)` for each start and length."""
    shifts = np.repeat(starts - np.cumsum(lengths) + lengths, lengths)
    return np.asarray(np.arange(len(shifts)) + shifts)
