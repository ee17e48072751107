"""Overlapping canopies: for each name, the names whose leaves it may share an entity with.

Name ids below `page_count` are pages. The others are the distinct names of the mentions.
"""

from collections import defaultdict
from itertools import chain, pairwise

import numpy as np
from scipy import sparse

from kbfeedback.entity_linking.bags import (
    build_term_count_matrix,
    compute_tfidf,
    count_document_frequencies,
)

MAX_NEIGHBOURS = 24
"""A canopy has at most this many pages, and at most this many other mention names."""
MAX_TOKEN_FREQUENCY = 1000
"""A token or n-gram that occurs in more names than this adds nothing to their similarity."""
MIN_NAMESAKE_COSINE = 0.5
"""Names with at least this cosine are namesakes."""
MAX_WORD_PAGE_FREQUENCY = 50
"""A context word that occurs on more namesake pages than this is not used to select one."""

_SIMILARITY_BATCH_SIZE = 2000
_NO_PAGE = -1


def build_name_canopies(
    tokenized_names: list[list[list[str]]], page_count: int
) -> tuple[list[np.ndarray], dict[int, np.ndarray]]:
    """Return the canopy of each name, and the namesake pages of each ambiguous name.

    `tokenized_names[name_id]` has the tokens of each spelling. A canopy lists name ids: the name
    itself, then pages, then mention names, each by descending similarity. The canopy of a page has
    no other page. A mention name is ambiguous if it has over `MAX_NEIGHBOURS` namesake pages.
    """
    vectors = _build_name_vectors(tokenized_names)
    transposed_vectors = vectors.T.tocsr()
    pages_by_spelling = defaultdict(list)
    for page in range(page_count):
        for spelling in set(map(tuple, tokenized_names[page])):
            pages_by_spelling[spelling].append(page)

    canopies = []
    pages_by_ambiguous_name = {}
    for batch_start in range(0, len(tokenized_names), _SIMILARITY_BATCH_SIZE):
        cosines = vectors[batch_start : batch_start + _SIMILARITY_BATCH_SIZE] @ transposed_vectors
        for name_id, (start, stop) in enumerate(pairwise(cosines.indptr), batch_start):
            order = start + np.argsort(-cosines.data[start:stop], kind="stable")
            ranked_ids = cosines.indices[order]
            is_page = ranked_ids < page_count
            mention_name_ids = ranked_ids[~is_page & (ranked_ids != name_id)][:MAX_NEIGHBOURS]
            if name_id < page_count:
                canopies.append(np.concatenate([[name_id], mention_name_ids]))
                continue
            nearest_pages = ranked_ids[is_page][:MAX_NEIGHBOURS]
            canopies.append(np.concatenate([[name_id], nearest_pages, mention_name_ids]))

            similar_pages = ranked_ids[is_page & (cosines.data[order] >= MIN_NAMESAKE_COSINE)]
            exact_pages = np.array(pages_by_spelling[tuple(tokenized_names[name_id][0])], int)
            namesake_pages = np.union1d(similar_pages, exact_pages)
            if len(namesake_pages) > MAX_NEIGHBOURS:
                pages_by_ambiguous_name[name_id] = namesake_pages
    return canopies, pages_by_ambiguous_name


def _build_name_vectors(tokenized_names: list[list[list[str]]]) -> sparse.csr_array:
    """Return a tf-idf row for each name, without the tokens above `MAX_TOKEN_FREQUENCY`."""
    counts = build_term_count_matrix(
        [[f"n{token}" for token in chain(*spellings)] for spellings in tokenized_names]
    )
    vectors = compute_tfidf(counts)
    vectors.data[count_document_frequencies(counts)[vectors.indices] > MAX_TOKEN_FREQUENCY] = 0
    vectors.eliminate_zeros()
    return vectors


def split_canopies_by_context(
    canopies: list[np.ndarray],
    pages_by_ambiguous_name: dict[int, np.ndarray],
    name_id_by_leaf: np.ndarray,
    context_vectors: sparse.csr_array,
) -> list[int]:
    """Group the mentions of each ambiguous name by the page that best matches their context.

    Each group gets a new name id, whose canopy adds its best pages to those of the original name.
    Update `canopies` and `name_id_by_leaf` in place, and return the original id of each new name.
    `context_vectors` has one row per leaf.
    """
    leaves_by_name = np.argsort(name_id_by_leaf, kind="stable")
    name_offsets = np.searchsorted(name_id_by_leaf[leaves_by_name], np.arange(len(canopies) + 1))
    original_name_ids = []
    for name_id, pages in pages_by_ambiguous_name.items():
        leaves = leaves_by_name[name_offsets[name_id] : name_offsets[name_id + 1]]
        page_vectors = context_vectors[pages]
        page_frequencies = np.bincount(page_vectors.indices)[page_vectors.indices]
        page_vectors.data[page_frequencies > MAX_WORD_PAGE_FREQUENCY] = 0
        page_vectors.eliminate_zeros()
        scores = context_vectors[leaves] @ page_vectors.T
        best_pages = np.where(np.diff(scores.indptr) > 0, pages[scores.argmax(axis=1)], _NO_PAGE)
        for page in np.unique(best_pages[best_pages != _NO_PAGE]):
            new_name_id = len(canopies)
            in_group = best_pages == page
            name_id_by_leaf[leaves[in_group]] = new_name_id
            group_scores = scores[in_group].sum(axis=0)
            top_count = min(MAX_NEIGHBOURS, np.count_nonzero(group_scores))
            top_pages = pages[np.argsort(-group_scores, kind="stable")[:top_count]]
            inherited_ids = np.setdiff1d(canopies[name_id], top_pages)
            canopies.append(np.concatenate([[new_name_id], top_pages, inherited_ids]))
            canopies[page] = np.append(canopies[page], new_name_id)
            original_name_ids.append(name_id)
    return original_name_ids
