"""Resolution of a correction's subjects and paper references to stored mentions."""

from collections.abc import Collection, Sequence

from kbfeedback.corrections.assignments import AssignmentIndex
from kbfeedback.corrections.find_person import (
    find_best_matching_mentions,
    find_person,
    get_description_canopies,
    resolve_subject,
)
from kbfeedback.corrections.reader import KnowledgeBaseReader
from kbfeedback.corrections.types import PAPER, Correction, Subject
from kbfeedback.features.attributes import find_same_canopy_coauthors
from kbfeedback.records.deduplication import make_title_key
from kbfeedback.records.mention import Mention
from kbfeedback.text.identifiers import extract_orcid


def get_asserted_orcids(correction: Correction) -> list[str]:
    """Return the valid ORCIDs that `correction` asserts."""
    return [
        value for kind, value in correction.asserted if kind == "orcid" and extract_orcid(value)
    ]


def can_move_mentions(correction: Correction) -> bool:
    """Return whether `correction` can change entity assignments, rather than only attributes."""
    payload = correction.asserted + correction.retracted
    return not correction.is_roster_entry and (
        len(correction.subjects) > 1
        or any(kind == PAPER for kind, _ in payload)
        or bool(get_asserted_orcids(correction))
    )


def bind_correction(reader: KnowledgeBaseReader, correction: Correction) -> Correction:
    """Return `correction` with its subjects and paper references resolved where possible.

    Existing bindings are kept. If a subject has no active mention, return `correction` unchanged.
    """
    index, subjects = reader.assignment_index, correction.subjects
    if correction.description and not subjects[0].mention_ids and not correction.is_roster_entry:
        canopies = get_description_canopies(correction.description)
        disowned_references = (
            reference for kind, reference in correction.retracted if kind == PAPER
        )
        disowned_ids = {
            mention.id
            for reference in disowned_references
            for mention in _find_referenced_mentions(reader, reference, canopies)
        }
        subjects = (
            Subject(tuple(find_person(reader, correction.description, disowned_ids).mention_ids)),
        )
    elif (
        correction.description
        and not correction.is_bound
        and (active_ids := index.filter_active(subjects[0].mention_ids))
    ):
        # The request has both an entity and a description, which selects among its mentions.
        matching_ids = find_best_matching_mentions(reader, correction.description, active_ids)
        subjects = (
            subjects
            if len(matching_ids) == len(active_ids)
            else (Subject(tuple(matching_ids), subjects[0].entity_id),)
        )
    if not all(index.filter_active(subject.mention_ids) for subject in subjects):
        return correction

    subject_ids = index.filter_active(subjects[0].mention_ids)
    mention_ids_by_paper = dict(correction.mention_ids_by_paper)
    for reference in correction.missing_papers:
        matches = _find_referenced_mentions(
            reader, reference, {index[mention_id].canopy for mention_id in subject_ids}
        )
        if (
            matches
            and (PAPER, reference) in correction.asserted
            and any(map(find_same_canopy_coauthors, matches))
        ):
            # Of several bylines on one paper, a person can claim only one.
            name = reader.get_mentions(subject_ids[:1])[0].name
            matches = [
                max(matches, key=lambda mention: (mention.id in subject_ids, mention.name == name))
            ]
        if matches:
            mention_ids_by_paper[reference] = tuple(mention.id for mention in matches)
    correction = correction._replace(mention_ids_by_paper=mention_ids_by_paper)
    if not correction.is_bound:
        subjects = tuple(_bind_subject(index, correction, subject) for subject in subjects)
    return correction._replace(subjects=subjects, is_bound=True)


def _bind_subject(index: AssignmentIndex, correction: Correction, subject: Subject) -> Subject:
    """Return `subject` with its current entity id and the mentions that identify it from now on."""
    entity_id = resolve_subject(index, subject)
    mention_ids = subject.mention_ids
    if subject.is_whole_entity:
        disowned_ids = set(correction.disowned_ids)
        mention_ids = (
            tuple(mention_id for mention_id in mention_ids if mention_id not in disowned_ids)
            or mention_ids
        )
        if correction.relation != "different" and not any(correction.iter_attribute_statements()):
            mention_ids = get_core_mention_ids(index, entity_id, index.filter_active(mention_ids))
    return Subject(mention_ids, entity_id, subject.is_whole_entity)


def get_core_mention_ids(
    index: AssignmentIndex, entity_id: int, mention_ids: Sequence[str]
) -> tuple[str, ...]:
    """Return the `mention_ids` that belonged to `entity_id` before corrections added others.

    This is one cluster's group: preferably in the entity, then with the entity's id, then the
    largest. A later correction refers only to these, so that an earlier one can still be undone.
    """
    groups: dict[tuple[bool, int], list[str]] = {}
    for mention_id in mention_ids:
        assignment = index[mention_id]
        groups.setdefault(
            (
                assignment.entity_id == entity_id,
                assignment.pinned_cluster_id or assignment.cluster_id,
            ),
            [],
        ).append(mention_id)
    best_key = max(groups, key=lambda key: (key[0], key[1] == entity_id, len(groups[key]), -key[1]))
    return tuple(groups[best_key])


def _find_referenced_mentions(
    reader: KnowledgeBaseReader, reference: str, canopies: Collection[str]
) -> list[Mention]:
    """Return the mention with id `reference`, or those in `canopies` with that title, paper id or
    DOI.
    """
    if reader.assignment_index.filter_active([reference]):
        return reader.get_mentions([reference])
    title_key = make_title_key(reference)
    return [
        mention
        for canopy in sorted(canopies)
        for mention in reader.get_canopy_mentions(canopy)
        if reference in (mention.paper.id, mention.paper.doi)
        or (title_key and title_key == make_title_key(mention.title))
    ]
