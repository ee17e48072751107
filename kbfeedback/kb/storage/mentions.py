"""The stored mentions, their assignments to clusters and entities, and retired entity ids."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal

import sqlalchemy as sa

from kbfeedback.corrections.assignments import Assignment
from kbfeedback.database.bulk import delete_where_in, insert_rows, select_where_in, update_where_in
from kbfeedback.kb.storage import codecs, tables
from kbfeedback.kb.storage.rows import BylineRow, MentionRow, NewMention

type LookupColumn = Literal["id", "canopy", "cluster_id", "entity_id"]

_columns = tables.mentions.c
_BYLINE_COLUMNS = (_columns.id, _columns.name, _columns.paper_number, _columns.byline_index)
_ASSIGNMENT_COLUMNS = (
    _columns.canopy,
    _columns.active,
    _columns.cluster_id,
    _columns.entity_id,
    _columns.pinned_cluster_id,
    _columns.last_action,
)
_ROWS = sa.select(*_BYLINE_COLUMNS, _columns.entry_number, *_ASSIGNMENT_COLUMNS)
_BYLINES = sa.select(*_BYLINE_COLUMNS, _columns.canopy, _columns.entity_id)
_ACTIVE_BYLINES = _BYLINES.where(tables.IS_ACTIVE)
_ASSIGNMENTS = sa.select(_columns.id, *_ASSIGNMENT_COLUMNS)
_ASSIGNMENT_QUERIES = {
    "id": (_ASSIGNMENTS, _columns.id),
    "entity": (_ASSIGNMENTS, _columns.entity_id),
    "pinned": (_ASSIGNMENTS.where(tables.IS_PINNED), _columns.pinned_cluster_id),
    "cluster": (_ASSIGNMENTS, _columns.cluster_id),
    "unpinned": (_ASSIGNMENTS.where(_columns.pinned_cluster_id == 0), _columns.cluster_id),
}
_ENTITY_IDS = sa.select(_columns.id, _columns.entity_id).where(tables.IS_ACTIVE)
_PAPER_NUMBERS = sa.select(_columns.paper_number)
_IDS = sa.select(_columns.id)
_CORRECTED_IDS = _IDS.where(tables.IS_PINNED | (_columns.entity_id != _columns.cluster_id))
_PINNED_CLUSTER_IDS = sa.select(_columns.pinned_cluster_id).where(tables.IS_PINNED).distinct()
_NAME_COUNTS = (
    sa.select(_columns.entity_id, _columns.name, sa.func.count())
    .where(tables.IS_ACTIVE)
    .group_by(_columns.entity_id, _columns.name)
)
_UPDATE_BY_ID = tables.mentions.update().where(_columns.id == sa.bindparam("mention_id"))


@lru_cache(maxsize=1 << 12)
def _decode_assignment(values: tuple[Any, ...]) -> Assignment:
    """Cached, so that the members of an entity share one object."""
    canopy, active, cluster_id, entity_id, pinned_cluster_id, last_action = values
    return Assignment(
        canopy=canopy,
        active=active,
        cluster_id=cluster_id,
        entity_id=entity_id,
        pinned_cluster_id=pinned_cluster_id,
        last_action=last_action,
    )


class MentionRepository:
    """The stored mentions. Methods include removed mentions unless they say "active"."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection

    def get_rows(self, column: LookupColumn, values: Iterable[object]) -> list[MentionRow]:
        """Return the mentions whose `column` is one of `values`."""
        rows = select_where_in(self._connection, _ROWS, _columns[column], values)
        return list(map(MentionRow._make, rows))

    def get_all_rows(self) -> list[MentionRow]:
        """Return every mention."""
        return list(map(MentionRow._make, self._connection.execute(_ROWS)))

    def get_bylines(self, mention_ids: Iterable[str]) -> list[BylineRow]:
        """Return the bylines of those of `mention_ids` that exist, in any order."""
        rows = select_where_in(self._connection, _BYLINES, _columns.id, mention_ids)
        return list(map(BylineRow._make, rows))

    def get_active_bylines(self, column: LookupColumn, values: Iterable[object]) -> list[BylineRow]:
        """Return the bylines of the active mentions whose `column` is one of `values`."""
        rows = select_where_in(self._connection, _ACTIVE_BYLINES, _columns[column], values)
        return list(map(BylineRow._make, rows))

    def get_all_active_bylines(self, *, sort_by_entity: bool = False) -> list[BylineRow]:
        """Return the bylines of all active mentions."""
        query = _ACTIVE_BYLINES.order_by(_columns.entity_id) if sort_by_entity else _ACTIVE_BYLINES
        return list(map(BylineRow._make, self._connection.execute(query)))

    def load_assignments(
        self, index_name: str, keys: Collection[Any]
    ) -> list[tuple[str, Assignment]]:
        """Return the id and assignment of each mention under `keys` in an `AssignmentIndex`."""
        query, column = _ASSIGNMENT_QUERIES[index_name]
        rows = select_where_in(self._connection, query, column, keys)
        return [(row[0], _decode_assignment(row[1:])) for row in rows]

    def iter_entity_ids(
        self, mention_ids: Iterable[str] | None = None
    ) -> Iterable[tuple[str, int]]:
        """Yield the id and entity id of each active mention in `mention_ids`, by default of all."""
        if mention_ids is None:
            return self._connection.execute(_ENTITY_IDS)
        return select_where_in(self._connection, _ENTITY_IDS, _columns.id, mention_ids)

    def find_existing_ids(self, mention_ids: Iterable[str]) -> set[str]:
        """Return those of `mention_ids` that are stored."""
        return {id for (id,) in select_where_in(self._connection, _IDS, _columns.id, mention_ids)}

    def find_paper_numbers(self, mention_ids: Iterable[str]) -> set[int]:
        """Return the numbers of the papers that `mention_ids` are on."""
        rows = select_where_in(self._connection, _PAPER_NUMBERS, _columns.id, mention_ids)
        return {number for (number,) in rows}

    def find_removed_ids(self, entity_ids: Collection[int]) -> list[str]:
        """Return the sorted ids of the removed mentions of `entity_ids`."""
        query = _IDS.where(_columns.entity_id.in_(entity_ids), ~tables.IS_ACTIVE)
        return sorted(self._connection.scalars(query))

    def find_corrected_ids(self, canopies: Iterable[str]) -> list[str]:
        """Return the mentions in `canopies` that are pinned, or not in their cluster's entity."""
        rows = select_where_in(self._connection, _CORRECTED_IDS, _columns.canopy, canopies)
        return [id for (id,) in rows]

    def find_pinned_cluster_ids(self, cluster_ids: Iterable[int]) -> set[int]:
        """Return those of `cluster_ids` to which a mention is pinned."""
        rows = select_where_in(
            self._connection, _PINNED_CLUSTER_IDS, _columns.pinned_cluster_id, cluster_ids
        )
        return {cluster_id for (cluster_id,) in rows}

    def has_entity(self, entity_id: int) -> bool:
        """Return whether any mention is assigned to `entity_id`."""
        return bool(self._connection.scalar(_IDS.where(_columns.entity_id == entity_id).limit(1)))

    def count_entity_ids(self) -> int:
        """Return the number of distinct entity ids. It reads only the index on that column."""
        return self._connection.scalar(sa.select(sa.func.count(_columns.entity_id.distinct()))) or 0

    def iter_name_counts(self, canopies: Iterable[str]) -> Iterator[tuple[int, str, int]]:
        """Yield each entity id and name in `canopies`, with its number of active mentions."""
        return select_where_in(self._connection, _NAME_COUNTS, _columns.canopy, canopies)

    def insert_mentions(self, entry_number: int, mentions: Iterable[NewMention]) -> None:
        """Insert `mentions` as active and unpinned, each in the entity of its cluster."""
        rows = (
            (id, name, paper, index, entry_number, canopy, True, cluster_id, cluster_id, 0, "")
            for id, name, paper, index, canopy, cluster_id in mentions
        )
        insert_rows(self._connection, tables.mentions, rows)

    def replace_all(self, rows: Iterable[MentionRow]) -> None:
        """Replace all mentions with `rows`."""
        self._connection.execute(tables.mentions.delete())
        values = (
            (
                row.id,
                row.name,
                row.paper_number,
                row.byline_index,
                row.entry_number,
                row.canopy,
                row.active,
                row.cluster_id,
                row.entity_id,
                row.pinned_cluster_id,
                row.last_action,
            )
            for row in rows
        )
        insert_rows(self._connection, tables.mentions, values)

    def update_bylines(self, rows: Sequence[MentionRow]) -> None:
        """Store the values of `rows` that a revision of their papers can change."""
        parameters = [
            {
                "mention_id": row.id,
                "name": row.name,
                "paper_number": row.paper_number,
                "byline_index": row.byline_index,
                "canopy": row.canopy,
            }
            for row in rows
        ]
        if parameters:
            self._connection.execute(_UPDATE_BY_ID, parameters)

    def update_assignments(self, assignments: Mapping[str, Assignment]) -> None:
        """Store `assignments`, by mention id, with one statement for each distinct value."""
        ids_by_assignment = defaultdict(list)
        for mention_id, assignment in assignments.items():
            ids_by_assignment[assignment].append(mention_id)
        for assignment, mention_ids in ids_by_assignment.items():
            update_where_in(
                self._connection,
                _columns.id,
                mention_ids,
                canopy=assignment.canopy,
                active=assignment.active,
                cluster_id=assignment.cluster_id,
                entity_id=assignment.entity_id,
                pinned_cluster_id=assignment.pinned_cluster_id,
                last_action=assignment.last_action,
            )

    def get_retired_members(self, entity_id: int) -> list[str]:
        """Return the mention ids that `entity_id` had when it was retired, or none if it is not."""
        retired = tables.retired.c
        query = sa.select(retired.mention_ids).where(retired.entity_id == entity_id)
        return list(json.loads(self._connection.scalar(query) or "[]"))

    def update_retired(
        self, members_by_entity: Mapping[int, Sequence[str]], used_entity_ids: Iterable[int]
    ) -> None:
        """Retire the ids in `members_by_entity`, and take `used_entity_ids` out of retirement."""
        entity_ids = {*members_by_entity, *used_entity_ids}
        delete_where_in(self._connection, tables.retired.c.entity_id, entity_ids)
        rows = [(id, codecs.encode_json(members)) for id, members in members_by_entity.items()]
        insert_rows(self._connection, tables.retired, rows)
