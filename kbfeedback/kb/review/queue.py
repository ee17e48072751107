"""The review queue. A canopy's items are computed when first requested after it has changed.

They are then stored if the write lock is free and the database is writable, so reading never waits.
"""

import heapq
import math
import time
from collections.abc import Container, Iterator
from contextlib import closing
from itertools import batched, islice
from typing import NamedTuple

from kbfeedback.corrections.types import UNRESOLVED_STATUSES
from kbfeedback.corrections.values import UNIQUE_ID_KINDS, rank_by_typicality
from kbfeedback.kb.queries.explain import explain_score
from kbfeedback.kb.review.calibration import estimate_error_probability
from kbfeedback.kb.schemas.changes import FeedbackStatus
from kbfeedback.kb.schemas.entity_ids import format_entity_id
from kbfeedback.kb.schemas.explanations import CLASHING_IDS, ReviewItem
from kbfeedback.kb.snapshot import Snapshot
from kbfeedback.kb.storage import codecs
from kbfeedback.kb.storage.repositories import Repositories
from kbfeedback.kb.storage.rows import ReviewContent, ReviewRow
from kbfeedback.utilities.parallel import create_progress_bar
lazy from kbfeedback.kb.review.candidates import ReviewCandidate, iter_review_candidates

CANOPIES_PER_BATCH = 200
MAX_CANOPIES_PER_SECOND = 5000
"""An upper bound on the speed of `refresh`, which limits how many stale canopies it fetches."""


class _CanopyItems(NamedTuple):
    """The items of a canopy, which take the log up to the entry `revision` into account."""

    revision: int
    rows: list[ReviewRow]


class ReviewQueue:
    """The stored review items, and those that have been computed but not stored yet."""

    def __init__(self) -> None:
        self._unstored: dict[str, _CanopyItems] = {}

    def refresh(self, snapshot: Snapshot, timeout_seconds: float) -> int:
        """Compute the items of stale canopies, the latest first. Return how many canopies are left."""
        repository = snapshot.storage.review
        unstored = self._unstored = self._get_current_items(snapshot.storage)
        stale_count = repository.count_stale_canopies()
        if stale_count == len(unstored):
            return 0
        row_limit = None
        if timeout_seconds != math.inf:
            row_limit = len(unstored) + int(MAX_CANOPIES_PER_SECOND * timeout_seconds) + 1
        pending = [
            canopy for canopy in repository.get_stale_canopies(row_limit) if canopy not in unstored
        ]
        revisions = repository.get_stale_revisions(pending)
        deadline = time.monotonic() + timeout_seconds
        with create_progress_bar("Looking for errors", len(pending)) as progress_bar:
            for batch in batched(pending, CANOPIES_PER_BATCH, strict=False):
                batch_snapshot = Snapshot(snapshot.storage, snapshot.cache)  # bounds the memory
                for canopy, candidates in iter_review_candidates(batch_snapshot, batch):
                    rows = [_encode_candidate(canopy, candidate) for candidate in candidates]
                    unstored[canopy] = _CanopyItems(revisions[canopy], rows)
                    progress_bar.update()
                    if time.monotonic() >= deadline:
                        return stale_count - len(unstored)
        return stale_count - len(unstored)

    def _get_current_items(self, storage: Repositories) -> dict[str, _CanopyItems]:
        """Return the unstored items of the canopies that have not changed again since."""
        unstored = dict(self._unstored)
        revisions = storage.review.get_stale_revisions(unstored)
        return {
            canopy: unstored[canopy]
            for canopy, revision in revisions.items()
            if revision == unstored[canopy].revision
        }

    def has_unstored_items(self) -> bool:
        """Return whether `store_items` has anything to write."""
        return bool(self._unstored)

    def store_items(self, storage: Repositories) -> None:
        """Store the computed items. A canopy that has changed in the meantime stays stale."""
        current = self._get_current_items(storage)
        storage.review.replace_items({canopy: items.rows for canopy, items in current.items()})

    def get_items(
        self,
        snapshot: Snapshot,
        limit: int | None,
        offset: int = 0,
        min_priority: float = 0,
        skipped_keys: Container[str] = (),
    ) -> list[ReviewItem]:
        """Return `limit` items from `offset` on: unresolved corrections, then errors by priority."""
        items = self._iter_items(snapshot, min_priority, skipped_keys)
        selected = list(islice(items, offset, limit and offset + limit))
        return [
            _build_item(snapshot, item) if isinstance(item, ReviewRow) else item
            for item in selected
        ]

    def count_items(
        self, snapshot: Snapshot, min_priority: float, skipped_keys: Container[str] = ()
    ) -> int:
        """Return the number of items with at least `min_priority`, other than `skipped_keys`."""
        return sum(1 for _ in self._iter_items(snapshot, min_priority, skipped_keys))

    def _iter_items(
        self, snapshot: Snapshot, min_priority: float, skipped_keys: Container[str]
    ) -> Iterator[ReviewItem | ReviewRow]:
        for item in _iter_correction_items(snapshot):
            if item.key not in skipped_keys:
                yield item
        unstored_rows = [
            row
            for items in self._get_current_items(snapshot.storage).values()
            for row in items.rows
            if row.priority >= min_priority
        ]
        unstored_rows.sort(key=lambda row: -row.priority)
        with closing(snapshot.storage.review.iter_items(min_priority)) as stored_rows:
            for row in heapq.merge(stored_rows, unstored_rows, key=lambda row: -row.priority):
                if codecs.compute_review_item_key(row.content) not in skipped_keys:
                    yield row


