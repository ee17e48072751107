"""Reading the tables of a knowledge base of format 1."""

import json
from collections.abc import Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import sqlalchemy as sa


class V1Mention(NamedTuple):
    """A mention, with its own copy of its paper."""

    id: str
    canopy: str
    entity_id: int
    """For a removed mention, its entity at the time of the removal."""
    is_active: bool
    log_entry: int
    name: str
    coauthors: list[str]
    title: str
    venue: str
    year: int | None
    affiliation: str


class V1Move(NamedTuple):
    """A change of the entity of one mention. Entity id 0 means none."""

    mention_id: str
    source_entity_id: int
    target_entity_id: int


class V1LogEntry(NamedTuple):
    """One change to the knowledge base."""

    number: int
    time: str
    actor: str
    action: str
    correction_number: int | None
    summary: str
    moves: list[V1Move]
    affected_numbers: list[int]
    """The other corrections whose status changed."""
    previous_entity_ids: dict[str, int]
    """For a correction, by mention id: the entities that its moves involve, as they were before."""


class V1Correction(NamedTuple):
    """A correction, with its status."""

    number: int
    request: dict[str, Any]
    """The JSON object that the user submitted."""
    relation: str
    subjects: list[list[str]]
    """For each person that the correction is about, the ids of their mentions."""
    successor_mention_ids: dict[str, str]
    """For a removed mention of a subject, another mention that was then in its entity."""
    description: dict[str, Any]
    asserted: list[tuple[str, str]]
    retracted: list[tuple[str, str]]
    status: str
    owner_entity_id: int | None


class V1Data(NamedTuple):
    """The source data of format 1. Each list is sorted by its primary key."""

    mentions: list[V1Mention]
    log: list[V1LogEntry]
    corrections: list[V1Correction]
    successor_entity_ids: dict[int, int | None]
    """For every entity id ever issued, the id that it redirects to if it is retired."""


def read_v1_data(connection: sa.Connection) -> V1Data:
    """Load all source data into memory."""
    entity_rows = _read_rows(connection, "kb_entities")
    return V1Data(
        mentions=[_decode_mention(row) for row in _read_rows(connection, "kb_mentions")],
        log=[_decode_log_entry(row) for row in _read_rows(connection, "kb_log")],
        corrections=[_decode_correction(row) for row in _read_rows(connection, "kb_feedback")],
        successor_entity_ids={row.id: row.successor for row in entity_rows},
    )


def _read_rows(connection: sa.Connection, table_name: str) -> Sequence[Any]:
    """Return all rows, sorted by the first column independently of the database's collation."""
    return sorted(connection.exec_driver_sql(f"SELECT * FROM {table_name}"), key=itemgetter(0))


def _decode_mention(row: Any) -> V1Mention:
    is_active = row.entity > 0  # Removing a mention negated its entity id.
    paper_fields = json.loads(row.content)
    return V1Mention(row.id, row.canopy, abs(row.entity), is_active, row.entry, *paper_fields)


def _decode_log_entry(row: Any) -> V1LogEntry:
    details = json.loads(row.details)
    change = details["change"]
    return V1LogEntry(
        number=row.entry,
        time=row.time,
        actor=row.who,
        action=row.action,
        correction_number=row.feedback,
        summary=row.summary,
        moves=[_decode_move(move) for move in change["moves"]],
        affected_numbers=[correction["number"] for correction in change["affected"]],
        previous_entity_ids=details.get("before", {}),
    )


def _decode_move(move: dict[str, str]) -> V1Move:
    source_id = int(move["source"].removeprefix("E"))
    target_id = int(move["target"].removeprefix("E"))
    return V1Move(move["mention"], source_id, target_id)


def _decode_correction(row: Any) -> V1Correction:
    content = json.loads(row.content)
    return V1Correction(
        number=content["number"],
        request=content["given"],
        relation=content["relation"],
        subjects=content["sides"],
        successor_mention_ids=content["heirs"],
        description=content["description"],
        asserted=[(kind, value) for kind, value in content["has"]],
        retracted=[(kind, value) for kind, value in content["lacks"]],
        status=content["status"],
        owner_entity_id=content["owner"],
    )
