"""Word sense induction: clustering the contexts of one name by topic.

Short contexts share too few words to be clustered directly, unless there are thousands. So each word
has a vector, trained on Wikipedia, and the topic of a context is the weighted sum of its word vectors.
Words near the name have the highest weight, because distant ones describe the document more than the name.
"""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from kbfeedback.entity_linking.contexts import extract_context_words, extract_name_words
from kbfeedback.entity_linking.records import LinkingRecord
from kbfeedback.utilities.labels import encode_labels

WORD_VECTORS_PATH = Path(__file__).with_name("topics.npz")
"""Written by `scripts/train_topics.py`."""
DISTINCT_TOPIC_COSINE = 0.2
"""Two clusters whose centroids have a lower cosine are different entities."""
MAX_INITIAL_CLUSTERS = 8
MIN_CONTEXTS_PER_CLUSTER = 20
"""k-means starts with one cluster for this many distinct contexts."""
KMEANS_ITERATIONS = 10
REFINEMENT_ITERATIONS = 3
"""The number of k-means iterations after similar clusters have been merged."""
SIZE_PRIOR_WEIGHT = 0.06
"""The weight of a cluster's log size in refinement. Without it, a rare sense grows too large."""


def normalise_vectors(vectors: np.ndarray) -> np.ndarray:
    """Return `vectors` scaled to unit L2 norm along the last axis. Zero vectors stay zero."""
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-9))


@cache
def _load_word_vectors() -> tuple[dict[str, int], np.ndarray]:
    """Return the row of each word, and the vectors with shape (words, dimensions)."""
    with np.load(WORD_VECTORS_PATH, allow_pickle=False) as file:
        words = file["words"].tobytes().decode().split()
        return {word: row for row, word in enumerate(words)}, file["vectors"].astype(np.float32)


def has_name_in_context(record: LinkingRecord) -> bool:
    """Return whether the context contains every word of the name, as prose does and a table heading does not."""
    return extract_name_words(record).issubset(extract_context_words(record.context))


def compute_topic_vectors(records: Sequence[LinkingRecord]) -> np.ndarray:
    """Return the unit topic vector of each record's context, with shape (records, dimensions)."""
    row_by_word, vectors = _load_word_vectors()

    def sum_word_vectors(record: LinkingRecord) -> np.ndarray:
        words = extract_context_words(record.context)
        name_words = extract_name_words(record)
        word_indices = [
            index
            for index, word in enumerate(words)
            if word in row_by_word and word not in name_words
        ]
        # A name that does not occur in the context is treated as preceding it.
        name_indices = [index for index, word in enumerate(words) if word in name_words] or [-1]
        distances = np.abs(np.subtract.outer(word_indices, name_indices)).min(axis=1)
        word_vectors = vectors[[row_by_word[words[index]] for index in word_indices]]
        return np.asarray(1 / (1 + distances) @ word_vectors)

    sums = np.array(list(map(sum_word_vectors, records)))
    return normalise_vectors(sums.reshape(-1, vectors.shape[1]))


def cluster_senses(topics: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a sense label, counted from 0, for each row of `topics`.

    Run k-means, then merge the most similar clusters until all cosines between centroids are below
    `DISTINCT_TOPIC_COSINE`.
    """
    cluster_count = min(MAX_INITIAL_CLUSTERS, len(topics) // MIN_CONTEXTS_PER_CLUSTER)
    if cluster_count < 2:
        return np.zeros(len(topics), np.int64)
    centroids = rng.choice(topics, cluster_count, replace=False)
    labels = encode_labels((topics @ centroids.T).argmax(axis=1))
    labels = _run_kmeans(topics, labels, KMEANS_ITERATIONS)
    while labels.any():
        centroids = compute_centroids(topics, labels)
        # The offset sets the diagonal and the lower triangle to -2, which is below any cosine.
        cosines = np.triu(centroids @ centroids.T + 2, 1) - 2
        kept_label, merged_label = np.unravel_index(cosines.argmax(), cosines.shape)
        if cosines[kept_label, merged_label] < DISTINCT_TOPIC_COSINE:
            break
        labels = encode_labels(np.where(labels == merged_label, kept_label, labels))
    return _run_kmeans(topics, labels, REFINEMENT_ITERATIONS, SIZE_PRIOR_WEIGHT)


def compute_centroids(topics: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the normalised mean of the `topics` of each label, with shape (labels, dimensions)."""
    one_hot_labels = np.eye(labels.max() + 1, dtype=np.float32)[labels]
    return normalise_vectors(one_hot_labels.T @ topics)


def _run_kmeans(
    topics: np.ndarray, labels: np.ndarray, iterations: int, size_prior_weight: float = 0
) -> np.ndarray:
    """Return the labels after `iterations` of spherical k-means, starting from `labels`."""
    for _ in range(iterations):
        cosines = topics @ compute_centroids(topics, labels).T
        scores = cosines + size_prior_weight * np.log(np.bincount(labels))
        labels = encode_labels(scores.argmax(axis=1))
    return labels