def _encode_candidate(canopy: str, candidate: ReviewCandidate) -> ReviewRow:
    probability = estimate_error_probability(candidate.kind, candidate.features)
    content = ReviewContent(candidate.kind, probability, candidate.cause, candidate.sides)
    return ReviewRow(canopy, candidate.get_priority(), codecs.encode_review_item(content))


def _iter_correction_items(snapshot: Snapshot) -> Iterator[ReviewItem]:
    """Yield an item for each correction that is unresolved, or whose identifier clashes."""
    for correction in snapshot.storage.corrections.find_by_status(UNRESOLVED_STATUSES):
        status = snapshot.get_status(correction)
        # A roster entry without papers leaves nothing to decide.
        if not (correction.is_roster_entry and status.status == "waiting"):
            yield ReviewItem("feedback", 1.0, feedback=status, key=f"f{status.number}")
    for status in _iter_clashing_corrections(snapshot):
        yield ReviewItem(
            "feedback", 1.0, feedback=status, cause=CLASHING_IDS, key=f"c{status.number}"
        )


def _iter_clashing_corrections(snapshot: Snapshot) -> Iterator[FeedbackStatus]:
    """Yield the corrections that give a person a second ORCID or own id, or one id to a second person."""
    first_by_entity: dict[tuple[str, int], tuple[int, str]] = {}
    first_by_value: dict[tuple[str, str], tuple[int, int]] = {}
    prefixes = [f"has:{kind}:" for kind in UNIQUE_ID_KINDS]
    for number, entity_id, keys in snapshot.storage.corrections.find_holding_keys(prefixes):
        notes = []
        for key in keys:
            _, kind, value = key.split(":", 2)
            earlier_number, earlier_value = first_by_entity.setdefault(
                (kind, entity_id), (number, value)
            )
            if earlier_value != value:
                notes.append(f"but feedback {earlier_number} gives this person another {kind}")
            earlier_number, earlier_entity_id = first_by_value.setdefault(
                (kind, value), (number, entity_id)
            )
            if earlier_entity_id != entity_id:
                notes.append(f"but feedback {earlier_number} gives someone else the same {kind}")
        if notes:
            status = snapshot.get_status(snapshot.get_correction(number))
            status.note = notes[0]
            yield status


def _build_item(snapshot: Snapshot, row: ReviewRow) -> ReviewItem:
    """Return the item of `row`, with its current entity ids and the model's evidence."""
    content = codecs.decode_review_item(row.content)
    scorer = snapshot.get_scorer([id for side in content.sides for id in side])
    larger, smaller = ([scorer.mentions_by_id[id] for id in side] for side in content.sides)
    ranked_sides = [rank_by_typicality(larger, smaller), rank_by_typicality(smaller, larger)]
    return ReviewItem(
        kind=content.kind,
        chance=content.probability,
        name=scorer.mentions_by_id[ranked_sides[0][0]].name,
        entities=[
            format_entity_id(snapshot.assignment_index[side[0]].entity_id) for side in content.sides
        ],
        sides=ranked_sides,
        reasons=explain_score(scorer, *content.sides),
        cause=content.cause,
        gain=row.priority,
        key=codecs.compute_review_item_key(row.content),
    )
