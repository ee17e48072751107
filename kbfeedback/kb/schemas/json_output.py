"""The objects that the `kb` commands print with `--json`. Their keys are a public interface."""

from typing import Any

from kbfeedback.kb.schemas.changes import Change, FeedbackStatus, LogEntry, Move, VerificationResult
from kbfeedback.kb.schemas.explanations import (
    Explanation,
    FieldComparison,
    ReviewItem,
    ScoreExplanation,
)
from kbfeedback.kb.schemas.profiles import Attribute, Profile
from kbfeedback.records.mention import Mention

type JsonObject = dict[str, Any]


def encode_move(move: Move) -> JsonObject:
    """Return the JSON object of `move`."""
    return {
        "mention": move.mention,
        "title": move.title,
        "source": move.source,
        "target": move.target,
    }


def encode_feedback_status(feedback: FeedbackStatus) -> JsonObject:
    """Return the JSON object of `feedback`."""
    return {
        "number": feedback.number,
        "says": feedback.says,
        "status": feedback.status,
        "note": feedback.note,
        "entity": feedback.entity,
    }


def encode_change(change: Change) -> JsonObject:
    """Return the JSON object of `change`."""
    return {
        "summary": change.summary,
        "feedback": encode_feedback_status(change.feedback) if change.feedback else None,
        "moves": list(map(encode_move, change.moves)),
        "affected": list(map(encode_feedback_status, change.affected)),
        "repeated": change.repeated,
        "dry_run": change.dry_run,
    }


def encode_log_entry(entry: LogEntry) -> JsonObject:
    """Return the JSON object of `entry`."""
    return {
        "entry": entry.entry,
        "time": entry.time,
        "who": entry.who,
        "action": entry.action,
        "feedback": entry.feedback,
        "summary": entry.summary,
        "status": entry.status,
        "reason": entry.reason,
        "moves": list(map(encode_move, entry.moves)),
    }


def encode_comparison(comparison: FieldComparison) -> JsonObject:
    """Return the JSON object of `comparison`."""
    return {
        "kind": comparison.kind,
        "weight": comparison.weight,
        "shared": comparison.shared,
        "sides": comparison.sides,
    }


def encode_score_explanation(reasons: ScoreExplanation) -> JsonObject:
    """Return the JSON object of `reasons`."""
    return {
        "supporting": reasons.supporting,
        "opposing": reasons.opposing,
        "margin": reasons.margin,
        "fields": list(map(encode_comparison, reasons.fields)),
    }


def encode_explanation(explanation: Explanation) -> JsonObject:
    """Return the JSON object of `explanation`."""
    return {
        "mentions": explanation.mentions,
        "entities": explanation.entities,
        "together": explanation.together,
        "feedback": list(map(encode_feedback_status, explanation.feedback)),
        "evidence": {
            heading: encode_score_explanation(reasons)
            for heading, reasons in explanation.evidence.items()
        },
        "clustered": explanation.clustered,
    }


def encode_review_item(item: ReviewItem) -> JsonObject:
    """Return the JSON object of `item`."""
    return {
        "kind": item.kind,
        "chance": item.chance,
        "name": item.name,
        "entities": item.entities,
        "sides": item.sides,
        "reasons": encode_score_explanation(item.reasons),
        "feedback": encode_feedback_status(item.feedback) if item.feedback else None,
        "cause": item.cause,
        "gain": item.gain,
        "key": item.key,
    }


def encode_verification(result: VerificationResult) -> JsonObject:
    """Return the JSON object of `result`."""
    return {
        "mentions": result.mentions,
        "corrections": result.corrections,
        "inherited": result.inherited,
        "differences": result.differences,
    }


def encode_mention(mention: Mention) -> JsonObject:
    """Return the JSON object of `mention`."""
    return {
        "id": mention.id,
        "name": mention.name,
        "coauthors": mention.coauthors,
        "title": mention.title,
        "venue": mention.venue,
        "year": mention.year,
        "affiliation": mention.affiliation,
    }


def encode_attribute(attribute: Attribute) -> JsonObject:
    """Return the JSON object of `attribute`."""
    return {
        "kind": attribute.kind,
        "value": attribute.value,
        "mentions": attribute.mentions,
        "feedback": attribute.feedback,
    }


def encode_profile(profile: Profile) -> JsonObject:
    """Return the JSON object of `profile`."""
    return {
        "entity": profile.entity,
        "name": profile.name,
        "mentions": list(map(encode_mention, profile.mentions)),
        "attributes": list(map(encode_attribute, profile.attributes)),
        "feedback": list(map(encode_feedback_status, profile.feedback)),
    }


def encode_export_line(profile: Profile) -> JsonObject:
    """Return the line of `profile` in a JSON Lines export."""
    return {
        "entity": profile.entity,
        "name": profile.name,
        "mentions": sorted(mention.id for mention in profile.mentions),
        "attributes": profile.group_values_by_kind(),
    }
