"""The decisions in a canopy that are likeliest to be wrong, other than those that corrections made."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from kbfeedback.clustering.identifiers import get_author_identifiers
from kbfeedback.corrections.assignments import AssignmentIndex
from kbfeedback.corrections.bind import get_asserted_orcids
from kbfeedback.corrections.canopy_scorer import CanopyScorer
from kbfeedback.corrections.find_person import find_person
from kbfeedback.corrections.followers import build_blocks
from kbfeedback.corrections.status import find_cannot_link_pairs, make_value_key
from kbfeedback.corrections.types import OWN_ID, Correction
from kbfeedback.corrections.values import UNIQUE_ID_KINDS
from kbfeedback.features import attributes as kinds
from kbfeedback.kb.review.calibration import (
    CROSS_CANOPY_PENALTY,
    MIN_PRIORITY,
    ReviewFeatures,
    compute_priority,
)
from kbfeedback.kb.schemas.explanations import (
    CLASHING_IDS,
    MISSED_MERGE,
    RELATED_NAMES,
    WRONG_MERGE,
)
from kbfeedback.kb.snapshot import Snapshot
from kbfeedback.kb.storage.rows import CanopyLink
from kbfeedback.text.identifiers import get_scheme, share_scheme

MIN_CANDIDATE_MARGIN = -9.0
"""Two entities with no higher margin, with or without their given names, are no candidate."""
MAX_ENTITIES_PER_IDENTIFIER = 3
SPLIT_THRESHOLD_OFFSET = 2.0
"""A profile's groups are those that it falls into if a merge needs this margin."""
MAX_SUGGESTED_GROUPS = 5

_GIVEN_NAME_KINDS = range(kinds.FIRST_NAME, kinds.MIDDLE_NAME + 1)


class ReviewCandidate(NamedTuple):
    """Two groups of mention ids, the larger first, that may be an error of `kind`."""

    kind: str
    sides: list[list[str]]
    features: ReviewFeatures
    cause: str = ""

    def get_priority(self) -> float:
        """Return the rank in the queue. Clashing ids contradict the data, so they are always shown."""
        priority = compute_priority(self.kind, self.features)
        return max(priority, MIN_PRIORITY) if self.cause == CLASHING_IDS else priority


def iter_review_candidates(
    snapshot: Snapshot, canopies: Sequence[str]
) -> Iterator[tuple[str, list[ReviewCandidate]]]:
    """Yield each of `canopies` with its candidates, at most one for each entity or pair of entities."""
    index, repository = snapshot.assignment_index, snapshot.storage.canopies
    mentions_by_canopy = snapshot.get_mentions_by_canopy(canopies)
    index.prefetch(
        "id", [mention.id for mentions in mentions_by_canopy.values() for mention in mentions]
    )
    links_by_canopy = defaultdict(list)
    for link in repository.get_links(canopies):
        if link.canopy < link.other_canopy:
            links_by_canopy[link.canopy].append(link)
    canopies_sharing_ids = {canopy for canopy, _ in repository.iter_author_id_neighbours(canopies)}
    entity_ids = {assignment.entity_id for assignment in index.assignments.values()}
    owner_ids = {
        snapshot.get_state(correction).owner_entity_id
        for correction in snapshot.get_entity_corrections(entity_ids)
    }

    for canopy in canopies:
        finder = _CandidateFinder(snapshot, canopy, owner_ids)
        candidates = [
            *finder.iter_clashing_ids(include_other_canopies=canopy in canopies_sharing_ids),
            *finder.iter_missed_merges(),
            *finder.iter_wrong_merges(),
            *finder.iter_related_names(links_by_canopy[canopy]),
        ]
        candidate_by_entities, corrected_ids = {}, set[int]()
        for candidate in reversed(candidates):  # the first candidate for the same entities wins
            assignments = [index[side[0]] for side in candidate.sides]
            candidate_by_entities[frozenset(assignment.entity_id for assignment in assignments)] = (
                candidate
            )
            corrected_ids.update(
                assignment.entity_id
                for assignment in assignments
                if assignment.pinned_cluster_id or assignment.entity_id in owner_ids
            )
        cannot_links = find_cannot_link_pairs(snapshot, corrected_ids)
        yield (
            canopy,
            [
                candidate
                for ids, candidate in candidate_by_entities.items()
                if ids not in cannot_links
            ],
        )


