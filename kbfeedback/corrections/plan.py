"""Planning of the operations that satisfy a correction.

The planners are generators: apply each operation before requesting the next.
"""

from collections.abc import Iterator, Sequence

from kbfeedback.corrections import orcids
from kbfeedback.corrections.apply import snapshot_clusters
from kbfeedback.corrections.bind import get_asserted_orcids, get_core_mention_ids
from kbfeedback.corrections.find_person import resolve_subject
from kbfeedback.corrections.reader import KnowledgeBaseReader
from kbfeedback.corrections.status import make_mention_key
from kbfeedback.corrections.types import Action, Correction, Operation
from kbfeedback.errors import InputError
lazy from kbfeedback.corrections import followers
lazy from kbfeedback.corrections.followers import (
    find_nearest_group_mention,
    partition_disowned_mentions,
)


def plan_operations(
    reader: KnowledgeBaseReader, correction: Correction, *, is_incremental: bool = False
) -> Iterator[Operation]:
    """Yield the operations that satisfy `correction`, or none if a subject is unbound or removed.

    Set `is_incremental` when planning for mentions imported after the correction. Raise `InputError` if the
    correction cannot be satisfied.
    """
    index = reader.assignment_index
    subject_groups = [index.filter_active(subject.mention_ids) for subject in correction.subjects]
    if not all(subject_groups) or not correction.is_bound:
        return
    entity_ids = [resolve_subject(index, subject) for subject in correction.subjects]
    anchor_ids = [
        get_core_mention_ids(
            index,
            entity_id,
            [mention_id for mention_id in group_ids if mention_id not in correction.disowned_ids]
            or group_ids,
        )[0]
        for entity_id, group_ids in zip(entity_ids, subject_groups, strict=True)
    ]
    if correction.relation == "same":
        listed_ids = [
            group_ids if not subject.is_whole_entity else [anchor_id]
            for group_ids, subject, anchor_id in zip(
                subject_groups, correction.subjects, anchor_ids, strict=True
            )
        ]
        yield _make_merge_operation(reader, [*listed_ids[0], *listed_ids[1]])
        return
    if correction.relation == "different":
        yield from _plan_different(reader, correction, subject_groups)
        return

    subject_mention_id, subject = anchor_ids[0], correction.subjects[0]
    if claimed_ids := index.filter_active(correction.claimed_ids):
        yield _make_operation(
            reader,
            "claimed",
            subject_mention_id,
            _add_claimed_mentions(reader, claimed_ids, correction.disowned_ids),
        )
    if disowned_ids := index.filter_active(correction.disowned_ids):
        if subject_mention_id in disowned_ids:
            raise InputError(
                "cannot disown or split off every paper of a profile; "
                "merge the profile, or use `kb remove`"
                if subject.is_whole_entity
                else f"mention {subject_mention_id!r} is the subject, so it cannot be disowned"
            )
        kept_ids = claimed_ids + ([] if subject.is_whole_entity else subject_groups[0])
        yield from _plan_disown(
            reader,
            correction,
            subject_mention_id,
            [mention_id for mention_id in kept_ids if mention_id not in disowned_ids],
            disowned_ids,
        )
    if not is_incremental and any(
        asserted for *_, asserted in correction.iter_attribute_statements()
    ):
        # An empty merge pins the subject, so that a namesake's cluster cannot absorb it later.
        yield _make_operation(reader, "merged", subject_mention_id, [])
    for orcid in get_asserted_orcids(correction):
        yield from _plan_orcid(
            reader, correction, subject_mention_id, orcid, is_incremental=is_incremental
        )


def _make_operation(
    reader: KnowledgeBaseReader, action: Action, subject_mention_id: str, mention_ids: Sequence[str]
) -> Operation:
    """Return an operation on `mention_ids` with a snapshot of the affected clusters."""
    return Operation(
        action,
        subject_mention_id,
        list(mention_ids),
        snapshot_clusters(reader.assignment_index, [subject_mention_id, *mention_ids]),
    )


