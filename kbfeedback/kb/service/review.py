"""The services of the review queue."""

import math
from collections.abc import Container

from kbfeedback.corrections.status import StateEvaluator
from kbfeedback.errors import check_non_negative
from kbfeedback.kb.queries.profiles import get_entity_summaries
from kbfeedback.kb.review.calibration import MIN_PRIORITY
from kbfeedback.kb.schemas.actor import Actor
from kbfeedback.kb.schemas.explanations import ReviewItem
from kbfeedback.kb.schemas.views import ReviewView
from kbfeedback.kb.service.context import ServiceContext

MAX_EXAMPLES_PER_SIDE = 4
MAX_OWNER_CANDIDATES = 5


def refresh_queue(context: ServiceContext, actor: Actor, timeout_seconds: float = math.inf) -> int:
    """Compute the items of changed canopies for up to `timeout_seconds`. Return how many are left."""
    with context.begin_read(actor) as snapshot:
        stale_count = context.get_review_queue(snapshot).refresh(snapshot, timeout_seconds)
    context.store_review_items()
    return stale_count


def list_items(
    context: ServiceContext, actor: Actor, limit: int | None, offset: int = 0
) -> list[ReviewItem]:
    """Return `limit` items from `offset` on, without those of canopies that are still stale."""
    check_non_negative(limit=limit, offset=offset)
    with context.begin_read(actor) as snapshot:
        return context.get_review_queue(snapshot).get_items(snapshot, limit, offset)


def get_review_view(
    context: ServiceContext,
    actor: Actor,
    skipped_keys: Container[str],
    *,
    include_unlikely: bool,
    timeout_seconds: float,
) -> ReviewView:
    """Refresh the queue for up to `timeout_seconds`, and return its first item not in `skipped_keys`."""
    stale_count = refresh_queue(context, actor, timeout_seconds)
    min_priority = 0 if include_unlikely else MIN_PRIORITY
    with context.begin_read(actor) as snapshot:
        queue = context.get_review_queue(snapshot)
        items = queue.get_items(snapshot, 1, 0, min_priority, skipped_keys)
        item = items[0] if items else None
        correction, candidate_ids = None, []
        if item and item.feedback:
            correction = snapshot.get_correction(item.feedback.number)
            candidate_ids = (
                StateEvaluator(snapshot).resolve_subjects(correction).candidate_entity_ids
            )
        sides = item.sides if item else []
        return ReviewView(
            revision=snapshot.revision,
            item=item,
            remaining_count=queue.count_items(snapshot, min_priority, skipped_keys),
            stale_canopy_count=stale_count,
            has_mentions=bool(snapshot.counters.mention_count),
            examples=[snapshot.get_mentions(side[:MAX_EXAMPLES_PER_SIDE]) for side in sides],
            correction=correction,
            candidates=get_entity_summaries(snapshot, candidate_ids[:MAX_OWNER_CANDIDATES]),
        )