def suggest_groups(snapshot: Snapshot, entity_id: int) -> list[list[str]]:
    """Return the largest group of mention ids of `entity_id`, then those that may be other people.

    The result is empty if there are no such groups.
    """
    index = snapshot.assignment_index
    member_ids = index.get_members(entity_id)
    if len(member_ids) < 2:
        return []
    scorer = snapshot.get_scorer(member_ids)
    groups = scorer.merge_groups(
        build_blocks(scorer, [], member_ids), threshold_offset=SPLIT_THRESHOLD_OFFSET
    )
    largest, *others = sorted(groups, key=len, reverse=True)
    entity_count = len(index.group_by_entity(index.filter_active(scorer.mentions_by_id)))
    unclaimed = [group for group in others if not _is_claimed(index, group)]
    suggested = []
    for group in unclaimed[: 2 * MAX_SUGGESTED_GROUPS]:
        candidate = _score_split(
            scorer, sorted(set(member_ids).difference(group)), group, entity_count
        )
        if candidate.features.margin < 0 or candidate.get_priority() >= MIN_PRIORITY:
            suggested.append(group)
    return [largest, *suggested[:MAX_SUGGESTED_GROUPS]] if suggested else []


def _score_split(
    scorer: CanopyScorer,
    rest: list[str],
    part: list[str],
    entity_count: int,
    merge_margin: float | None = None,
) -> ReviewCandidate:
    """Return the candidate that the mentions `part` are wrongly merged with the mentions `rest`.

    `merge_margin` is the margin of the merge that joined `part`. Without it, the margin between
    `part` and `rest` serves as the margin both with and without given names.
    """
    hidden_kinds = () if merge_margin is None else _GIVEN_NAME_KINDS
    (pair_margin,) = scorer.score_pairs([rest, part], [(0, 1)], hidden_kinds)
    margin = pair_margin if merge_margin is None else merge_margin
    sizes = len(part), len(rest), len(scorer.mentions_by_id), entity_count
    return ReviewCandidate(
        WRONG_MERGE, [rest, part], ReviewFeatures(margin, pair_margin, 0, *sizes)
    )


def _is_claimed(index: AssignmentIndex, ids: Sequence[str]) -> bool:
    """Return whether a curator has confirmed any of `ids`, which rules out splitting them off."""
    return any(index[id].last_action == "claimed" for id in ids)


