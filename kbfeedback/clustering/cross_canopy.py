"""Linking entities of different canopies whose names are reordered, truncated or concatenated.

Merging whole canopies would create very large ones, so this runs after each has been clustered.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import product

import numpy as np

from kbfeedback.clustering.best_first import build_state_from_mention_groups, score_pairs
from kbfeedback.features import attributes as kinds
from kbfeedback.features import bags
from kbfeedback.features.feature_matrix import build_feature_matrix
from kbfeedback.scoring.linkage import CollectionScorer, create_canopy_linkage
from kbfeedback.text import name_variants
from kbfeedback.utilities.jit import jit_kernel
from kbfeedback.utilities.ragged_arrays import compute_offsets, concatenate_ranges
from kbfeedback.utilities.spill_store import to_object_array

LINK_THRESHOLD_OFFSET = 2.5
"""Added to the threshold for a link, since a pair from two canopies is less often one person."""
REVIEW_THRESHOLD_OFFSET = -2.0
"""Added to the threshold for reporting a pair as a candidate, even if it is not linked."""
MENTIONS_PER_BATCH = 50_000
_NAME_KINDS = {*range(kinds.FAMILY_NAME, kinds.MIDDLE_NAME + 1), kinds.CANOPY}
_NON_NAME_KINDS = set(range(len(kinds.KINDS))) - _NAME_KINDS

RelatedNamePair = tuple[str, str, int]
"""Two names, and the result of `score_name_similarity` for them."""


def iter_candidate_links(
    names: np.ndarray,
    mention_bags: np.ndarray,
    cluster_labels: np.ndarray,
    related_names: Sequence[RelatedNamePair],
    scorer: CollectionScorer,
) -> Iterator[tuple[float, int, int]]:
    """Yield `(margin, label_a, label_b)` for the pairs of clusters that may be one person.

    `names`, `mention_bags` and `cluster_labels` have one item per mention, sorted by cluster label.
    Only clusters with `related_names` are scored, and `REVIEW_THRESHOLD_OFFSET` limits the margin.
    """
    labels, starts, sizes = np.unique(cluster_labels, return_index=True, return_counts=True)

    @cache
    def get_fullest_name(cluster: int) -> str:
        cluster_names: set[str] = set(names[starts[cluster] : starts[cluster] + sizes[cluster]])
        return max(cluster_names, key=_get_fullness_key)

    @cache
    def encode_name_attributes(name: str) -> bytes:
        return b"".join(bags.select_codes_by_kind(bags.encode_name(name), _NAME_KINDS))

    @cache
    def strip_name_attributes(mention_index: int) -> bytes:
        return b"".join(bags.select_codes_by_kind(mention_bags[mention_index], _NON_NAME_KINDS))

    cluster_indices = labels.searchsorted(cluster_labels).tolist()
    # The fullest names decide: `S. Kumar` among a cluster's names links it to no other Kumar.
    pairs = np.array(
        [
            (a, b)
            for a, b in _find_related_clusters(names, mention_bags, cluster_indices, related_names)
            if name_variants.score_name_similarity(get_fullest_name(a), get_fullest_name(b))
        ],
        np.int64,
    )
    if not len(pairs):
        return

    batch_numbers = np.cumsum(sizes[pairs].sum(axis=1)) // MENTIONS_PER_BATCH
    for batch in np.split(pairs, np.flatnonzero(np.diff(batch_numbers)) + 1):
        # A pair is scored as if all its mentions had the less informative of its two names.
        shared_names = (
            min(map(get_fullest_name, pair), key=_get_fullness_key) for pair in batch.tolist()
        )
        side_sizes = sizes[batch].ravel()
        pair_sizes = sizes[batch].sum(axis=1)
        mention_indices = concatenate_ranges(starts[batch].ravel(), side_sizes).tolist()
        renamed_bags = to_object_array(map(strip_name_attributes, mention_indices))
        name_bags = to_object_array(map(encode_name_attributes, shared_names))
        renamed_bags += np.repeat(name_bags, pair_sizes)
        margins = _score_cluster_pairs(
            bags.concatenate_codes(renamed_bags),
            compute_offsets(bags.get_bag_sizes(renamed_bags)),
            compute_offsets(pair_sizes),
            np.repeat(np.tile([0, 1], len(batch)), side_sizes),
            scorer,
        )
        is_reported = margins >= scorer.threshold + REVIEW_THRESHOLD_OFFSET
        labels_a, labels_b = labels[batch[is_reported]].T.tolist()
        yield from zip(margins[is_reported].tolist(), labels_a, labels_b, strict=True)


def _find_related_clusters(
    names: np.ndarray,
    mention_bags: np.ndarray,
    cluster_indices: Sequence[int],
    related_names: Sequence[RelatedNamePair],
) -> set[tuple[int, int]]:
    """Return the pairs of cluster indices, the lower first, whose mentions have `related_names`.

    If the similarity of the names is weak, their mentions must share a coauthor or e-mail address.
    """
    bags_by_name_and_cluster = defaultdict[str, dict[int, list[bytes]]](lambda: defaultdict(list))
    for name, bag, cluster in zip(names, mention_bags, cluster_indices, strict=True):
        bags_by_name_and_cluster[name][cluster].append(bag)

    @cache
    def get_evidence_codes(name: str, cluster: int) -> set[bytes]:
        return get_coauthor_and_email_codes(bags_by_name_and_cluster[name][cluster])

    pairs = set()
    for name_a, name_b, similarity in related_names:
        is_strong = similarity > name_variants.WEAK_NAME_SIMILARITY
        for a, b in product(bags_by_name_and_cluster[name_a], bags_by_name_and_cluster[name_b]):
            if is_strong or not get_evidence_codes(name_a, a).isdisjoint(
                get_evidence_codes(name_b, b)
            ):
                pairs.add((min(a, b), max(a, b)))
    return pairs


def get_coauthor_and_email_codes(mention_bags: Iterable[bytes]) -> set[bytes]:
    """Return the coauthor and e-mail codes in `mention_bags`.

    Two names that share only one word are linked only if they also share one of these codes.
    """
    return bags.select_codes_by_kind(b"".join(mention_bags), (kinds.COAUTHOR, kinds.EMAIL))


def _get_fullness_key(name: str) -> tuple[int, int, str]:
    """Return a key that sorts names by number of written-out words, then by length."""
    return len(name_variants.get_name_tokenisations(name)[0].words), len(name), name


@jit_kernel
def _score_cluster_pairs(
    codes: np.ndarray,
    bag_offsets: np.ndarray,
    pair_offsets: np.ndarray,
    mention_sides: np.ndarray,
    scorer: CollectionScorer,
) -> np.ndarray:
    """Return the margin of each pair of clusters, treating the pair as a canopy of its own.

    `bag_offsets` indexes `codes`, and `pair_offsets` indexes the bags. `mention_sides` has 0 or 1
    for each bag, to tell the two clusters of its pair apart.
    """
    margins = np.empty(len(pair_offsets) - 1)
    both_sides = np.zeros((1, 2), np.int64)
    both_sides[0, 1] = 1
    for pair in range(len(margins)):
        start, stop = pair_offsets[pair], pair_offsets[pair + 1]
        matrix = build_feature_matrix(codes, bag_offsets[start : stop + 1])
        linkage = create_canopy_linkage(scorer, matrix)
        state = build_state_from_mention_groups(
            matrix, mention_sides[start:stop], linkage.attributes
        )
        margins[pair] = score_pairs(state, linkage, both_sides)[0]
    return margins
