"""Bags of terms as the rows of sparse matrices."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from kbfeedback.features.attribute_rows import AttributeRows

_INTERN_BATCH_SIZE = 20_000
"""Documents are interned in batches, so that few strings are in memory at once."""


def build_term_count_matrix(
    documents: Sequence[Sequence[str]], leading_weights: ArrayLike = ()
) -> sparse.csr_array:
    """Return the term counts of `documents`, with shape (documents, distinct terms).

    `leading_weights[k]` is the weight of occurrence `k` in the concatenated `documents`. All later
    occurrences have weight 1.
    """
    rows = AttributeRows([])
    for start in range(0, len(documents), _INTERN_BATCH_SIZE):
        rows.extend(documents[start : start + _INTERN_BATCH_SIZE])
    shape = len(rows), len(rows.attributes)
    weights = np.ones(len(rows.ids), np.float32)
    weights[: np.size(leading_weights)] = leading_weights
    counts = sparse.csr_array((weights, rows.ids, rows.offsets), shape)
    counts.sum_duplicates()
    return counts


def compute_tfidf(counts: sparse.csr_array, rows_without_idf: int = 0) -> sparse.csr_array:
    """Return the L2-normalised tf-idf rows of `counts`. The first `rows_without_idf` use idf 1."""
    tfidf = counts.copy()
    document_frequencies = count_document_frequencies(counts).clip(1)
    idf_by_term = np.log(1 + counts.shape[0] / document_frequencies).astype(np.float32)
    idf_by_entry = idf_by_term[counts.indices]
    idf_by_entry[: counts.indptr[rows_without_idf]] = 1
    tfidf.data = np.log1p(counts.data) * idf_by_entry
    norms = np.sqrt((tfidf * tfidf).sum(axis=1))
    tfidf.data /= np.repeat(norms, np.diff(tfidf.indptr))
    return tfidf


def count_document_frequencies(counts: sparse.csr_array) -> np.ndarray:
    """Return, for each column of `counts`, the number of rows that contain the term."""
    return np.bincount(counts.indices, minlength=counts.shape[1])
