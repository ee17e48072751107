"""Converting the corrections of format 1 into those of format 3."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from kbfeedback.kb.storage.migrations.v1_data import V1Correction, V1Mention
from kbfeedback.kb.storage.migrations.v3_operations import Action, AssignmentIndex, Operation
from kbfeedback.kb.storage.migrations.v3_schema import encode_json

_PAPER = "paper"
_DESCRIPTION_KINDS = {"coauthors": "coauthor", "title": _PAPER, "id": _PAPER}
"""The keys of a description that format 3 renamed."""


class Subject(NamedTuple):
    """One person that a correction is about. The order of the fields is the stored order."""

    mention_ids: list[str]
    entity_id: int
    """The entity of all `mention_ids`, or 0 if none of them is active."""
    is_whole_entity: bool
    """Whether the user meant the entity, rather than exactly these mentions."""


class BoundCorrection(NamedTuple):
    """A correction of format 1, with the mentions that it refers to."""

    source: V1Correction
    subjects: list[Subject]
    mention_ids_by_paper: dict[str, list[str]]
    """For each asserted or retracted paper that was found, its mentions."""

    @property
    def is_bound(self) -> bool:
        """Whether every subject has an active mention."""
        return all(subject.entity_id for subject in self.subjects)

    @property
    def claimed_ids(self) -> list[str]:
        """The mentions of the asserted papers."""
        return self._get_mention_ids(self.source.asserted)

    @property
    def disowned_ids(self) -> list[str]:
        """The mentions of the retracted papers."""
        return self._get_mention_ids(self.source.retracted)

    def _get_mention_ids(self, statements: Sequence[tuple[str, str]]) -> list[str]:
        mention_ids = []
        for paper in _get_papers(statements):
            mention_ids += self.mention_ids_by_paper.get(paper, [])
        return list(dict.fromkeys(mention_ids))


def encode_correction(correction: BoundCorrection, summary: str) -> str:
    """Return the `content` column of `kb_feedback`.

    `key`, which identifies repeated corrections, and `met` depend on how values are normalised, so
    they are derived data. Until they are recomputed, `key` holds the user's request as JSON.
    """
    source = correction.source
    description = {}
    for key, value in source.description.items():
        values = value if isinstance(value, list) else [str(value)]
        description[_DESCRIPTION_KINDS.get(key, key)] = list(dict.fromkeys(values))
    return encode_json(
        {
            "says": summary,
            "key": encode_json(source.request),
            "relation": source.relation,
            "sides": correction.subjects,
            "has": source.asserted,
            "lacks": source.retracted,
            "description": description,
            "known": False,
            "along": None,
            "papers": correction.mention_ids_by_paper,
            "met": [],
            "bound": correction.is_bound,
            "part_of": 0,
            "number": source.number,
        }
    )


class CorrectionBinder:
    """Finds the mentions that corrections refer to, given the final `assignments`."""

    def __init__(self, mentions: Sequence[V1Mention], assignments: AssignmentIndex) -> None:
        self._mentions = {mention.id: mention for mention in mentions if mention.is_active}
        self._assignments = assignments

    def bind_correction(self, source: V1Correction) -> BoundCorrection:
        """Resolve the subjects of `source` and, if all of them exist, its papers."""
        subjects = [self._resolve_subject(source, index) for index in range(len(source.subjects))]
        correction = BoundCorrection(source, subjects, {})
        if not correction.is_bound:
            return correction
        for paper in _get_papers(source.asserted + source.retracted):
            is_asserted = (_PAPER, paper) in source.asserted
            if mention_ids := self._find_paper(paper, subjects[0], is_asserted=is_asserted):
                correction.mention_ids_by_paper[paper] = mention_ids
        return correction._replace(
            subjects=[self._narrow_subject(correction, subject) for subject in subjects]
        )

    def _resolve_subject(self, source: V1Correction, index: int) -> Subject:
        """Return subject `index` of `source`, restricted to the mentions in one entity."""
        mention_ids = source.subjects[index]
        is_whole_entity = len(mention_ids) > 1 and not source.description
        active_ids = self._assignments.filter_active(mention_ids)
        if not active_ids:
            successors = source.successor_mention_ids
            active_ids = self._assignments.filter_active(
                successors[mention_id] for mention_id in mention_ids if mention_id in successors
            )
        if not active_ids:
            return Subject(mention_ids, 0, is_whole_entity)

        groups = self._assignments.group_by_entity(active_ids)
        entity_id = self._assignments.entity_ids[active_ids[0]]
        is_owner = index == 0 or (source.relation == "same" and source.status == "holds")
        if is_owner and source.owner_entity_id in groups:
            entity_id = source.owner_entity_id
        return Subject(groups[entity_id], entity_id, is_whole_entity)

    def _narrow_subject(self, correction: BoundCorrection, subject: Subject) -> Subject:
        """Drop from a whole entity the disowned mentions, and those that corrections brought."""
        if not subject.is_whole_entity:
            return subject
        mention_ids = _exclude_disowned(subject.mention_ids, correction)
        if correction.source.relation != "different" and not _has_attributes(correction.source):
            mention_ids = _select_core_ids(self._assignments, mention_ids)
        return subject._replace(mention_ids=mention_ids)

    def _find_paper(self, paper: str, subject: Subject, *, is_asserted: bool) -> list[str]:
        """Return the mention with id `paper`, or those with that title in `subject`'s canopies."""
        if paper in self._mentions:
            return [paper]
        canopies = {self._mentions[mention_id].canopy for mention_id in subject.mention_ids}
        matches = [
            mention
            for mention in self._mentions_by_title.get(_make_title_key(paper), [])
            if mention.canopy in canopies
        ]
        names = {mention.name for mention in matches}
        if is_asserted and any(names.intersection(mention.coauthors) for mention in matches):
            # A person can claim only one of the bylines of a paper.
            name = self._mentions[subject.mention_ids[0]].name
            best_match = max(
                matches, key=lambda match: (match.id in subject.mention_ids, match.name == name)
            )
            return [best_match.id]
        return [mention.id for mention in matches]

    @cached_property
    def _mentions_by_title(self) -> dict[str, list[V1Mention]]:
        mentions_by_title = defaultdict(list)
        for mention in self._mentions.values():
            if title_key := _make_title_key(mention.title):
                mentions_by_title[title_key].append(mention)
        return mentions_by_title


