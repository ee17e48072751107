"""Why mentions are together or apart: the corrections that decide, and the model's evidence."""

import math
from collections.abc import Sequence

from kbfeedback.blocking.canopies import get_name_canopy
from kbfeedback.corrections.bind import get_asserted_orcids
from kbfeedback.corrections.types import Correction
from kbfeedback.corrections.values import iter_attribute_values, normalise_value
from kbfeedback.errors import NotFoundError
from kbfeedback.features import attributes as kinds
from kbfeedback.kb.queries.ids import find_entity_id, get_subject
from kbfeedback.kb.schemas.entity_ids import format_entity_id
from kbfeedback.kb.schemas.explanations import (
    MIN_SIGNIFICANT_WEIGHT,
    Explanation,
    FieldComparison,
    ScoreExplanation,
)
from kbfeedback.kb.snapshot import Snapshot
from kbfeedback.records.mention import Mention
lazy from kbfeedback.corrections.canopy_scorer import CanopyScorer

_ATTRIBUTE_KINDS_BY_FIELD = {
    "name": range(kinds.GIVEN_NAME, kinds.MIDDLE_NAME + 1),
    "coauthor": (kinds.COAUTHOR, kinds.FULL_COAUTHOR),
    "affiliation": (kinds.AFFILIATION_WORD, kinds.ADDRESS),
    "email": (kinds.EMAIL,),
    "venue": (kinds.VENUE_WORD, kinds.VENUE),
    "keyword": (kinds.KEYWORD, kinds.TOPIC),
    "year": (kinds.YEAR,),
}
_VETO_TEXTS = {kinds.PAPER: "two bylines of one paper", kinds.SUFFIX: "the names' suffixes differ"}

type _Spellings = dict[str, list[str]]
"""The occurrences of each normalised value, as they are spelt."""


def _collect_values(mentions: Sequence[Mention]) -> dict[str, _Spellings]:
    """Return the values of `mentions` by field, the most frequent first. Years become one range."""
    values: dict[str, _Spellings] = {}
    for mention in mentions:
        for kind, value in iter_attribute_values(mention):
            values.setdefault(kind, {}).setdefault(normalise_value(kind, value), []).append(value)
    if years := sorted({mention.year for mention in mentions if mention.year}):
        year_range = f"{years[0]} to {years[-1]}" if len(years) > 1 else str(years[0])
        values["year"] = {year_range: [year_range]}
    return {
        kind: dict(sorted(spellings.items(), key=lambda item: -len(item[1])))
        for kind, spellings in values.items()
    }


def _compare_field(
    kind: str, weight: float | None, a: _Spellings, b: _Spellings
) -> FieldComparison:
    shared = [spellings[0] for key, spellings in a.items() if key in b]
    only_a = [spellings[0] for key, spellings in a.items() if key not in b]
    only_b = [spellings[0] for key, spellings in b.items() if key not in a]
    return FieldComparison(kind, weight, shared, [only_a, only_b])


def explain_score(scorer: CanopyScorer, a: Sequence[str], b: Sequence[str]) -> ScoreExplanation:
    """Return the margin between the groups of mention ids `a` and `b`, and each field's share in it."""

    def score_without(*hidden_kinds: int) -> float:
        return scorer.score_pairs([a, b], [(0, 1)], hidden_kinds)[0]

    explanation = ScoreExplanation(margin=score_without(*_VETO_TEXTS))
    for veto, text in _VETO_TEXTS.items():
        if score_without(*_VETO_TEXTS.keys() - {veto}) == -math.inf:
            explanation.opposing.append(f"{text} (decides)")
    mentions_a, mentions_b = ([scorer.mentions_by_id[id] for id in ids] for ids in (a, b))
    if get_name_canopy(mentions_a[0]) != get_name_canopy(mentions_b[0]):
        explanation.opposing.append(
            "the family names or initials differ, which the margin leaves out"
        )

    values_a, values_b = _collect_values(mentions_a), _collect_values(mentions_b)
    for kind in ("orcid", "author_id", *_ATTRIBUTE_KINDS_BY_FIELD):
        if kind not in values_a or kind not in values_b:
            continue
        weight = None
        if kind in _ATTRIBUTE_KINDS_BY_FIELD:
            weight = explanation.margin - score_without(
                *_VETO_TEXTS, *_ATTRIBUTE_KINDS_BY_FIELD[kind]
            )
        comparison = _compare_field(kind, weight, values_a[kind], values_b[kind])
        explanation.fields.append(comparison)
        if weight is None or abs(weight) < MIN_SIGNIFICANT_WEIGHT:
            is_supporting = bool(comparison.shared)
        else:
            is_supporting = weight > 0
        (explanation.supporting if is_supporting else explanation.opposing).append(str(comparison))
    return explanation


def _is_deciding(snapshot: Snapshot, correction: Correction, entity_ids: set[int]) -> bool:
    """Return whether `correction` joins the one entity in `entity_ids`, or separates the two."""
    state, index = snapshot.get_state(correction), snapshot.assignment_index
    is_together = len(entity_ids) == 1
    if is_together and get_asserted_orcids(correction):
        return True
    if state.status == "overruled":
        return False
    if is_together:
        return correction.relation == "same" or bool(correction.claimed_ids)
    excluded_ids = {index[id].entity_id for id in index.filter_active(correction.disowned_ids)}
    if correction.relation == "different":
        excluded_ids.add(state.other_entity_id)
    return not excluded_ids.isdisjoint(entity_ids - {state.owner_entity_id})


def explain_pair(snapshot: Snapshot, a: str, b: str) -> Explanation:
    """Return why the mentions or entities with the ids `a` and `b` are together or apart."""
    for id in (a, b):
        if not find_entity_id(snapshot, id):
            raise NotFoundError(f"there is no mention or entity {id!r}")
    index = snapshot.assignment_index
    subject_a, subject_b = get_subject(snapshot, a), get_subject(snapshot, b)
    ids_a, ids_b = list(subject_a.mention_ids), list(subject_b.mention_ids)
    entity_ids = {subject_a.entity_id, subject_b.entity_id}
    entity_a, entity_b = (
        format_entity_id(subject_a.entity_id),
        format_entity_id(subject_b.entity_id),
    )
    members_a, members_b = (
        index.get_members(subject_a.entity_id),
        index.get_members(subject_b.entity_id),
    )
    statuses = [
        snapshot.get_status(correction)
        for correction in snapshot.get_entity_corrections(entity_ids)
        if _is_deciding(snapshot, correction, entity_ids)
    ]

    scorer = snapshot.get_scorer([*members_a, *members_b])
    evidence = {f"Between {a} and {b}": explain_score(scorer, ids_a, ids_b)}
    if entity_a != entity_b:
        if (members_a, members_b) != (ids_a, ids_b):
            evidence[f"Between all of {entity_a} and {entity_b}"] = explain_score(
                scorer, members_a, members_b
            )
    elif other_ids := sorted(set(members_a).difference(ids_a, ids_b)):
        for id, mention_ids in ((a, ids_a), (b, ids_b)):
            evidence[f"Between {id} and the rest of {entity_a}"] = explain_score(
                scorer, mention_ids, other_ids
            )
    clusters_a = {index[id].cluster_id for id in ids_a}
    return Explanation(
        mentions=(a, b),
        entities=(entity_a, entity_b),
        together=entity_a == entity_b,
        feedback=statuses,
        evidence=evidence,
        clustered=any(index[id].cluster_id in clusters_a for id in ids_b),
    )