def _make_merge_operation(reader: KnowledgeBaseReader, mention_ids: Sequence[str]) -> Operation:
    """Return an operation that merges the entities of `mention_ids`. The largest keeps its id."""
    index = reader.assignment_index
    groups = index.group_by_entity(mention_ids)
    largest_entity_id = max(
        groups, key=lambda entity_id: (index.count_members(entity_id), -entity_id)
    )
    return _make_operation(reader, "merged", groups[largest_entity_id][0], mention_ids)


def _make_leave_operation(
    reader: KnowledgeBaseReader,
    action: Action,
    subject_mention_id: str,
    mention_ids: Sequence[str],
    destination_mention_id: str = "",
) -> Operation:
    """Return an operation that moves `mention_ids` out of the entity of `subject_mention_id`.

    They join `destination_mention_id` if it is set. Otherwise, mentions that are already separate
    keep their entity id, a whole cluster gets its cluster id back, and others get a new id.
    """
    index, leaving_ids = reader.assignment_index, set(mention_ids)
    candidate_ids = [
        candidate_id
        for candidate_id in index.group_by_entity(mention_ids)
        if candidate_id != index[subject_mention_id].entity_id
    ][:1]
    cluster_ids = sorted({index[mention_id].pinned_cluster_id for mention_id in mention_ids} - {0})
    cluster_ids.sort(key=lambda candidate_id: -len(index.get_indexed_ids("pinned", candidate_id)))
    candidate_ids += [
        candidate_id
        for candidate_id in cluster_ids
        if index.get_indexed_ids("pinned", candidate_id) <= leaving_ids
    ]
    snapshot = snapshot_clusters(
        index,
        list(filter(None, [subject_mention_id, *mention_ids, destination_mention_id])),
        candidate_ids,
    )
    return Operation(
        action,
        subject_mention_id,
        sorted(mention_ids),
        snapshot,
        (*candidate_ids, reader.allocate_entity_id()),
        destination_mention_id,
    )


def _plan_cannot_link(
    reader: KnowledgeBaseReader,
    action: Action,
    subject_mention_id: str,
    other_mention_ids: Sequence[str],
) -> Iterator[Operation]:
    """Yield operations that keep the entities of `other_mention_ids` separate from the subject.

    They move nothing now, but take effect if an earlier correction is undone.
    """
    for entity_id in reader.assignment_index.group_by_entity(other_mention_ids):
        yield _make_leave_operation(
            reader, action, subject_mention_id, reader.assignment_index.get_members(entity_id)
        )


def _plan_disown(
    reader: KnowledgeBaseReader,
    correction: Correction,
    subject_mention_id: str,
    kept_ids: list[str],
    disowned_ids: list[str],
) -> Iterator[Operation]:
    """Yield the operations that separate `disowned_ids` from the entity of `subject_mention_id`.

    Unless `correction` is a split, related mentions other than `kept_ids` can move with them.
    """
    index = reader.assignment_index
    entity_id = index[subject_mention_id].entity_id
    action: Action = "split" if correction.relation == "split" else "disowned"
    inside_ids = [
        mention_id for mention_id in disowned_ids if index[mention_id].entity_id == entity_id
    ]
    outside_ids = [
        mention_id for mention_id in disowned_ids if index[mention_id].entity_id != entity_id
    ]
    entity_count = len(index.group_by_entity(disowned_ids))
    if action == "split" and entity_count > 1:
        raise InputError(f"`split` requires papers from 1 profile; got papers from {entity_count}")
    yield from _plan_cannot_link(reader, action, subject_mention_id, outside_ids)
    if not inside_ids:
        return
    if action == "split":
        yield _make_leave_operation(reader, action, subject_mention_id, inside_ids)
        return

    listed_ids = inside_ids
    if correction.along_mention_ids is None and kept_ids:
        inside_ids = _add_claimed_mentions(reader, inside_ids, [subject_mention_id, *kept_ids])
    scorer = reader.get_scorer([subject_mention_id, *inside_ids])
    if correction.along_mention_ids is None:
        leaving_ids = _select_leaving_mentions(reader, subject_mention_id, kept_ids, inside_ids)
    else:
        follower_ids = [
            mention_id
            for mention_id in index.filter_active(correction.along_mention_ids)
            if index[mention_id].entity_id == entity_id
        ]
        leaving_ids = inside_ids + [
            mention_id
            for mention_id in follower_ids
            if mention_id not in (subject_mention_id, *kept_ids, *inside_ids)
        ]
    if subject_mention_id in leaving_ids:
        leaving_set = set(leaving_ids)
        staying_ids = [
            mention_id
            for mention_id in index.get_members(entity_id)
            if mention_id not in leaving_set
        ]
        subject_mention_id = get_core_mention_ids(index, entity_id, staying_ids)[0]
    for group in partition_disowned_mentions(scorer, listed_ids, leaving_ids):
        yield _make_leave_operation(
            reader,
            action,
            subject_mention_id,
            group,
            _find_destination_mention(reader, subject_mention_id, group),
        )


