"""Grouping by ORCID and source author id: equal ids are merged, and different ids are kept apart."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from kbfeedback.clustering.union_find import ConstrainedUnionFind, can_union_sets, union_groups
from kbfeedback.features.attributes import SCHEME
from kbfeedback.features.bags import encode_attribute
from kbfeedback.records.mention import Mention
from kbfeedback.text.identifiers import ORCID_SCHEME, get_scheme, qualify_orcid
from kbfeedback.text.name_variants import is_clearly_different_name

MAX_NAMES_PER_IDENTIFIER = 200
"""An identifier with more distinct names than this is treated as a placeholder."""
_ORCID_SCHEME_BAG = encode_attribute(SCHEME, ORCID_SCHEME)


class IdentifiedMention(NamedTuple):
    """A mention that has author identifiers, with the source and row that it was read from."""

    name: str
    mention_id: str
    identifiers: tuple[str, ...]
    source: str
    row: int | None

    @classmethod
    def from_mention(cls, mention: Mention, identifiers: Sequence[str]) -> IdentifiedMention:
        """Return the fields of `mention` that grouping needs, together with its `identifiers`."""
        paper = mention.paper
        return cls(mention.name, mention.id, tuple(identifiers), paper.source, paper.row)


class RejectedIdentifier(NamedTuple):
    """An identifier that does not group `mention`, because other evidence contradicts it."""

    mention: IdentifiedMention
    identifier: str
    reason: str

    def to_problem_row(self) -> tuple[str, int | None, bool, str]:
        """Return the row of the problems file: source, row, whether it was skipped, and message."""
        return self.mention.source, self.mention.row, False, str(self)

    def __str__(self) -> str:
        mention = self.mention
        return (
            f"{self.identifier} on {mention.name} ({mention.mention_id}) is rejected: {self.reason}"
        )


class IdentifierGrouping(NamedTuple):
    """The result of `group_by_identifiers`."""

    root_indices: np.ndarray
    """For each mention, the index of the representative of its group."""
    scheme_bags: list[bytes]
    """For each mention, a bag of the schemes in which its group has an identifier."""
    rejected_identifiers: list[RejectedIdentifier]


def get_author_identifiers(mention: Mention, *, include_source_ids: bool = True) -> list[str]:
    """Return the ORCID and the source's author id of `mention`, where present, as `scheme:value`."""
    byline = mention.byline
    identifiers = []
    if byline.orcid:
        identifiers.append(qualify_orcid(byline.orcid))
    if include_source_ids and byline.author_id:
        identifiers.append(byline.author_id)
    return identifiers


def group_by_identifiers(
    mentions: Sequence[IdentifiedMention], paper_numbers: Sequence[int]
) -> IdentifierGrouping:
    """Group the `mentions` that share an identifier. `paper_numbers` identifies each one's paper.

    ORCIDs are applied first, so a source's author id never merges two different ORCIDs.
    """
    indices_by_identifier, rejected = _index_plausible_identifiers(mentions, paper_numbers)

    root_indices = np.arange(len(mentions))
    orcid_bags = [b""] * len(mentions)
    for identifier, indices in indices_by_identifier.items():
        if get_scheme(identifier) == ORCID_SCHEME:
            for index in indices:
                root_indices[index] = indices[0]
                orcid_bags[index] = _ORCID_SCHEME_BAG
    _, paper_indices = np.unique(paper_numbers, return_inverse=True)
    sets = ConstrainedUnionFind.from_roots(root_indices, paper_indices, orcid_bags)

    for identifier, indices in sorted(indices_by_identifier.items()):
        if len(indices) < 2 or get_scheme(identifier) == ORCID_SCHEME:
            continue
        if _try_union_all(sets, indices):
            continue
        # The groups with an ORCID stay unchanged. The remaining mentions are still one person.
        orcid_roots = {sets.root_indices[index] for index in indices if orcid_bags[index]}
        without_orcid = [index for index in indices if sets.root_indices[index] not in orcid_roots]
        merged_indices = without_orcid if _try_union_all(sets, without_orcid) else []
        rejected += [
            RejectedIdentifier(mentions[index], identifier, "the ORCIDs contradict it")
            for index in set(indices).difference(merged_indices)
        ]

    scheme_bags = _build_scheme_bags(sets.root_indices.tolist(), indices_by_identifier)
    return IdentifierGrouping(sets.root_indices, scheme_bags, rejected)


