"""The numeric form of the records: three bags each, and overlapping canopies of similar names."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kbfeedback.entity_linking.bags import build_term_count_matrix, compute_tfidf
from kbfeedback.entity_linking.canopies import build_name_canopies, split_canopies_by_context
from kbfeedback.entity_linking.contexts import build_context_count_matrix
from kbfeedback.entity_linking.names import make_name_key, strip_qualifier, tokenise_name
from kbfeedback.entity_linking.records import LinkingRecord
from kbfeedback.features.attributes import extract_keyword_attributes
from kbfeedback.text.words import extract_words

WEIGHT_SCALE = 1024
"""The L2 norm of a mention's bag. Weights are integers, so sums are exact in any order."""
MAX_ALIAS_WEIGHT = 0.25
"""The maximum weight of one alias in a page's name bag, where the title has norm 1."""
MAX_ALIAS_NORM = 0.6
"""The maximum L2 norm of all aliases of a page."""
PARTIAL_TITLE_WEIGHT = 0.15
"""The weight of an alias in a mention's name bag, if a title also contains all of its words."""
NICKNAME_WEIGHT = 3.0
"""The weight of an alias in a mention's name bag otherwise."""

BAG_COUNT = 3
NAME_BAG, CONTEXT_BAG, MENTIONS_BAG = range(BAG_COUNT)

_extract_keywords_cached = lru_cache(maxsize=1 << 18)(extract_keyword_attributes)


class Corpus(NamedTuple):
    """The bags and canopies of the leaves, which are the pages followed by the mentions."""

    page_count: int
    offsets: np.ndarray
    """With `feature_ids` and `weights`, a CSR matrix that has a row for each leaf."""
    feature_ids: np.ndarray
    weights: np.ndarray
    bag_by_feature: np.ndarray
    """`NAME_BAG`, `CONTEXT_BAG` or `MENTIONS_BAG`, for each feature id."""
    name_id_by_leaf: np.ndarray
    """The name id of a page is its leaf index, even if another page has the same title."""
    neighbour_offsets: np.ndarray
    """For each name id, the start of its canopy in `neighbour_name_ids`."""
    neighbour_name_ids: np.ndarray
    """The concatenated canopies. Each starts with the name that it belongs to."""

    @property
    def leaf_count(self) -> int:
        return len(self.name_id_by_leaf)

    @property
    def name_count(self) -> int:
        return len(self.neighbour_offsets) - 1


def build_corpus(
    mentions: Sequence[LinkingRecord],
    pages: Sequence[LinkingRecord],
    tokenize: Callable[[str], list[str]] = tokenise_name,
) -> tuple[Corpus, list[list[str]]]:
    """Return the corpus, and the spellings of each name id (for a page: title, then aliases).

    `tokenize` splits a name into the terms that determine its canopy.
    """
    spellings_by_name, name_id_by_leaf = _assign_name_ids(mentions, pages)
    # The idf of name tokens is over distinct names: a frequently mentioned name is no less specific.
    name_bags = _build_name_bags(spellings_by_name, len(pages))[name_id_by_leaf]
    # Frequent words state the type of a page's subject, so pages get no idf.
    context_bags = compute_tfidf(
        build_context_count_matrix(mentions, pages), rows_without_idf=len(pages)
    )
    mention_bags = compute_tfidf(
        build_term_count_matrix(list(map(_extract_other_mention_words, [*pages, *mentions])))
    )
    bags = [name_bags, context_bags, mention_bags]
    matrix = sparse.hstack(bags, format="csr")

    canopies, pages_by_ambiguous_name = build_name_canopies(
        [
            [tokenize(strip_qualifier(spelling)) for spelling in spellings]
            for spellings in spellings_by_name
        ],
        len(pages),
    )
    original_name_ids = split_canopies_by_context(
        canopies, pages_by_ambiguous_name, name_id_by_leaf, context_bags
    )
    spellings_by_name += [spellings_by_name[name_id] for name_id in original_name_ids]

    feature_counts = [bag.shape[1] for bag in bags]
    corpus = Corpus(
        page_count=len(pages),
        offsets=matrix.indptr.astype(np.int64),
        feature_ids=matrix.indices.astype(np.int32),
        weights=np.ceil(matrix.data * WEIGHT_SCALE).astype(np.int32),
        bag_by_feature=np.repeat(np.arange(BAG_COUNT, dtype=np.int8), feature_counts),
        name_id_by_leaf=name_id_by_leaf,
        neighbour_offsets=np.cumsum([0, *map(len, canopies)]),
        neighbour_name_ids=np.concatenate(canopies).astype(np.int64),
    )
    return corpus, spellings_by_name


