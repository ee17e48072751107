"""Evaluation of each correction's status and dependency keys from the current entities."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from kbfeedback.corrections.bind import can_move_mentions, get_asserted_orcids
from kbfeedback.corrections.find_person import (
    MAJORITY_FRACTION,
    find_person,
    get_description_canopies,
    resolve_subject,
)
from kbfeedback.corrections.reader import KnowledgeBaseReader
from kbfeedback.corrections.types import PAPER, Correction, CorrectionState, Status
from kbfeedback.corrections.values import iter_attribute_values, normalise_value
from kbfeedback.text.identifiers import qualify_orcid


def make_mention_key(mention_id: str) -> str:
    """Return the dependency key for changes to the mention `mention_id`."""
    return f"mention:{mention_id}"


def make_entity_key(entity_id: int) -> str:
    """Return the dependency key for changes to the entity `entity_id`."""
    return f"entity:{entity_id}"


def make_canopy_key(canopy: str) -> str:
    """Return the dependency key for changes to the mentions of `canopy`."""
    return f"canopy:{canopy}"


def make_value_key(verb: str, kind: str, value: str) -> str:
    """Return the dependency key for an attribute value.

    `verb` is "has" for a correction that asserts the value, "not" for one that retracts it, and
    "seeks" for one whose owner depends on other corrections about it.
    """
    return f"{verb}:{kind}:{normalise_value(kind, value)}"


def _make_overruled_key(correction: Correction) -> str:
    return f"overruled:{correction.number}"


def was_overruled(correction: Correction, state: CorrectionState) -> bool:
    """Return whether `state` is "overruled", or was until a removal made it "waiting"."""
    return state.status == "overruled" or _make_overruled_key(correction) in state.dependency_keys


def get_opposing_keys(correction: Correction) -> list[str]:
    """Return the dependency keys of corrections that contradict an attribute of `correction`."""
    return [
        make_value_key("not" if asserted else "has", kind, value)
        for kind, value, asserted in correction.iter_attribute_statements()
    ]


def get_dependent_keys(correction: Correction) -> list[str]:
    """Return the dependency keys of the corrections whose status depends on `correction`."""
    return get_opposing_keys(correction) + [
        make_value_key("seeks", kind, value)
        for kind, value, _ in correction.iter_attribute_statements()
    ]


def find_duplicate_correction(
    reader: KnowledgeBaseReader, correction: Correction
) -> Correction | None:
    """Return an earlier correction with the same content, subjects and status, or None."""
    for earlier in reader.get_dependent_corrections([f"says:{correction.content_key}"]):
        previous_state = reader.get_state(earlier)
        # When a split is repeated, its mentions already make up their whole entity.
        is_repeated_split = correction.relation == "split" and {*correction.disowned_ids} >= {
            *correction.subjects[0].mention_ids
        }
        if correction.is_roster_entry or (is_repeated_split and previous_state.status == "holds"):
            return earlier
        state, (subject, *other_subjects) = (
            StateEvaluator(reader).evaluate(correction),
            correction.subjects,
        )
        # For an attribute, a mention is a more specific subject than an entity.
        is_more_specific = any(correction.iter_attribute_statements()) and not (
            subject.is_whole_entity or correction.description
        )
        has_same_subject = (
            subject.mention_ids == earlier.subjects[0].mention_ids
            or other_subjects
            or (state.owner_entity_id and not is_more_specific)
        )
        if (
            has_same_subject
            and previous_state.status == state.status != "overruled"
            and {previous_state.owner_entity_id, previous_state.other_entity_id}
            == {state.owner_entity_id, state.other_entity_id}
        ):
            return earlier
    return None


def record_matched_retractions(reader: KnowledgeBaseReader, correction: Correction) -> Correction:
    """Return `correction` with `matched_retractions`: retracted values that its subject has."""
    owner_id = correction.is_bound and correction.subjects[0].entity_id

    def owner_has_value(kind: str, value: str) -> bool:
        asserting_owner_ids = (
            reader.get_state(other).owner_entity_id
            for other in reader.get_dependent_corrections([make_value_key("has", kind, value)])
        )
        return owner_id in asserting_owner_ids or has_value(reader, owner_id, kind, value)

    matched = (
        statement
        for statement in correction.retracted
        if owner_id and statement[0] != PAPER and owner_has_value(*statement)
    )
    return correction._replace(matched_retractions=tuple(matched))


def find_cannot_link_pairs(
    reader: KnowledgeBaseReader, entity_ids: Iterable[int]
) -> set[frozenset[int]]:
    """Return the entity id pairs that the corrections owned by `entity_ids` declare different."""
    pairs = set()
    for correction in reader.get_entity_corrections(entity_ids):
        state = reader.get_state(correction)
        other_entity_ids = [
            reader.assignment_index[mention_id].entity_id
            for mention_id in reader.assignment_index.filter_active(correction.disowned_ids)
        ]
        if correction.relation == "different":
            other_entity_ids.append(state.other_entity_id)
        pairs |= {
            frozenset([state.owner_entity_id, other_id])
            for other_id in other_entity_ids
            if other_id != state.owner_entity_id
        }
    return pairs


class _ResolvedSubjects(NamedTuple):
    """The entities that a correction's subjects resolve to, and the keys that this depends on."""

    entity_ids: list[int]
    """The entity id of each subject, or 0 if it is unresolved."""
    candidate_entity_ids: list[int]
    """The possible owners, if the subject is ambiguous."""
    dependency_keys: set[str]


