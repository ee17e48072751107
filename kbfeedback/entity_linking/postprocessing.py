"""Label changes after hierarchical inference, from evidence that the model's bags do not capture.

Each public function takes `labels` and `records`, both indexed by leaf, and returns new labels.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache

import numpy as np

from kbfeedback.entity_linking.corpus import CONTEXT_BAG, Corpus
from kbfeedback.entity_linking.names import (
    has_name_conflict,
    make_name_key,
    strip_qualifier,
    tokenise_name,
)
from kbfeedback.entity_linking.records import LinkingRecord
from kbfeedback.entity_linking.topics import (
    DISTINCT_TOPIC_COSINE,
    MIN_CONTEXTS_PER_CLUSTER,
    cluster_senses,
    compute_centroids,
    compute_topic_vectors,
    has_name_in_context,
)

MIN_SAME_TOPIC_COSINE = 0.6
"""A sense matches a page if their topic vectors have at least this cosine."""
MIN_PROSE_FRACTION = 0.75
"""An entity is split by topic only if at least this fraction of its contexts contain the name."""
MIN_NICKNAME_MENTIONS = 5
"""A name that conflicts with its page's stays linked if it has this many mentions and the same
first token."""


def _group_leaves_by_label(labels: np.ndarray) -> list[np.ndarray]:
    """Return the leaves of each entity in ascending order, so that a page comes first."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)


def split_entities_by_topic(
    labels: np.ndarray, records: Sequence[LinkingRecord], corpus: Corpus, seed: int
) -> np.ndarray:
    """Split large entities into senses, and link each sense to the page that matches its topic.

    A sense that matches no page becomes a new entity, unless `_keeps_all_senses` applies.
    """
    labels = labels.copy()
    rng = np.random.default_rng(seed)
    for leaves in _group_leaves_by_label(labels):
        if len(leaves) <= MIN_CONTEXTS_PER_CLUSTER:
            continue
        linked_pages = leaves[leaves < corpus.page_count]
        mention_leaves = leaves[leaves >= corpus.page_count]
        # All mentions in a document share its topic, so the first one represents them.
        documents = [records[leaf].document or records[leaf].context for leaf in mention_leaves]
        _, first_indices, document_by_mention = np.unique(
            documents, return_index=True, return_inverse=True
        )
        representatives = [records[leaf] for leaf in mention_leaves[first_indices]]
        if not _has_enough_prose(representatives):
            continue

        topics = compute_topic_vectors(representatives)
        sense_by_document = cluster_senses(topics, rng)
        pages = linked_pages if len(linked_pages) else _find_canopy_pages(corpus, mention_leaves)
        page_topics = compute_topic_vectors([records[page] for page in pages])
        cosines = compute_centroids(topics, sense_by_document) @ page_topics.T
        if len(linked_pages) and _keeps_all_senses(records[pages[0]], representatives, cosines):
            continue
        for sense, page_cosines in enumerate(cosines):
            if page_cosines.max(initial=0) >= MIN_SAME_TOPIC_COSINE:
                label = labels[pages[page_cosines.argmax()]]
            else:
                label = labels.max() + 1
            labels[mention_leaves[sense_by_document[document_by_mention] == sense]] = label
    return labels


def _has_enough_prose(mentions: Sequence[LinkingRecord]) -> bool:
    """Return whether `mentions` have enough contexts around their name to be clustered by topic."""
    if len(mentions) < MIN_CONTEXTS_PER_CLUSTER:
        return False
    return sum(map(has_name_in_context, mentions)) >= MIN_PROSE_FRACTION * len(mentions)


def _keeps_all_senses(
    page: LinkingRecord, mentions: Sequence[LinkingRecord], sense_cosines: np.ndarray
) -> bool:
    """Return whether `page` matches no sense of its `mentions`, and still keeps all of them.

    That is the default, because a state, for example, is named in texts on any topic. The exception
    is a page with a context, whose title no mention uses, and whose `sense_cosines` are all below
    `DISTINCT_TOPIC_COSINE`.
    """
    best_cosine = sense_cosines.max()
    if best_cosine >= MIN_SAME_TOPIC_COSINE:
        return False
    title_key = make_name_key(page.name)
    is_title_used = any(make_name_key(mention.name) == title_key for mention in mentions)
    return is_title_used or bool(best_cosine >= DISTINCT_TOPIC_COSINE) or not page.context


def _find_canopy_pages(corpus: Corpus, leaves: np.ndarray) -> np.ndarray:
    """Return the sorted pages that are in the canopy of any of `leaves`."""
    offsets = corpus.neighbour_offsets
    canopies = [
        corpus.neighbour_name_ids[offsets[name_id] : offsets[name_id + 1]]
        for name_id in np.unique(corpus.name_id_by_leaf[leaves])
    ]
    neighbour_ids = np.unique(np.concatenate(canopies))
    return np.asarray(neighbour_ids[neighbour_ids < corpus.page_count])