def _assign_name_ids(
    mentions: Sequence[LinkingRecord], pages: Sequence[LinkingRecord]
) -> tuple[list[list[str]], np.ndarray]:
    """Return the spellings of each name id, and the name id of each leaf.

    Mentions with the same name key share an id, which has the spelling of the first of them.
    """
    spellings_by_name = [[page.name, *page.aliases] for page in pages]
    name_id_by_leaf = list(range(len(pages)))
    name_id_by_key: dict[str, int] = {}
    for mention in mentions:
        key = make_name_key(mention.name)
        if key not in name_id_by_key:
            name_id_by_key[key] = len(spellings_by_name)
            spellings_by_name.append([mention.name])
        name_id_by_leaf.append(name_id_by_key[key])
    return spellings_by_name, np.array(name_id_by_leaf, np.int64)


def _extract_other_mention_words(record: LinkingRecord) -> list[str]:
    return list(chain.from_iterable(map(_extract_keywords_cached, record.mentions)))


def _extract_name_features(name: str) -> list[str]:
    """Return the tokens (`n`) and key (`w`) of the unqualified `name`, and words after a comma (`q`)."""
    unqualified_name = strip_qualifier(name)
    qualifier = name.partition(" (")[0].partition(",")[2]
    return [
        *(f"n{token}" for token in tokenise_name(unqualified_name)),
        f"w{make_name_key(unqualified_name)}",
        *(f"q{word}" for word in extract_words(qualifier)),
    ]


def _build_name_bags(spellings_by_name: list[list[str]], page_count: int) -> sparse.csr_array:
    """Return a row for each name id: the tf-idf features of its first spelling, then its aliases.

    An alias is a single feature. Its separate words would match mentions that never used it.
    """
    primary_bags = compute_tfidf(
        build_term_count_matrix(
            [_extract_name_features(spellings[0]) for spellings in spellings_by_name]
        )
    )
    title_tokens_by_alias = defaultdict(list)
    for title, *aliases in spellings_by_name[:page_count]:
        for alias in aliases:
            title_tokens_by_alias[make_name_key(alias)].append(set(tokenise_name(title)))
    if not title_tokens_by_alias:
        return primary_bags

    alias_features = [
        sorted({f"a{key}" for key in map(make_name_key, spellings) if key in title_tokens_by_alias})
        for spellings in spellings_by_name
    ]
    alias_weights = [
        min(MAX_ALIAS_WEIGHT, MAX_ALIAS_NORM / max(len(features), 1) ** 0.5)
        for features in alias_features[:page_count]
    ]
    title_keys = {
        make_name_key(strip_qualifier(title)) for title, *_ in spellings_by_name[:page_count]
    }
    for name, *_ in spellings_by_name[page_count:]:
        key = make_name_key(name)
        is_in_title = key in title_keys or any(
            tokens.issuperset(key.split()) for tokens in title_tokens_by_alias.get(key, ())
        )
        alias_weights.append(PARTIAL_TITLE_WEIGHT if is_in_title else NICKNAME_WEIGHT)
    alias_bags = sparse.diags_array(alias_weights) @ build_term_count_matrix(alias_features)
    return sparse.hstack([primary_bags, alias_bags], format="csr")
