"""Encoding labels as consecutive integers."""

import numpy as np
from numpy.typing import ArrayLike


def encode_labels(labels: ArrayLike) -> np.ndarray:
    """Return the index of each of `labels` among the sorted distinct labels."""
    return np.unique(labels, return_inverse=True)[1]