def _add_claimed_mentions(
    reader: KnowledgeBaseReader, mention_ids: list[str], kept_ids: Sequence[str]
) -> list[str]:
    """Return `mention_ids` plus the mentions claimed by corrections whose subject is among them.

    The expansion is transitive, and never adds `kept_ids`.
    """
    for other_correction in reader.get_dependent_corrections(map(make_mention_key, mention_ids)):
        has_moving_subject = not other_correction.subjects[0].is_whole_entity and set(
            mention_ids
        ).issuperset(other_correction.subjects[0].mention_ids)
        claimed_ids = set(
            reader.assignment_index.filter_active(other_correction.claimed_ids)
        ).difference(mention_ids, kept_ids)
        if (
            has_moving_subject
            and claimed_ids
            and reader.get_state(other_correction).status == "holds"
        ):
            return _add_claimed_mentions(reader, [*mention_ids, *sorted(claimed_ids)], kept_ids)
    return mention_ids


def _select_leaving_mentions(
    reader: KnowledgeBaseReader,
    subject_mention_id: str,
    kept_ids: Sequence[str],
    leaving_ids: Sequence[str],
    *,
    aggressive: bool = False,
) -> list[str]:
    """Return `leaving_ids` plus the mentions of the subject's entity that should move with them.

    `kept_ids`, claimed mentions and the subjects of other corrections stay. `aggressive` removes
    the threshold offset, and lets the subjects of other corrections move.
    """
    index, scorer = reader.assignment_index, reader.get_scorer([subject_mention_id, *leaving_ids])
    member_ids = [
        mention_id
        for mention_id in index.get_members(index[subject_mention_id].entity_id)
        if mention_id in scorer.mentions_by_id
    ]
    remaining_ids = set(member_ids).difference(leaving_ids)
    fixed_ids = remaining_ids & {
        *kept_ids,
        *(mention_id for mention_id in member_ids if index[mention_id].last_action == "claimed"),
    }
    while True:
        moving_ids = followers.find_leaving_mentions(
            scorer, member_ids, sorted(fixed_ids), leaving_ids, cautious=not aggressive
        )
        follower_ids = remaining_ids.intersection(moving_ids)
        referenced_ids = follower_ids & {
            mention_id
            for other_correction in reader.get_dependent_corrections(
                map(make_mention_key, follower_ids)
            )
            if other_correction.relation == "about"
            and not other_correction.subjects[0].is_whole_entity
            and not aggressive
            for mention_id in other_correction.subjects[0].mention_ids
        }
        if not referenced_ids:
            return moving_ids
        fixed_ids |= referenced_ids


def _find_destination_mention(
    reader: KnowledgeBaseReader, subject_mention_id: str, mention_ids: Sequence[str]
) -> str:
    """Return a mention disowned earlier from the same cluster that `mention_ids` match, or ""."""
    index, scorer = reader.assignment_index, reader.get_scorer([subject_mention_id, *mention_ids])
    pinned_ids = (
        sorted(index.get_indexed_ids("pinned", index[mention_ids[0]].pinned_cluster_id))
        if index[mention_ids[0]].pinned_cluster_id
        else []
    )
    earlier_disowned_ids = [
        mention_id
        for mention_id in pinned_ids
        if index[mention_id].last_action == "disowned" and mention_id in scorer.mentions_by_id
    ]
    candidate_groups = index.group_by_entity(earlier_disowned_ids)
    candidate_groups.pop(index[subject_mention_id].entity_id, None)
    # Exclude destinations that would contradict an existing correction.
    for correction in reader.get_dependent_corrections(map(make_mention_key, mention_ids)):
        state, disowned_ids = (
            reader.get_state(correction),
            index.filter_active(correction.disowned_ids),
        )
        for entity_id in (
            state.owner_entity_id,
            state.other_entity_id,
            *index.group_by_entity(disowned_ids),
        ):
            candidate_groups.pop(entity_id, None)
    return (
        find_nearest_group_mention(scorer, mention_ids, list(candidate_groups.values()))
        if candidate_groups
        else ""
    )


