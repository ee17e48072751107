"""The mentions that an asserted ORCID separates from an entity or adds to it.

With `is_incremental`, for mentions imported after the correction, only unpinned mentions move.
"""

from collections import defaultdict

from kbfeedback.corrections.bind import get_asserted_orcids
from kbfeedback.corrections.reader import KnowledgeBaseReader
from kbfeedback.corrections.status import find_cannot_link_pairs, make_value_key
from kbfeedback.corrections.types import Correction
from kbfeedback.text.name_variants import is_clearly_different_name


def find_conflicting_mentions(
    reader: KnowledgeBaseReader,
    correction: Correction,
    entity_id: int,
    orcid: str,
    *,
    is_incremental: bool,
) -> tuple[list[str], list[list[str]]]:
    """Return the mention ids that must stay in `entity_id`, and the groups that must leave it.

    Each group has one ORCID other than `orcid`, and no mention that must stay. The subject's
    mentions stay, as do those moved by a correction or, if `is_incremental`, all pinned ones.
    """
    index, packaging = reader.assignment_index, set(correction.subjects[0].mention_ids)
    members, ids_by_orcid = index.get_members(entity_id), defaultdict(set)
    for mention in reader.get_mentions(members):
        ids_by_orcid[mention.byline.orcid].add(mention.id)
    for other_correction in reader.get_entity_corrections([entity_id]):
        if (
            reader.get_state(other_correction).status == "holds"
            and not other_correction.subjects[0].is_whole_entity
        ):
            for value in get_asserted_orcids(other_correction):
                ids_by_orcid[value] |= set(members).intersection(
                    other_correction.subjects[0].mention_ids
                )
    kept_ids = [
        mention_id
        for mention_id in members
        if mention_id in packaging
        or (
            index[mention_id].pinned_cluster_id if is_incremental else index[mention_id].last_action
        )
    ]
    conflicting_groups = (
        mention_ids
        for value, mention_ids in sorted(ids_by_orcid.items())
        if value not in ("", orcid)
    )
    return kept_ids, [
        sorted(mention_ids)
        for mention_ids in conflicting_groups
        if mention_ids.isdisjoint(kept_ids)
    ]


def find_mentions_to_join(
    reader: KnowledgeBaseReader, orcid: str, *, is_incremental: bool
) -> list[str]:
    """Return the active mention ids with `orcid`, plus one per entity for which it is asserted.

    If `is_incremental`, return only the unpinned mentions with `orcid`.
    """
    index = reader.assignment_index
    mention_ids = index.filter_active(
        [mention.id for mention in reader.get_mentions_with_orcid(orcid)]
    )
    if is_incremental:
        return [mention_id for mention_id in mention_ids if not index[mention_id].pinned_cluster_id]
    corrections = (
        correction
        for correction in reader.get_dependent_corrections([make_value_key("has", "orcid", orcid)])
        if not correction.is_roster_entry
    )
    owner_ids = (
        state.owner_entity_id
        for correction in corrections
        if (state := reader.get_state(correction)).status == "holds"
    )
    return mention_ids + [
        mention_id for owner_id in owner_ids for mention_id in index.get_members(owner_id)[:1]
    ]


def can_join(reader: KnowledgeBaseReader, entity_id: int, mention_id: str) -> bool:
    """Return whether a shared ORCID may merge `entity_id` with the distinct entity of `mention_id`.

    Identifiers can be wrong, so they never merge a cannot-link pair, clearly different names or two
    bylines of one paper.
    """
    index = reader.assignment_index
    pair = frozenset([entity_id, index[mention_id].entity_id])
    if len(pair) == 1 or pair in find_cannot_link_pairs(reader, pair):
        return False
    entity_mentions, other_mentions = (
        reader.get_mentions(index.get_members(compared_id))
        for compared_id in (entity_id, index[mention_id].entity_id)
    )
    name = next(mention.name for mention in other_mentions if mention.id == mention_id)
    has_similar_name = not all(
        is_clearly_different_name(name, entity_name)
        for entity_name in {mention.name for mention in entity_mentions}
    )
    return has_similar_name and {id(mention.paper) for mention in entity_mentions}.isdisjoint(
        id(mention.paper) for mention in other_mentions
    )