class PinPlanner:
    """Plans operations that move nothing now, but keep the satisfied corrections satisfied.

    They take effect when an earlier correction is undone, or when clusters are recomputed.
    """

    def __init__(
        self,
        corrections: Sequence[BoundCorrection],
        assignments: AssignmentIndex,
        new_entity_ids: Iterator[int],
    ) -> None:
        self._assignments = assignments
        self._new_entity_ids = new_entity_ids
        self._satisfied = list(filter(self._is_satisfied, corrections))
        self._claims_by_mention: dict[str, list[BoundCorrection]] = defaultdict(list)
        """The satisfied claims whose subject is given by mentions, under the first of those."""
        for correction in self._satisfied:
            subject = correction.subjects[0]
            if correction.claimed_ids and not subject.is_whole_entity:
                self._claims_by_mention[subject.mention_ids[0]].append(correction)

    def plan_operations(self) -> Iterator[tuple[int, Operation]]:
        """Yield `(correction number, operation)`. Apply each before requesting the next."""
        for correction in self._satisfied:
            for operation in self._plan_correction(correction):
                yield correction.source.number, operation

    def _is_satisfied(self, correction: BoundCorrection) -> bool:
        """Return whether the entities agree with all that `correction` states."""
        source = correction.source
        if source.status == "undone" or not correction.is_bound:
            return False
        owner_id = correction.subjects[0].entity_id
        if source.relation != "about":
            is_same_entity = correction.subjects[1].entity_id == owner_id
            return is_same_entity == (source.relation == "same")
        if _has_attributes(source) and source.status != "holds":
            return False
        papers = _get_papers(source.asserted + source.retracted)
        entity_ids = self._assignments.entity_ids
        return (
            all(paper in correction.mention_ids_by_paper for paper in papers)
            and all(entity_ids[mention_id] == owner_id for mention_id in correction.claimed_ids)
            and all(entity_ids[mention_id] != owner_id for mention_id in correction.disowned_ids)
        )

    def _plan_correction(self, correction: BoundCorrection) -> Iterator[Operation]:
        if correction.source.relation == "same":
            yield self._plan_merge(correction.subjects)
        elif correction.source.relation == "different":
            smaller, larger = sorted(correction.subjects, key=self._rank_subject)
            yield self._plan_separation("split", self._get_anchor_id(larger), smaller.entity_id)
        else:
            yield from self._plan_statements(correction)

    def _plan_merge(self, subjects: Sequence[Subject]) -> Operation:
        mention_ids = []
        for subject in subjects:
            if subject.is_whole_entity:
                mention_ids.append(self._get_anchor_id(subject))
            else:
                mention_ids += subject.mention_ids
        return Operation("merged", mention_ids[0], mention_ids)

    def _plan_statements(self, correction: BoundCorrection) -> Iterator[Operation]:
        """Yield the operations for a correction that asserts or retracts papers or attributes."""
        source = correction.source
        asserted_kinds = {kind for kind, _ in source.asserted}
        if not correction.mention_ids_by_paper and "orcid" not in asserted_kinds:
            return  # It cannot move mentions.
        anchor_id = self._get_anchor_id(correction.subjects[0])
        if correction.claimed_ids:
            yield Operation("claimed", anchor_id, self._add_claimed_ids(correction))
        for entity_id in self._assignments.group_by_entity(correction.disowned_ids):
            yield self._plan_separation("disowned", anchor_id, entity_id)
        if asserted_kinds - {_PAPER, "orcid"}:
            # Pin the subject's cluster, so that no namesake absorbs it later.
            yield Operation("merged", anchor_id, [])

    def _add_claimed_ids(self, correction: BoundCorrection) -> list[str]:
        """Return the claimed mentions plus, transitively, the mentions that those have claimed."""
        mention_ids = correction.claimed_ids
        while True:
            included_ids = set(mention_ids)
            claims = [
                claim
                for mention_id in included_ids
                for claim in self._claims_by_mention.get(mention_id, [])
                if included_ids.issuperset(claim.subjects[0].mention_ids)
                and not included_ids.issuperset(claim.claimed_ids)
            ]
            if not claims:
                return mention_ids
            oldest_claim = min(claims, key=lambda claim: claim.source.number)
            mention_ids += sorted(set(oldest_claim.claimed_ids) - included_ids)

    def _plan_separation(self, action: Action, anchor_id: str, entity_id: int) -> Operation:
        """Return the operation that keeps the members of `entity_id` apart from `anchor_id`.

        Their candidate ids are `entity_id`, the pinned clusters that they contain entirely (largest
        first), and a new id.
        """
        assignments = self._assignments
        member_ids = assignments.get_members(entity_id)
        cluster_ids = {assignments.cluster_ids[mention_id] for mention_id in member_ids}
        contained_ids = [
            cluster_id
            for cluster_id in sorted(cluster_ids & assignments.pinned_cluster_ids)
            if set(assignments.get_cluster_members(cluster_id)).issubset(member_ids)
        ]
        contained_ids.sort(key=lambda cluster_id: -len(assignments.get_cluster_members(cluster_id)))
        candidate_ids = (entity_id, *contained_ids, next(self._new_entity_ids))
        return Operation(action, anchor_id, member_ids, candidate_ids)

    def _rank_subject(self, subject: Subject) -> tuple[bool, int]:
        """Return a sort key that puts last the subject that keeps its id if a split is undone."""
        cluster_id = self._assignments.cluster_ids[subject.mention_ids[0]]
        member_count = len(self._assignments.get_members(subject.entity_id))
        return subject.entity_id == cluster_id, member_count

    def _get_anchor_id(self, subject: Subject) -> str:
        """Return the mention that represents `subject` in an operation."""
        return _select_core_ids(self._assignments, subject.mention_ids)[0]


