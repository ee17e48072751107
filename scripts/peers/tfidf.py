"""The tf-idf baseline: coauthors, title words and venue words, with average linkage."""

import re
from collections.abc import Sequence

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, TfidfVectorizer

from kbfeedback.blocking.canopies import Canopy
from kbfeedback.records.mention import Mention

WORD_PATTERN = re.compile(r"\w\w+")

type Dendrogram = np.ndarray | None
"""A SciPy linkage matrix, or None for a single mention."""


def extract_terms(mention: Mention) -> list[str]:
    """Return the coauthors (initial and last word), title words and venue words of `mention`."""
    coauthor_terms = [f"c:{name[0]}{name.split()[-1]}".lower() for name in mention.coauthors]
    title_words = WORD_PATTERN.findall(mention.title.lower())
    title_terms = [word for word in title_words if word not in ENGLISH_STOP_WORDS]
    venue_terms = [f"v:{word}" for word in WORD_PATTERN.findall(mention.venue.lower())]
    return coauthor_terms + title_terms + venue_terms


def build_dendrograms(canopies: Sequence[Canopy]) -> list[Dendrogram]:
    """Cluster each of `canopies` by cosine distance, with the idf computed over all of them."""
    mentions = [mention for canopy in canopies for mention in canopy.mentions]
    vectors = TfidfVectorizer(analyzer=extract_terms, sublinear_tf=True).fit_transform(mentions)
    dendrograms = []
    start = 0
    for canopy in canopies:
        block = vectors[start : start + len(canopy)]
        dendrograms.append(compute_average_linkage(1 - (block @ block.T).toarray()))
        start += len(canopy)
    return dendrograms


def compute_average_linkage(distances: np.ndarray) -> Dendrogram:
    """Cluster by `distances`, a square or condensed matrix. Negative distances count as 0."""
    condensed = squareform(distances, checks=False) if distances.ndim == 2 else distances
    return linkage(condensed.clip(0), "average") if len(condensed) else None
