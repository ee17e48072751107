"""Building profiles: an entity's mentions and attributes, each with its sources."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from kbfeedback.corrections.types import Correction, CorrectionState
from kbfeedback.corrections.values import DISPLAYED_KINDS, iter_attribute_values, normalise_value
from kbfeedback.kb.schemas.changes import FeedbackStatus
from kbfeedback.kb.schemas.entity_ids import format_entity_id, parse_entity_id
from kbfeedback.kb.schemas.profiles import Attribute, EntitySummary, Profile
from kbfeedback.kb.snapshot import Snapshot
from kbfeedback.kb.storage.rows import BylineRow
from kbfeedback.records.mention import Mention
from kbfeedback.writers.tables import (
    AssignedMention,
    OutputTable,
    PersonSummary,
    build_output_table,
    choose_display_name,
    rank_by_count,
)

SAMPLE_SIZE = 40
"""The most mentions from which a summary's attributes are taken."""
MAX_KEYWORDS = 20
"""This many of the most frequent words in an entity's titles are its keywords."""

type StatedCorrection = tuple[Correction, CorrectionState]


def build_profile(
    entity_id: int, mentions: Iterable[Mention], corrections: Sequence[StatedCorrection] = ()
) -> Profile:
    """Return the union of the values of `mentions`, with the payloads of `corrections` applied in order."""
    mentions = sorted(
        mentions, key=lambda mention: (-(mention.year or 0), mention.title, mention.id)
    )
    attribute_by_key = _collect_attributes(mentions)
    for correction, _ in corrections:
        for kind, value, is_asserted in correction.iter_attribute_statements():
            key = kind, normalise_value(kind, value)
            if is_asserted:
                attribute_by_key.setdefault(key, Attribute(kind, value)).feedback.append(
                    correction.number
                )
            else:
                attribute_by_key.pop(key, None)

    attributes, keyword_count = [], 0
    for attribute in sorted(attribute_by_key.values(), key=_get_attribute_sort_key):
        if attribute.kind == "keyword":
            keyword_count += 1
            if keyword_count > MAX_KEYWORDS and not attribute.feedback:
                continue
        attribute.mentions = list(dict.fromkeys(attribute.mentions))
        attributes.append(attribute)

    names = [attribute.value for attribute in attributes if attribute.kind == "name"]
    name = choose_display_name(names or [mention.name for mention in mentions])
    for correction, _ in corrections:  # the newest correction that asserts a name decides
        for kind, value in correction.asserted:
            if kind == "name" and (kind, normalise_value(kind, value)) in attribute_by_key:
                name = value
                break
    statuses = [FeedbackStatus.from_state(correction, state) for correction, state in corrections]
    return Profile(format_entity_id(entity_id), name, mentions, attributes, statuses)


def _collect_attributes(mentions: Iterable[Mention]) -> dict[tuple[str, str], Attribute]:
    """Return the attributes of `mentions` by kind and normalised value, in their most frequent spelling."""
    ids_by_spelling: dict[tuple[str, str], list[str]] = defaultdict(list)
    for mention in mentions:
        for spelling in iter_attribute_values(mention):
            ids_by_spelling[spelling].append(mention.id)
    attribute_by_key: dict[tuple[str, str], Attribute] = {}
    for (kind, value), ids in sorted(ids_by_spelling.items(), key=lambda item: -len(item[1])):
        key = kind, normalise_value(kind, value)
        attribute_by_key.setdefault(key, Attribute(kind, value)).mentions += ids
    return attribute_by_key


def _get_attribute_sort_key(attribute: Attribute) -> tuple[object, ...]:
    """Order by kind, and within a kind put asserted values first, then frequent ones."""
    kind_rank = DISPLAYED_KINDS.index(attribute.kind) if attribute.kind in DISPLAYED_KINDS else -1
    return (
        kind_rank,
        attribute.kind,
        not attribute.feedback,
        -len(attribute.mentions),
        attribute.value,
    )


def get_profiles(snapshot: Snapshot, entity_ids: Sequence[int]) -> list[Profile]:
    """Return the profile of each of `entity_ids`."""
    members = _load_members(
        snapshot, snapshot.storage.mentions.get_active_bylines("entity_id", entity_ids)
    )
    corrections = _group_by_owner(snapshot, snapshot.get_entity_corrections(entity_ids))
    return [build_profile(id, members[id], corrections[id]) for id in entity_ids]


def iter_profiles(snapshot: Snapshot) -> Iterator[Profile]:
    """Yield the profile of every entity with active mentions, in the order of their ids."""
    corrections = _group_by_owner(snapshot, snapshot.storage.corrections.find_active())
    rows = snapshot.storage.mentions.get_all_active_bylines(sort_by_entity=True)
    for entity_id, mentions in _load_members(snapshot, rows).items():
        yield build_profile(entity_id, mentions, corrections.get(entity_id, ()))