def merge_singletons_by_name(
    labels: np.ndarray, records: Sequence[LinkingRecord], page_count: int
) -> np.ndarray:
    """Assign each singleton mention by its exact name.

    It joins the only page with that title or, if no page has the title, the entity with the most
    mentions of that name. If several pages have the title, it stays a singleton.
    """
    labels = labels.copy()
    page_labels_by_key = defaultdict(list)
    label_counts_by_key = defaultdict[str, Counter[int]](Counter)
    for leaf, record in enumerate(records):
        if leaf < page_count:
            page_labels_by_key[make_name_key(record.name)].append(labels[leaf])
        else:
            label_counts_by_key[make_name_key(record.name)][labels[leaf]] += 1

    entity_sizes = np.bincount(labels)
    singleton_leaves = page_count + np.flatnonzero(entity_sizes[labels[page_count:]] == 1)
    for leaf in singleton_leaves.tolist():
        key = make_name_key(records[leaf].name)
        page_labels = page_labels_by_key.get(key)
        if not page_labels:
            [(most_common_label, _)] = label_counts_by_key[key].most_common(1)
            labels[leaf] = most_common_label
        elif len(page_labels) == 1:
            labels[leaf] = page_labels[0]
    return labels


def remove_unsupported_links(
    labels: np.ndarray, records: Sequence[LinkingRecord], corpus: Corpus
) -> np.ndarray:
    """Unlink mentions whose name conflicts with their page's, or is ambiguous without context.

    A missing link is preferred to a wrong one. The mentions of one name that are removed from a page
    form one new entity.
    """
    labels = labels.copy()
    next_label = int(labels.max()) + 1
    pages = records[: corpus.page_count]
    title_counts = Counter(make_name_key(page.name) for page in pages)
    pages_by_key = defaultdict(list)
    for page_leaf, page in enumerate(pages):
        for key in {make_name_key(name) for name in (strip_qualifier(page.name), *page.aliases)}:
            pages_by_key[key].append(page_leaf)

    def is_ambiguous_name(key: str, page: LinkingRecord) -> bool:
        """Return whether several pages have the name `key`, and it is not the unique title of `page`."""
        is_unique_title = title_counts[key] == 1 and key == make_name_key(page.name)
        return len(pages_by_key[key]) > 1 and not is_unique_title

    @cache
    def find_shared_words(key: str) -> set[int]:
        """Return the context features that occur on every page with the name `key`."""
        return set.intersection(*(_get_context_words(corpus, leaf) for leaf in pages_by_key[key]))

    for leaves in _group_leaves_by_label(labels):
        if leaves[0] >= corpus.page_count:
            continue
        page_leaf, *mention_leaves = leaves.tolist()
        page = records[page_leaf]
        leaves_by_name = defaultdict(list)
        for leaf in mention_leaves:
            leaves_by_name[records[leaf].name].append(leaf)
        for name, name_leaves in leaves_by_name.items():
            key = make_name_key(name)
            if _conflicts_with_page(name, len(name_leaves), page):
                labels[name_leaves] = next_label
            elif is_ambiguous_name(key, page):
                unsupported_leaves = _find_unsupported_mentions(
                    corpus, page_leaf, name_leaves, find_shared_words(key)
                )
                labels[unsupported_leaves] = next_label
            next_label += 1
    return labels


def _conflicts_with_page(name: str, mention_count: int, page: LinkingRecord) -> bool:
    """Return whether `name` conflicts with every name of `page`, and is not a frequent nickname."""
    is_nickname = (
        mention_count >= MIN_NICKNAME_MENTIONS
        and tokenise_name(name)[0] == tokenise_name(page.name)[0]
    )
    return not is_nickname and all(
        has_name_conflict(name, page_name) for page_name in (page.name, *page.aliases)
    )


def _find_unsupported_mentions(
    corpus: Corpus, page_leaf: int, mention_leaves: list[int], ignored_words: set[int]
) -> list[int]:
    """Return the `mention_leaves` that no chain of shared context words connects to `page_leaf`."""
    words_by_pending_leaf = {
        leaf: _get_context_words(corpus, leaf) - ignored_words for leaf in mention_leaves
    }
    connected_words = _get_context_words(corpus, page_leaf)
    while True:
        connected_leaves = [
            leaf
            for leaf, words in words_by_pending_leaf.items()
            if not connected_words.isdisjoint(words)
        ]
        if not connected_leaves:
            return list(words_by_pending_leaf)
        for leaf in connected_leaves:
            connected_words |= words_by_pending_leaf.pop(leaf)


def _get_context_words(corpus: Corpus, leaf: int) -> set[int]:
    """Return the feature ids in the context bag of `leaf`, as a new set."""
    features = corpus.feature_ids[corpus.offsets[leaf] : corpus.offsets[leaf + 1]]
    return set(features[corpus.bag_by_feature[features] == CONTEXT_BAG].tolist())
