"""The stored corrections, their operations, and their states as last evaluated."""

import json
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import sqlalchemy as sa

from kbfeedback.corrections.types import Correction, CorrectionState, Operation, Status
from kbfeedback.database.bulk import delete_where_in, insert_rows, select_where_in
from kbfeedback.errors import NotFoundError
from kbfeedback.kb.storage import codecs, tables

MAX_KEY_LOOKUPS = 5000
"""For more dependency keys than this, a scan of the table is faster than lookups."""
MAX_NUMBER = 2**31 - 1
"""The largest value of an integer column on PostgreSQL."""

_corrections, _dependencies = tables.corrections.c, tables.dependencies.c
_operations, _affected = tables.operations.c, tables.affected_ids.c
_CORRECTIONS = sa.select(
    _corrections.number,
    _corrections.status,
    _corrections.note,
    _corrections.owner_entity_id,
    _corrections.other_entity_id,
    _corrections.dependency_keys,
    _corrections.content,
)
_DEPENDENCIES = sa.select(_dependencies.key, _dependencies.correction_number)
_OPERATIONS = sa.select(_operations.number, _operations.content)
_AFFECTED_IDS = sa.select(_affected.id, _affected.operation_number)
_LAST_CORRECTION_NUMBER = sa.select(sa.func.max(_corrections.number))
_LAST_OPERATION_NUMBER = sa.select(sa.func.max(_operations.number))

_decode_correction = lru_cache(maxsize=1 << 12)(codecs.decode_correction)
_decode_operation = lru_cache(maxsize=1 << 12)(codecs.decode_operation)