class StateEvaluator:
    """An evaluator of correction states, whose cache is valid until the entities change."""

    def __init__(self, reader: KnowledgeBaseReader) -> None:
        self.reader, self.index = reader, reader.assignment_index
        self._resolved_by_number: dict[int, _ResolvedSubjects] = {}

    def prefetch(self, corrections: Sequence[Correction]) -> None:
        """Load the data that evaluating `corrections` requires, in a few batched queries."""
        subjects = [subject for correction in corrections for subject in correction.subjects]
        self.index.prefetch(
            "entity", (subject.entity_id for subject in subjects if subject.is_whole_entity)
        )
        self.index.prefetch("id", set[str]().union(*(subject.mention_ids for subject in subjects)))
        self.reader.get_dependent_corrections(
            key for correction in corrections for key in get_opposing_keys(correction)
        )

    def evaluate(self, correction: Correction) -> CorrectionState:
        """Return the current state of `correction`, including its sorted dependency keys."""
        resolved = self.resolve_subjects(correction)
        dependency_keys = resolved.dependency_keys | {f"says:{correction.content_key}"}
        dependency_keys.update(
            map(make_mention_key, correction.claimed_ids + correction.disowned_ids)
        )
        dependency_keys.update(
            make_value_key("has" if asserted else "not", kind, value)
            for kind, value, asserted in correction.iter_attribute_statements()
        )
        dependency_keys.update(map(qualify_orcid, get_asserted_orcids(correction)))
        dependency_keys.update(map(make_mention_key, correction.missing_papers))
        if correction.parent_number:
            dependency_keys.add(f"part:{correction.parent_number}")
        if correction.missing_papers:
            active_ids = self.index.filter_active(correction.subjects[0].mention_ids)
            dependency_keys.update(
                make_canopy_key(self.index[mention_id].canopy) for mention_id in active_ids
            )
        status, note = self._evaluate_status(correction, resolved)
        if status == "waiting" and was_overruled(correction, self.reader.get_state(correction)):
            dependency_keys.add(_make_overruled_key(correction))
        owner_id, other_id, *_ = *resolved.entity_ids, 0
        return CorrectionState(status, note, owner_id, other_id, tuple(sorted(dependency_keys)))

    def resolve_subjects(self, correction: Correction) -> _ResolvedSubjects:
        """Return the entities of the subjects of `correction`, cached by correction number."""
        if correction.number not in self._resolved_by_number:
            is_description_only = correction.description and not correction.subjects[0].mention_ids
            resolved = (
                self._resolve_by_description(correction)
                if is_description_only
                else self._resolve_by_mentions(correction)
            )
            self._resolved_by_number[correction.number] = resolved
        return self._resolved_by_number[correction.number]

    def _resolve_by_mentions(self, correction: Correction) -> _ResolvedSubjects:
        """Resolve subjects that have mention ids, with candidates if the packaging is split."""
        index, previous_state = self.index, self.reader.get_state(correction)
        entity_ids, dependency_keys = [], set[str]()
        for subject, previous_entity_id in zip(
            correction.subjects,
            (previous_state.owner_entity_id, previous_state.other_entity_id),
            strict=False,
        ):
            entity_id = resolve_subject(index, subject, previous_entity_id)
            if (
                subject.is_whole_entity
                and entity_id != subject.entity_id
                and len(correction.subjects) == 1
                and index.count_members(subject.entity_id)
            ):
                # The subject keeps its entity even if all its recorded mentions were disowned.
                last_actions = {
                    index[mention_id].last_action
                    for mention_id in index.filter_active(subject.mention_ids)
                }
                entity_id = subject.entity_id if last_actions == {"disowned"} else entity_id
            entity_ids.append(entity_id)
            # A whole-entity subject changes only if its sentinel mention moves, or its original
            # entity id is restored.
            member_ids = (
                index.get_indexed_ids("entity", entity_id)
                if entity_id and subject.is_whole_entity
                else ()
            )
            start = correction.number % len(subject.mention_ids)
            inside_ids = (
                mention_id
                for mention_id in chain(subject.mention_ids[start:], subject.mention_ids)
                if mention_id in member_ids
            )
            sentinel_id = next(
                (mention_id for mention_id in inside_ids if index[mention_id].active), None
            )
            dependency_keys.update(
                map(make_mention_key, [sentinel_id] if sentinel_id else subject.mention_ids)
            )
            if subject.entity_id != entity_id:
                dependency_keys.add(make_entity_key(subject.entity_id))
            if (
                entity_id
                and not sentinel_id
                and (subject.is_whole_entity or not index.filter_active(subject.mention_ids))
            ):
                dependency_keys.add(make_entity_key(entity_id))
        if not (entity_ids[0] and any(correction.iter_attribute_statements())):
            return _ResolvedSubjects(entity_ids, [], dependency_keys)

        subject, owner_id = correction.subjects[0], entity_ids[0]
        outside_ids = set(subject.mention_ids) - index.get_indexed_ids("entity", owner_id)
        moved_ids = index.filter_active(outside_ids)
        # Restoring a removed mention can split the packaging again.
        dependency_keys.update(map(make_mention_key, outside_ids.difference(moved_ids)))
        candidate_ids = [owner_id, *index.group_by_entity(moved_ids)]
        unmatched_retractions = [
            statement
            for statement in correction.retracted
            if statement[0] != PAPER and statement not in correction.matched_retractions
        ]
        if subject.is_whole_entity or unmatched_retractions or get_asserted_orcids(correction):
            dependency_keys.update(map(make_entity_key, candidate_ids))
        move_actions = [
            action
            for mention_id in moved_ids
            if (action := index[mention_id].last_action) not in ("disowned", "claimed")
        ]
        if any(kind != PAPER for kind, _ in correction.asserted) and (
            (subject.is_whole_entity and "split" in move_actions)
            or len(move_actions) > (1 - MAJORITY_FRACTION) * len(subject.mention_ids)
        ):
            return self._resolve_ambiguity(
                correction, _ResolvedSubjects(entity_ids, candidate_ids, dependency_keys)
            )
        return _ResolvedSubjects(entity_ids, [], dependency_keys)

    def _resolve_by_description(self, correction: Correction) -> _ResolvedSubjects:
        """Resolve a subject that has only a description."""
        description = correction.description
        dependency_keys = set(map(make_canopy_key, get_description_canopies(description)))
        dependency_keys.update(map(qualify_orcid, description.get("orcid", ())))
        if can_move_mentions(correction):  # It is bound when matching mentions are imported.
            return _ResolvedSubjects([0], [], dependency_keys)
        excluded_ids = (
            self._find_newer_owners(correction, "not") if correction.is_roster_entry else []
        )
        mention_ids, candidate_ids = find_person(
            self.reader, description, excluded_entity_ids=excluded_ids
        )
        dependency_keys.update(map(make_entity_key, candidate_ids))
        owner_id = self.index[mention_ids[0]].entity_id if mention_ids else 0
        return self._resolve_ambiguity(
            correction,
            _ResolvedSubjects([owner_id], [] if owner_id else candidate_ids, dependency_keys),
        )

    def _resolve_ambiguity(
        self, correction: Correction, resolved: _ResolvedSubjects
    ) -> _ResolvedSubjects:
        """Return `resolved` with the owner for which the first attribute was last asserted, if any.

        Add the "seeks" key of that attribute to `resolved.dependency_keys`.
        """
        for kind, value, _ in list(correction.iter_attribute_statements())[:1]:
            resolved.dependency_keys.add(make_value_key("seeks", kind, value))
        owner_ids = [
            entity_id
            for entity_id in self._find_newer_owners(correction, "has")
            if entity_id in resolved.candidate_entity_ids or correction.is_roster_entry
        ]
        return (
            _ResolvedSubjects(owner_ids[-1:], [], resolved.dependency_keys)
            if owner_ids
            else resolved
        )

    def _find_newer_owners(self, correction: Correction, verb: str) -> list[int]:
        """Return the owners of newer corrections that apply `verb` to the first attribute value.

        `verb` is "has" or "not". The result is oldest first, and omits ambiguous owners.
        """
        keys = [
            make_value_key(verb, kind, value)
            for kind, value, _ in correction.iter_attribute_statements()
        ]
        # A roster can be imported again, so older corrections also apply to its entries.
        after_number = 0 if correction.is_roster_entry else correction.number
        newer_corrections = (
            other
            for other in self.reader.get_dependent_corrections(keys[:1])
            if other.number > after_number
        )
        resolved = (
            self.resolve_subjects(other) for other in newer_corrections if not other.is_roster_entry
        )
        return [
            match.entity_ids[0]
            for match in resolved
            if match.entity_ids[0] and not match.candidate_entity_ids
        ]

    def _evaluate_status(
        self, correction: Correction, resolved: _ResolvedSubjects
    ) -> tuple[Status, str]:
        """Return the status and the note of `correction`, given its `resolved` subjects."""
        index, (owner_id, *other_ids) = self.index, resolved.entity_ids
        if correction.description and not owner_id:
            if resolved.candidate_entity_ids:
                candidate_labels = " or ".join(
                    f"E{candidate_id}" for candidate_id in resolved.candidate_entity_ids[:3]
                )
                return "no owner", f"it could be {candidate_labels}, but nobody clearly fits"
            if correction.is_roster_entry:
                qualifier = "other " if self._find_newer_owners(correction, "not") else ""
                return "waiting", f"there is no {qualifier}profile of this name yet"
            return "no owner", "no one person clearly fits the description yet"
        for subject, entity_id in zip(correction.subjects, resolved.entity_ids, strict=True):
            if not entity_id:
                hint = (
                    "; to describe a person, write name=..."
                    if " " in subject.mention_ids[0]
                    else ""
                )
                return "waiting", f"the base has no mention “{subject.mention_ids[0]}”{hint}"

        if other_ids and (other_ids[0] == owner_id) != (correction.relation == "same"):
            return "overruled", "newer feedback contradicts it"
        for mention_ids, is_claimed in (
            (correction.claimed_ids, True),
            (correction.disowned_ids, False),
        ):
            if any(
                (index[mention_id].entity_id == owner_id) != is_claimed
                for mention_id in index.filter_active(mention_ids)
            ):
                return "overruled", "newer feedback contradicts it"
        ineffective_retractions, note = [], ""
        for kind, value, asserted in correction.iter_attribute_statements():
            opposing_corrections = self.reader.get_dependent_corrections(
                [make_value_key("not" if asserted else "has", kind, value)]
            )
            opposing_corrections = [
                opposing
                for opposing in opposing_corrections
                if self.resolve_subjects(opposing).entity_ids[0] == owner_id
            ]
            if opposing_corrections and opposing_corrections[-1].number > correction.number:
                hint = (
                    "; only undoing it moves papers back" if get_asserted_orcids(correction) else ""
                )
                return (
                    "overruled",
                    f"feedback {opposing_corrections[-1].number} contradicts it{hint}",
                )
            if not (
                asserted or opposing_corrections or (kind, value) in correction.matched_retractions
            ):
                ineffective_retractions += (
                    [] if has_value(self.reader, owner_id, kind, value) else [f"{kind} “{value}”"]
                )

        payload_ids = correction.claimed_ids + correction.disowned_ids
        if missing_references := correction.missing_papers or sorted(
            set(payload_ids).difference(index.filter_active(payload_ids))
        ):
            return "waiting", f"there is no paper “{missing_references[0]}” under this name"
        if (
            not ineffective_retractions
            and any(kind == "orcid" for kind, _ in correction.asserted)
            and not get_asserted_orcids(correction)
        ):
            note = "that is no valid ORCID, so it joins nobody"
        if resolved.candidate_entity_ids:
            other_labels = " and ".join(
                f"E{candidate_id}"
                for candidate_id in resolved.candidate_entity_ids
                if candidate_id != owner_id
            )
            return (
                "unclear",
                f"it stays on E{owner_id}, but some of its papers are now on {other_labels}",
            )
        return (
            (
                "no effect",
                f"this person has no {ineffective_retractions[0]}; "
                "a value is retracted as it is shown, in full",
            )
            if ineffective_retractions
            else ("holds", note)
        )


def has_value(reader: KnowledgeBaseReader, entity_id: int, kind: str, value: str) -> bool:
    """Return whether a mention of `entity_id` has `value` for `kind`, after normalisation."""
    mentions, expected = (
        reader.get_mentions(reader.assignment_index.get_members(entity_id)),
        normalise_value(kind, value),
    )
    return any(
        mention_kind == kind and normalise_value(mention_kind, mention_value) == expected
        for mention in mentions
        for mention_kind, mention_value in iter_attribute_values(mention)
    )