def _plan_different(
    reader: KnowledgeBaseReader, correction: Correction, subject_groups: list[list[str]]
) -> Iterator[Operation]:
    """Yield the operations that separate the two lists of mention ids in `subject_groups`.

    Where they share an entity, the larger part keeps its id.
    """
    index = reader.assignment_index
    first_ids, second_ids = subject_groups
    first_groups, second_groups = (
        index.group_by_entity(first_ids),
        index.group_by_entity(second_ids),
    )
    shared_entity_ids = [entity_id for entity_id in first_groups if entity_id in second_groups]
    if not shared_entity_ids:
        pair = (next(iter(groups.values())) for groups in (first_groups, second_groups))

        def get_retention_priority(group_ids: list[str]) -> tuple[bool, int]:
            """Rank highest an entity with its cluster's id, which remains if a split is undone."""
            assignment = index[group_ids[0]]
            return assignment.entity_id == (
                assignment.pinned_cluster_id or assignment.cluster_id
            ), index.count_members(assignment.entity_id)

        leaving_ids, retained_ids = sorted(pair, key=get_retention_priority)
        subject_mention_id = get_core_mention_ids(
            index, index[retained_ids[0]].entity_id, retained_ids
        )[0]
        yield from _plan_cannot_link(reader, "split", subject_mention_id, leaving_ids)
    for entity_id in shared_entity_ids:
        kept_ids, member_ids = (
            [] if correction.subjects[0].is_whole_entity else first_groups[entity_id],
            index.get_members(entity_id),
        )
        cuts = [
            _select_leaving_mentions(
                reader,
                first_groups[entity_id][0],
                kept_ids,
                second_groups[entity_id],
                aggressive=bool(kept_ids),
            )
        ]
        cuts += (
            [
                _select_leaving_mentions(
                    reader,
                    second_groups[entity_id][0],
                    second_groups[entity_id],
                    kept_ids,
                    aggressive=True,
                )
            ]
            if kept_ids
            else []
        )
        # Prefer the more balanced cut: it separates two people, the other only an outlier.
        moving_ids = max(cuts, key=lambda cut: min(len(cut), len(member_ids) - len(cut)))
        staying_ids = sorted(set(member_ids).difference(moving_ids))
        if kept_ids and len(moving_ids) > len(staying_ids):
            staying_ids, moving_ids = moving_ids, staying_ids
        yield _make_leave_operation(
            reader, "split", get_core_mention_ids(index, entity_id, staying_ids)[0], moving_ids
        )


def _plan_orcid(
    reader: KnowledgeBaseReader,
    correction: Correction,
    subject_mention_id: str,
    orcid: str,
    *,
    is_incremental: bool,
) -> Iterator[Operation]:
    """Yield operations that split off mentions with other ORCIDs and merge those with `orcid`."""
    index = reader.assignment_index
    kept_ids, conflicting_groups = orcids.find_conflicting_mentions(
        reader,
        correction,
        index[subject_mention_id].entity_id,
        orcid,
        is_incremental=is_incremental,
    )
    for group_ids in conflicting_groups:
        if group_ids := [
            mention_id
            for mention_id in group_ids
            if index[mention_id].entity_id == index[subject_mention_id].entity_id
        ]:
            yield _make_leave_operation(
                reader,
                "split",
                subject_mention_id,
                _select_leaving_mentions(
                    reader, subject_mention_id, [subject_mention_id, *kept_ids], group_ids
                ),
            )
    for mention_id in orcids.find_mentions_to_join(reader, orcid, is_incremental=is_incremental):
        if orcids.can_join(reader, index[subject_mention_id].entity_id, mention_id):
            yield _make_operation(reader, "merged", subject_mention_id, [mention_id])