def _select_core_ids(assignments: AssignmentIndex, mention_ids: Sequence[str]) -> list[str]:
    """Return those `mention_ids`, all of one entity, that it had before corrections added others.

    They are the ones in the cluster with the entity's id, or else in the most frequent cluster.
    """
    entity_id = assignments.entity_ids[mention_ids[0]]
    groups = defaultdict(list)
    for mention_id in mention_ids:
        groups[assignments.cluster_ids[mention_id]].append(mention_id)
    if entity_id in groups:
        return groups[entity_id]
    return groups[max(groups, key=lambda cluster_id: (len(groups[cluster_id]), -cluster_id))]


def _exclude_disowned(mention_ids: list[str], correction: BoundCorrection) -> list[str]:
    """Return `mention_ids` without those that `correction` disowns, unless none would remain."""
    disowned_ids = set(correction.disowned_ids)
    remaining_ids = [mention_id for mention_id in mention_ids if mention_id not in disowned_ids]
    return remaining_ids or mention_ids


def _get_papers(statements: Sequence[tuple[str, str]]) -> list[str]:
    """Return the values of the `statements` that refer to a paper: mention ids or titles."""
    return [value for kind, value in statements if kind == _PAPER]


def _has_attributes(correction: V1Correction) -> bool:
    """Return whether `correction` asserts or retracts anything other than papers."""
    return any(kind != _PAPER for kind, _ in correction.asserted + correction.retracted)


def _make_title_key(title: str) -> str:
    """Return `title` without case, accents, spaces and punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", title.casefold())))