class _CandidateFinder:
    """Finds the candidates in `canopy`. `owner_ids` includes its entities that own corrections."""

    def __init__(self, snapshot: Snapshot, canopy: str, owner_ids: set[int]) -> None:
        self._snapshot, self._canopy, self._index = snapshot, canopy, snapshot.assignment_index
        self._mentions = snapshot.get_canopy_mentions(canopy)
        self._ids_by_entity = self._index.group_by_entity(mention.id for mention in self._mentions)
        self._corrections = snapshot.get_entity_corrections(owner_ids & self._ids_by_entity.keys())

    def _get_scorer(self) -> CanopyScorer:
        return self._snapshot.get_canopy_scorer(frozenset([self._canopy]))

    def iter_missed_merges(self) -> Iterator[ReviewCandidate]:
        """Yield the pairs of entities with a plausible margin and no conflicting identifiers."""
        groups = list(self._ids_by_entity.values())
        if len(groups) < 2:
            return
        scorer = self._get_scorer()
        pairs = scorer.find_candidate_pairs(groups)
        margins = scorer.score_pairs(groups, pairs)
        margins_without_names = scorer.score_pairs(groups, pairs, _GIVEN_NAME_KINDS)
        best_margins: dict[int, float] = defaultdict(lambda: -math.inf)
        for pair, margin in zip(pairs, margins_without_names, strict=True):
            for group_index in pair:
                best_margins[group_index] = max(best_margins[group_index], margin)

        def list_identifiers(ids: Sequence[str]) -> list[str]:
            return [
                value for id in ids for value in get_author_identifiers(scorer.mentions_by_id[id])
            ]

        for (a, b), margin, without_names in zip(
            pairs, margins, margins_without_names, strict=True
        ):
            larger, smaller = groups[a], groups[b]
            if max(margin, without_names) > MIN_CANDIDATE_MARGIN and not share_scheme(
                list_identifiers(larger), list_identifiers(smaller)
            ):
                sizes = len(smaller), len(larger), len(self._mentions), len(groups)
                features = ReviewFeatures(
                    margin, without_names, without_names - best_margins[b], *sizes
                )
                yield ReviewCandidate(MISSED_MERGE, [larger, smaller], features)

    def iter_wrong_merges(self) -> Iterator[ReviewCandidate]:
        """Yield, for each of the model's clusters in an entity, its last merge that is not confirmed."""
        for member_ids in self._ids_by_entity.values():
            ids_by_cluster = defaultdict(list)
            for id in member_ids:
                assignment = self._index[id]
                ids_by_cluster[assignment.pinned_cluster_id or assignment.cluster_id].append(id)
            for ids in ids_by_cluster.values():
                if len(ids) > 1 and (candidate := self._find_last_unconfirmed_merge(ids)):
                    yield candidate

    def _find_last_unconfirmed_merge(self, ids: Sequence[str]) -> ReviewCandidate | None:
        scorer = self._get_scorer()
        nodes = build_blocks(scorer, [], ids)
        merges = scorer.build_tree(nodes) if len(nodes) > 1 else []
        for left, right, _ in merges:
            nodes.append(nodes[left] + nodes[right])
        for left, right, margin in reversed(merges):
            smaller = min(nodes[left], nodes[right], key=len)
            rest = sorted(set(ids).difference(smaller))
            if not self._is_confirmed_merge(rest, smaller):
                return _score_split(scorer, rest, smaller, len(self._ids_by_entity), margin)
        return None

    def _is_confirmed_merge(self, larger: Sequence[str], smaller: Sequence[str]) -> bool:
        """Return whether a curator has said that these two parts of an entity are one person."""
        if _is_claimed(self._index, smaller):
            return True
        for correction in self._corrections:
            if (
                correction.relation == "same"
                and self._snapshot.get_state(correction).status == "holds"
                and not any(subject.is_whole_entity for subject in correction.subjects)
            ):
                named_ids = {id for subject in correction.subjects for id in subject.mention_ids}
                if not named_ids.isdisjoint(larger) and not named_ids.isdisjoint(smaller):
                    return True
        return False

    def iter_related_names(self, links: Sequence[CanopyLink]) -> Iterator[ReviewCandidate]:
        """Yield the `links`, between flipped or shortened names, whose mentions are in two entities."""
        for link in links:
            entity_ids = self._index.group_by_entity([link.mention_id, link.other_mention_id])
            if len(entity_ids) == 2:
                larger, smaller = sorted(
                    map(self._index.get_members, entity_ids), key=len, reverse=True
                )
                margin = link.margin - (
                    self._snapshot.model.classifier.threshold + CROSS_CANOPY_PENALTY
                )
                sizes = len(smaller), len(larger), len(larger) + len(smaller), 2
                features = ReviewFeatures(margin, margin, 0, *sizes)
                yield ReviewCandidate(MISSED_MERGE, [larger, smaller], features, RELATED_NAMES)

    def iter_clashing_ids(self, *, include_other_canopies: bool) -> Iterator[ReviewCandidate]:
        """Yield the candidates for one identifier on two entities, or two of one scheme on one."""
        index = self._index
        ids_by_identifier = self._collect_identifiers(include_other_canopies=include_other_canopies)
        groups_by_entity_and_scheme = defaultdict(list)
        for identifier, ids in sorted(ids_by_identifier.items()):
            groups = index.group_by_entity(index.filter_active(sorted(set(ids))))
            for entity_id, group in groups.items():
                groups_by_entity_and_scheme[entity_id, get_scheme(identifier)].append(group)
            for a, b in combinations(list(groups)[:MAX_ENTITIES_PER_IDENTIFIER], 2):
                first_canopy = min(index[groups[a][0]].canopy, index[groups[b][0]].canopy)
                if self._ids_by_entity.keys() & {a, b} and first_canopy == self._canopy:
                    yield self._build_clash(
                        MISSED_MERGE, index.get_members(a), index.get_members(b)
                    )

        for (entity_id, scheme), id_groups in groups_by_entity_and_scheme.items():
            if (
                entity_id in self._ids_by_entity
                and scheme in UNIQUE_ID_KINDS
                and len(id_groups) > 1
            ):
                larger, smaller, *_ = sorted(id_groups, key=len, reverse=True)
                smaller = [id for id in smaller if id not in larger]
                is_merged = any(index[id].last_action == "merged" for id in larger + smaller)
                if smaller and not is_merged and not self._is_confirmed_merge(larger, smaller):
                    yield self._build_clash(WRONG_MERGE, larger, smaller)

    def _collect_identifiers(self, *, include_other_canopies: bool) -> dict[str, list[str]]:
        """Return the mention ids that have each identifier of the canopy, by byline or by correction."""
        snapshot = self._snapshot
        ids_by_identifier: dict[str, list[str]] = defaultdict(list)
        for mention in self._mentions:
            for identifier in get_author_identifiers(mention):
                ids_by_identifier[identifier].append(mention.id)
        if include_other_canopies:
            canopies = snapshot.storage.canopies.find_by_author_ids(ids_by_identifier)
            for canopy in sorted(canopies - {self._canopy}):
                for mention in snapshot.get_canopy_mentions(canopy):
                    for identifier in ids_by_identifier.keys() & get_author_identifiers(mention):
                        ids_by_identifier[identifier].append(mention.id)
        for correction in self._corrections:
            asserted = [("orcid", orcid) for orcid in get_asserted_orcids(correction)]
            asserted += [(kind, value) for kind, value in correction.asserted if kind == OWN_ID]
            for kind, value in asserted:
                ids = ids_by_identifier[f"{kind}:{value}"]
                if kind == "orcid":
                    ids += [mention.id for mention in snapshot.get_mentions_with_orcid(value)]
                for other in snapshot.get_dependent_corrections(
                    [make_value_key("has", kind, value)]
                ):
                    ids += self._get_packaging_ids(other)
        return ids_by_identifier

    def _get_packaging_ids(self, correction: Correction) -> list[str]:
        """Return the owner's mentions that `correction` is about, or none if it does not apply."""
        state = self._snapshot.get_state(correction)
        if not state.owner_entity_id or state.status == "overruled":
            return []
        packaging_ids = (
            correction.subjects[0].mention_ids
            or find_person(self._snapshot, correction.description).mention_ids
        )
        member_ids = self._index.get_members(state.owner_entity_id)
        return sorted(set(member_ids).intersection(packaging_ids)) or member_ids

    def _build_clash(self, kind: str, a: list[str], b: list[str]) -> ReviewCandidate:
        larger, smaller = sorted((a, b), key=len, reverse=True)
        margin = self._snapshot.score_margin(a, b)
        sizes = len(smaller), len(larger), len(self._mentions), len(self._ids_by_entity)
        return ReviewCandidate(
            kind, [larger, smaller], ReviewFeatures(margin, margin, 0, *sizes), CLASHING_IDS
        )