def get_entity_summaries(
    snapshot: Snapshot, entity_ids: Sequence[int], sample_size: int = SAMPLE_SIZE
) -> list[EntitySummary]:
    """Return a summary of each of `entity_ids`, from at most `sample_size` evenly spaced mentions."""
    corrections = _group_by_owner(snapshot, snapshot.get_entity_corrections(entity_ids))
    rows_by_entity = defaultdict(list)
    for row in snapshot.storage.mentions.get_active_bylines("entity_id", entity_ids):
        rows_by_entity[row.entity_id].append(row)
    sampled_rows = []
    if sample_size:
        for rows in rows_by_entity.values():
            sampled_rows += rows[:: math.ceil(len(rows) / sample_size)]
    samples = _load_members(snapshot, sampled_rows)

    summaries = []
    for entity_id in entity_ids:
        rows = rows_by_entity[entity_id]
        profile = build_profile(entity_id, samples[entity_id], corrections[entity_id])
        if any(attribute.kind == "name" and attribute.feedback for attribute in profile.attributes):
            name = profile.name
        else:
            name = choose_display_name(rank_by_count(Counter(row.name for row in rows)))
        summaries.append(EntitySummary(profile.entity, name, len(rows), profile))
    return summaries


def get_display_names(snapshot: Snapshot, entities: Iterable[str]) -> dict[str, str]:
    """Return the name of each of `entities`. A retired id has the name on its last mentions."""
    entity_ids = [parse_entity_id(entity) for entity in entities if entity]
    names = {}
    for entity_id, summary in zip(
        entity_ids, get_entity_summaries(snapshot, entity_ids, 0), strict=True
    ):
        name = summary.name
        if not name:
            former_ids = snapshot.storage.mentions.get_retired_members(entity_id)[:SAMPLE_SIZE]
            name = build_profile(entity_id, snapshot.get_mentions(former_ids)).name
        names[summary.entity] = name
    return names


def get_attribute_corrections(snapshot: Snapshot, entity_id: int) -> list[Correction]:
    """Return the corrections, not overruled, that assert an attribute of `entity_id`."""
    return [
        correction
        for correction in snapshot.get_entity_corrections([entity_id])
        if snapshot.get_state(correction).status != "overruled"
        and any(is_asserted for _, _, is_asserted in correction.iter_attribute_statements())
    ]


def count_entities(snapshot: Snapshot) -> int:
    """Return the number of entities with active mentions, cached for the snapshot's revision."""
    count = snapshot.cache.entity_count_by_revision.get(snapshot.revision)
    if count is None:
        # The index alone gives the ids, so entities with only removed mentions are subtracted.
        index = snapshot.assignment_index
        removed_ids = snapshot.storage.log.find_ever_removed_ids()
        index.prefetch("id", removed_ids)
        entity_ids = index.group_by_entity(removed_ids)
        index.prefetch("entity", entity_ids)
        empty_count = sum(not index.count_members(entity_id) for entity_id in entity_ids)
        count = snapshot.storage.mentions.count_entity_ids() - empty_count
        snapshot.cache.entity_count_by_revision = {snapshot.revision: count}
    return count


def build_table(snapshot: Snapshot, table_name: str) -> OutputTable:
    """Return the output table `table_name` over all active mentions, sorted by id."""
    rows = sorted(snapshot.storage.mentions.get_all_active_bylines())
    mentions = snapshot.load_mentions(rows)
    assigned_mentions = []
    for row, mention in zip(rows, mentions, strict=True):
        source_mention, _ = snapshot.cache.papers[row.paper_number].bylines[row.id]
        assigned_mentions.append(
            AssignedMention(source_mention, mention, format_entity_id(row.entity_id))
        )

    def summarise_people() -> dict[str, PersonSummary]:
        return {
            profile.entity: PersonSummary(profile.name, profile.group_values_by_kind())
            for profile in iter_profiles(snapshot)
        }

    return build_output_table(table_name, assigned_mentions, summarise_people)


def _group_by_owner(
    snapshot: Snapshot, corrections: Iterable[Correction]
) -> dict[int, list[StatedCorrection]]:
    corrections_by_owner = defaultdict(list)
    for correction in corrections:
        state = snapshot.get_state(correction)
        corrections_by_owner[state.owner_entity_id].append((correction, state))
    return corrections_by_owner


def _load_members(snapshot: Snapshot, rows: Sequence[BylineRow]) -> dict[int, list[Mention]]:
    """Return the mentions of `rows` by entity id."""
    mentions_by_entity = defaultdict(list)
    for row, mention in zip(rows, snapshot.load_mentions(rows), strict=True):
        mentions_by_entity[row.entity_id].append(mention)
    return mentions_by_entity
