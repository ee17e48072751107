"""Resolving the ids that users give. A retired entity id redirects to where its mentions are."""

import re

from kbfeedback.corrections.types import Subject
from kbfeedback.errors import InputError, NotFoundError
from kbfeedback.kb.schemas.entity_ids import format_entity_id, parse_entity_id
from kbfeedback.kb.snapshot import Snapshot


def resolve_entity_id(snapshot: Snapshot, entity_id: int) -> int:
    """Return `entity_id`, the entity that it redirects to if retired, or 0 if it was never used."""
    index, mentions = snapshot.assignment_index, snapshot.storage.mentions
    if not entity_id or index.count_members(entity_id):
        return entity_id
    former_members = mentions.get_retired_members(entity_id)
    if active_ids := index.filter_active(former_members):
        return next(iter(index.group_by_entity(active_ids)))
    return entity_id if former_members or mentions.has_entity(entity_id) else 0


def resolve_id(snapshot: Snapshot, id: str) -> int | str:
    """Return the entity id that `id` denotes, or else a mention id, which need not exist.

    The prefixes `entity:` and `mention:` disambiguate.
    """
    if id.startswith("mention:"):
        return id.removeprefix("mention:")
    unprefixed = id.removeprefix("entity:")
    entity_id = resolve_entity_id(snapshot, parse_entity_id(unprefixed))
    if "\0" not in id:  # PostgreSQL rejects NUL in a query
        snapshot.assignment_index.prefetch("id", [id])
    is_mention = id in snapshot.assignment_index.assignments
    if not entity_id and not is_mention and (unprefixed != id or re.fullmatch(r"E\d+", id)):
        raise NotFoundError(f"there is no entity {unprefixed}")
    if entity_id and is_mention:
        if id != format_entity_id(parse_entity_id(id)):
            return id
        raise InputError(f"{id} is an entity and a mention; write entity:{id} or mention:{id}")
    return entity_id or id


def find_entity_id(snapshot: Snapshot, id: str) -> int:
    """Return the entity that `id` denotes or that holds the active mention `id`, or else 0."""
    resolved = resolve_id(snapshot, id)
    if isinstance(resolved, int):
        return resolved
    if "\0" in id or not snapshot.assignment_index.filter_active([resolved]):
        return 0
    return snapshot.assignment_index[resolved].entity_id


def get_subject(snapshot: Snapshot, id: str) -> Subject:
    """Return the subject of a correction that names the mention or entity `id`."""
    resolved = resolve_id(snapshot, id)
    if isinstance(resolved, str):
        return Subject((resolved,), find_entity_id(snapshot, f"mention:{resolved}"))
    members = snapshot.assignment_index.get_members(resolved)
    if not members:
        raise NotFoundError(f"{format_entity_id(resolved)} has no mentions left")
    return Subject(tuple(members), resolved, is_whole_entity=True)


def get_mention_ids(snapshot: Snapshot, id: str, *, removed: bool) -> list[str]:
    """Return the mention `id`, or the entity `id`'s active mentions, or its `removed` ones."""
    resolved = resolve_id(snapshot, id)
    if isinstance(resolved, str) or not removed:
        return list(get_subject(snapshot, id).mention_ids)
    entity_ids = {resolved, parse_entity_id(id.removeprefix("entity:"))}
    removed_ids = snapshot.storage.mentions.find_removed_ids(entity_ids)
    if not removed_ids:
        raise NotFoundError(f"{format_entity_id(resolved)} has no removed mentions")
    return removed_ids