def _index_plausible_identifiers(
    mentions: Sequence[IdentifiedMention], paper_numbers: Sequence[int]
) -> tuple[dict[str, list[int]], list[RejectedIdentifier]]:
    """Return the indices into `mentions` that each identifier may group, and the rejections.

    The indices are sorted by name and mention id, so the result is independent of the input order.
    """
    sort_keys = [(mention.name, mention.mention_id) for mention in mentions]
    indices_by_identifier = defaultdict(list)
    for index in sorted(range(len(mentions)), key=sort_keys.__getitem__):
        for identifier in mentions[index].identifiers:
            indices_by_identifier[identifier].append(index)

    rejected = []
    for identifier, indices in indices_by_identifier.items():
        reasons = _find_rejection_reasons(
            [mentions[index].name for index in indices],
            [paper_numbers[index] for index in indices],
        )
        for position, reason in reasons.items():
            rejected.append(RejectedIdentifier(mentions[indices[position]], identifier, reason))
        indices[:] = [index for position, index in enumerate(indices) if position not in reasons]
    return indices_by_identifier, rejected


def _build_scheme_bags(
    root_indices: Sequence[int], indices_by_identifier: Mapping[str, Sequence[int]]
) -> list[bytes]:
    """Return, for each mention, a bag of the schemes of all identifiers in its group."""
    codes_by_root = defaultdict(set)
    for identifier, indices in indices_by_identifier.items():
        scheme_code = encode_attribute(SCHEME, get_scheme(identifier))
        for index in indices:
            codes_by_root[root_indices[index]].add(scheme_code)
    bag_by_root = {root: b"".join(codes) for root, codes in codes_by_root.items()}
    return [bag_by_root.get(root, b"") for root in root_indices]


def _try_union_all(sets: ConstrainedUnionFind, indices: Sequence[int]) -> bool:
    """Merge the sets of all the mentions `indices`, or on a conflict merge none and return False."""
    roots = np.array(list(set(sets.root_indices[indices].tolist())))
    if len(roots) < 2:
        return True
    if not can_union_sets(sets, roots):
        return False
    union_groups(sets, roots, np.array([0, len(roots)]))
    return True


def _find_rejection_reasons(names: Sequence[str], paper_numbers: Sequence[int]) -> dict[int, str]:
    """Return a reason, by index into `names`, for each mention that an identifier must not group.

    `names` and `paper_numbers` describe all mentions that have the identifier.
    """
    if len(set(names)) == 1 and len(set(paper_numbers)) == len(paper_numbers):
        return {}
    name_counts = Counter(names)
    is_placeholder = len(name_counts) > MAX_NAMES_PER_IDENTIFIER
    dominant_names = set() if is_placeholder else _find_dominant_names(name_counts)
    reasons = {}
    indices_by_paper = defaultdict(list)
    for index, name in enumerate(names):
        if name in dominant_names:
            indices_by_paper[paper_numbers[index]].append(index)
        else:
            reasons[index] = "its other mentions have a clearly different name"

    for indices in indices_by_paper.values():
        if len(indices) < 2:
            continue
        # On one paper, only a byline whose name is strictly the most frequent keeps the identifier.
        first, second, *_ = sorted(indices, key=lambda index: -name_counts[names[index]])
        kept_index = first if name_counts[names[first]] > name_counts[names[second]] else None
        for index in indices:
            if index != kept_index:
                reasons[index] = "another author of the paper has it too"
    return reasons


def _find_dominant_names(name_counts: Counter[str]) -> set[str]:
    """Return the connected component of compatible names that has the most mentions.

    Return an empty set if two components tie.
    """

    def is_compatible(name: str, component: set[str]) -> bool:
        return not all(is_clearly_different_name(name, other) for other in component)

    components: list[set[str]] = []
    for name in name_counts:
        adjacent = [component for component in components if is_compatible(name, component)]
        components = [component for component in components if component not in adjacent]
        components.append({name}.union(*adjacent))
    sizes = [sum(name_counts[name] for name in component) for component in components]
    max_size = max(sizes)
    return components[sizes.index(max_size)] if sizes.count(max_size) == 1 else set()