class CorrectionRepository:
    """The corrections in one transaction, cached once read. Lists are sorted by number."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection
        self._corrections: dict[int, Correction] = {}
        self._states: dict[int, CorrectionState] = {}
        self._numbers_by_key: dict[str, set[int]] = {}

    def _decode_rows(self, rows: Iterable[Sequence[Any]]) -> list[Correction]:
        """Cache and return the corrections in `rows`, which `_CORRECTIONS` selected."""
        numbers = []
        for number, status, note, owner_entity_id, other_entity_id, keys, content in rows:
            numbers.append(number)
            if number not in self._corrections:
                self._corrections[number] = _decode_correction(content)
                self._states[number] = CorrectionState(
                    status=status,
                    note=note,
                    owner_entity_id=owner_entity_id,
                    other_entity_id=other_entity_id,
                    dependency_keys=tuple(json.loads(keys)),
                )
        return [self._corrections[number] for number in sorted(numbers)]

    def _select_where(self, condition: sa.ColumnElement[bool]) -> list[Correction]:
        return self._decode_rows(self._connection.execute(_CORRECTIONS.where(condition)))

    def get_correction(self, number: int) -> Correction:
        """Return the correction `number`, or raise NotFoundError."""
        corrections = self.find_by_numbers([number])
        if not corrections:
            raise NotFoundError(f"there is no correction {number}")
        return corrections[0]

    def get_state(self, correction: Correction) -> CorrectionState:
        """Return the stored state of `correction`, or the default state if it is not stored."""
        return self._states.get(correction.number) or CorrectionState()

    def get_last_number(self) -> int:
        """Return the highest correction number, or 0 if there is no correction."""
        return self._connection.scalar(_LAST_CORRECTION_NUMBER) or 0

    def find_by_numbers(self, numbers: Iterable[int]) -> list[Correction]:
        """Return the corrections with `numbers` that exist."""
        numbers = sorted(set(numbers))
        missing = [n for n in numbers if n not in self._corrections and 0 < n <= MAX_NUMBER]
        self._decode_rows(
            select_where_in(self._connection, _CORRECTIONS, _corrections.number, missing)
        )
        return [self._corrections[number] for number in numbers if number in self._corrections]

    def find_active(self) -> list[Correction]:
        """Return the corrections that are not undone."""
        return self._select_where(_corrections.status != "undone")

    def find_by_status(self, statuses: Sequence[Status]) -> list[Correction]:
        """Return the corrections whose status is one of `statuses`."""
        return self._select_where(_corrections.status.in_(statuses))

    def find_by_owners(self, entity_ids: Iterable[int]) -> list[Correction]:
        """Return the corrections whose first subject is one of `entity_ids`."""
        return self._decode_rows(
            select_where_in(
                self._connection, _CORRECTIONS, _corrections.owner_entity_id, entity_ids
            )
        )

    def find_by_subject(self, entity_id: int) -> list[Correction]:
        """Return the corrections of which either subject is `entity_id`."""
        return self._select_where(
            (_corrections.owner_entity_id == entity_id)
            | (_corrections.other_entity_id == entity_id)
        )

    def find_dependents(self, keys: Iterable[str]) -> list[Correction]:
        """Return the active corrections that have one of the dependency `keys`."""
        keys = set(keys)
        if len(keys) > MAX_KEY_LOOKUPS:
            all_rows = self._connection.execute(_DEPENDENCIES)
            return self.find_by_numbers(number for key, number in all_rows if key in keys)
        missing: dict[str, set[int]] = {
            key: set() for key in keys if key not in self._numbers_by_key
        }
        for key, number in select_where_in(
            self._connection, _DEPENDENCIES, _dependencies.key, missing
        ):
            missing[key].add(number)
        self._numbers_by_key |= missing
        return self.find_by_numbers(number for key in keys for number in self._numbers_by_key[key])

    def get_all_dependency_keys(self) -> set[str]:
        """Return the dependency keys of all active corrections."""
        return set(self._connection.scalars(sa.select(_dependencies.key)))

    def find_holding_keys(self, prefixes: Sequence[str]) -> list[tuple[int, int, list[str]]]:
        """Return the dependency keys that start with one of `prefixes`, for corrections that hold.

        Each item is a correction's number, its owner's entity id and those keys.
        """
        has_prefix = sa.or_(
            *(_corrections.dependency_keys.contains(f'"{text}') for text in prefixes)
        )
        query = (
            sa.select(
                _corrections.number, _corrections.owner_entity_id, _corrections.dependency_keys
            )
            .where(_corrections.status == "holds", has_prefix)
            .order_by(_corrections.number)
        )
        return [
            (
                number,
                entity_id,
                [key for key in json.loads(keys) if key.startswith(tuple(prefixes))],
            )
            for number, entity_id, keys in self._connection.execute(query)
        ]

    def save_correction(self, correction: Correction, state: CorrectionState) -> None:
        """Insert or update `correction` with `state`. One that is stored must have been read."""
        number = correction.number
        old_state = self._states.get(number)
        if old_state == state and self._corrections[number] == correction:
            return
        if old_state:
            delete_where_in(self._connection, _corrections.number, [number])
        row = (
            number,
            state.status,
            state.note,
            state.owner_entity_id,
            state.other_entity_id,
            codecs.encode_json(state.dependency_keys),
            codecs.encode_correction(correction),
        )
        insert_rows(self._connection, tables.corrections, [row])
        self._corrections[number], self._states[number] = correction, state
        old_keys = old_state.dependency_keys if old_state else ()
        if old_keys != state.dependency_keys:
            self._replace_dependencies(number, old_keys, state.dependency_keys)

    def _replace_dependencies(
        self, number: int, old_keys: Sequence[str], new_keys: Sequence[str]
    ) -> None:
        if old_keys:
            delete_where_in(self._connection, _dependencies.correction_number, [number])
        insert_rows(self._connection, tables.dependencies, [(key, number) for key in new_keys])
        for key in self._numbers_by_key.keys() & old_keys:
            self._numbers_by_key[key].discard(number)
        for key in self._numbers_by_key.keys() & new_keys:
            self._numbers_by_key[key].add(number)

    def append_operation(self, correction_number: int, operation: Operation) -> None:
        """Store `operation` after all others. `correction_number` is 0 for one of an import."""
        number = (self._connection.scalar(_LAST_OPERATION_NUMBER) or 0) + 1
        row = number, correction_number, codecs.encode_operation(operation)
        insert_rows(self._connection, tables.operations, [row])
        affected_ids = sorted(operation.get_affected_ids())
        insert_rows(self._connection, tables.affected_ids, [(id, number) for id in affected_ids])

    def withdraw_correction(self, correction: Correction) -> tuple[set[int], list[Operation]]:
        """Mark `correction` as undone.

        Return the ids that its operations can have affected, transitively, and the remaining
        operations on those ids, in order.
        """
        self.save_correction(correction, CorrectionState("undone"))
        query = sa.select(_operations.number).where(
            _operations.correction_number == correction.number
        )
        withdrawn_numbers = set(self._connection.scalars(query))
        affected_ids: set[int] = set()
        connected_numbers, pending_numbers = set(withdrawn_numbers), withdrawn_numbers
        while pending_numbers:
            rows = select_where_in(
                self._connection, _AFFECTED_IDS, _affected.operation_number, pending_numbers
            )
            new_ids = {id for id, _ in rows} - affected_ids
            affected_ids |= new_ids
            rows = select_where_in(self._connection, _AFFECTED_IDS, _affected.id, new_ids)
            pending_numbers = {number for _, number in rows} - connected_numbers
            connected_numbers |= pending_numbers
        delete_where_in(self._connection, _affected.operation_number, withdrawn_numbers)
        remaining_numbers = connected_numbers - withdrawn_numbers
        rows = select_where_in(self._connection, _OPERATIONS, _operations.number, remaining_numbers)
        return affected_ids, [_decode_operation(content) for _, content in sorted(rows)]

    def get_active_operations(self) -> list[Operation]:
        """Return the operations of all corrections that are not undone, in order."""
        undone_numbers = sa.select(_corrections.number).where(_corrections.status == "undone")
        query = (
            sa.select(_operations.content)
            .where(_operations.correction_number.not_in(undone_numbers))
            .order_by(_operations.number)
        )
        return list(map(_decode_operation, self._connection.scalars(query)))
