"""Validation of correction requests, and their conversion to `Correction`."""

import hashlib
import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from kbfeedback.corrections.types import OWN_ID, PAPER, Correction, Statement, Subject
from kbfeedback.corrections.values import normalise_value
from kbfeedback.errors import InputError, NotFoundError, make_unknown_value_error
from kbfeedback.readers import cells
from kbfeedback.readers.columns import find_column_name, map_to_default_columns, normalise_heading
from kbfeedback.readers.papers import ParseIssue, parse_paper
from kbfeedback.readers.roster import RosterEntry
from kbfeedback.records.mention import Mention
from kbfeedback.text.identifiers import extract_orcid, is_mistyped_orcid
from kbfeedback.text.plurals import format_count

MAX_VALUE_LENGTH = 10_000
_REQUEST_KEYS = ("about", "has", "not", "confirm", "split", "along", "same", "different", "reason")
_ABOUT_KEYS = (
    "id",
    "entity",
    "mentions",
    "name",
    "coauthors",
    "title",
    "venue",
    "year",
    "affiliation",
)
_KIND_ALIASES = {
    **dict.fromkeys(["paper", "papers", "title", "titles", "id", "mention", "mentions"], PAPER),
    "coauthors": "coauthor",
    "keywords": "keyword",
    "ownid": OWN_ID,
}

SubjectResolver = Callable[[str], Subject]
"""A function that returns the subject for a mention id or an entity id."""


def parse_correction(request: Any, resolve_id: SubjectResolver) -> tuple[Correction, str]:
    """Return the correction and the reason in `request`, a JSON object. Raise `InputError` if
    invalid.
    """
    if not isinstance(request, Mapping):
        raise InputError(f"a correction must be an object; got {type(request).__name__}")
    request = _normalise_keys(request)
    for key in request:
        if key not in _REQUEST_KEYS:
            raise make_unknown_value_error("key", key, _REQUEST_KEYS)
    reason = validate_reason(request.pop("reason", ""))
    relation = next((key for key in ("same", "different") if key in request), None)
    return _parse_pair_correction(
        relation, request, resolve_id
    ) if relation else _parse_about_correction(request, resolve_id), reason


def _normalise_keys(request: Mapping[str, Any]) -> dict[str, Any]:
    """Return `request` with stripped, lower-case keys and without None values."""
    return {str(key).strip().lower(): value for key, value in request.items() if value is not None}


def list_required_papers(request: Mapping[str, Any]) -> list[str]:
    """Return the paper references under `confirm` and `split`, which must already be stored."""
    request = _normalise_keys(request)
    return [
        value
        for key in ("confirm", "split")
        for _, value in _parse_paper_statements(request.get(key))
    ]


def validate_reason(reason: Any) -> str:
    """Return `reason` as text, possibly empty. Raise `InputError` if it is too long or contains
    NUL.
    """
    return _parse_values([text])[0] if (text := cells.parse_text(reason)) else ""


def _parse_pair_correction(
    relation: str, request: Mapping[str, Any], resolve_id: SubjectResolver
) -> Correction:
    """Parse a request whose `relation` is "same" or "different"."""
    pair = request[relation]
    requirement = f"`{relation}` requires exactly 2 ids and no other keys"
    if len(request) > 1:
        other_key = next(key for key in request if key != relation)
        raise InputError(f"{requirement}; got the key `{other_key}`")
    if not isinstance(pair, list | tuple):
        raise InputError(f"{requirement}; got {pair!r:.60}, which is not a list")
    if len(pair) != 2:
        raise InputError(f"{requirement}; got {format_count(len(pair), 'id', 'ids')}")
    first, second = (_parse_subject(reference, resolve_id) for reference in pair)
    names = " and ".join(map(_format_briefly, pair))
    content_key = _compute_digest(relation, sorted(map(_get_canonical_ids, pair)))
    if relation == "same":
        return Correction(f"{names} are the same person", content_key, "same", (first, second))
    smaller, larger = sorted((second, first), key=lambda subject: len(subject.mention_ids))
    if not (remaining_ids := tuple(sorted(set(larger.mention_ids) - set(smaller.mention_ids)))):
        raise InputError(
            f"`different` requires 2 distinct subjects; {names} have the same mentions"
        )
    subjects = (larger._replace(mention_ids=remaining_ids), smaller)
    return Correction(f"{names} are different people", content_key, "different", subjects)


def _parse_about_correction(request: Mapping[str, Any], resolve_id: SubjectResolver) -> Correction:
    """Parse a request with the keys `about`, `has`, `not`, `confirm`, `split` or `along`."""
    confirmed_papers, split_papers = (
        _parse_paper_statements(request.get(key)) for key in ("confirm", "split")
    )
    asserted, retracted = (
        _parse_payload(request.get("has")) + confirmed_papers,
        _parse_payload(request.get("not")),
    )
    if split_papers and any(kind == PAPER for kind, _ in retracted):
        raise InputError("`split` cannot be combined with papers in `not`")
    retracted += split_papers
    about = request.get("about")
    if not (asserted or retracted) or not (about or confirmed_papers or split_papers):
        raise InputError(
            "a correction requires `about` with `has` or `not`, "
            "or one of `confirm`, `split`, `same` and `different`"
        )
    if contradictions := set(map(_normalise_statement, asserted)) & set(
        map(_normalise_statement, retracted)
    ):
        raise InputError(f"{min(contradictions)[1]!r} is both asserted and retracted")

    description = _parse_description(about)
    if about:
        subject = (
            Subject()
            if description and not _has_entity_reference(about)
            else _parse_subject(about, resolve_id)
        )
    else:  # The subject is the entity of the first listed paper.
        subject = _resolve_mention_entity((confirmed_papers or split_papers)[0][1], resolve_id)
    subject_label = ", ".join(map(_format_briefly, description.values())) or _format_briefly(
        about or f"E{subject.entity_id}"
    )
    along = request.get("along")
    correction = Correction(
        summary=_format_summary(subject_label, asserted, retracted),
        content_key=_compute_digest(
            sorted(map(_normalise_statement, asserted)),
            sorted(map(_normalise_statement, retracted)),
            description,
        ),
        relation="split" if split_papers else "about",
        subjects=(subject,),
        asserted=asserted,
        retracted=retracted,
        description=description,
        along_mention_ids=None if along is None else tuple(_parse_values(along) if along else ()),
    )
    if split_papers and not about and not asserted:
        papers_label = _format_briefly([reference for _, reference in split_papers])
        return correction._replace(summary=f"{papers_label} split off from {subject_label}")
    return correction


def make_roster_correction(person: RosterEntry) -> Correction:
    """Return the correction that declares `person`. Its first statement identifies the person."""
    values = {
        OWN_ID: [person.id],
        "orcid": [person.orcid],
        "email": [person.email],
        "name": person.names,
        "affiliation": person.affiliations,
    }
    asserted = tuple(
        (kind, text)
        for kind, kind_values in values.items()
        for text in kind_values
        if text and _parse_values(text)
    )
    description = {
        kind: list(kind_values)
        for kind, kind_values in values.items()
        if any(kind_values) and kind != OWN_ID
    }
    id_suffix = f" ({person.id})" if person.id else ""
    summary = f"{person.names[0]}{id_suffix} is a known person"
    return Correction(
        summary,
        _compute_digest(asserted),
        "about",
        (Subject(),),
        asserted,
        (),
        description,
        is_roster_entry=True,
    )


def _resolve_mention_entity(mention_id: str, resolve_id: SubjectResolver) -> Subject:
    """Return the whole-entity subject for the entity that contains `mention_id`."""
    if not (entity_id := resolve_id(f"mention:{mention_id}").entity_id):
        raise NotFoundError(f"there is no mention {mention_id!r}")
    return resolve_id(f"entity:E{entity_id}")


def _parse_subject(value: Any, resolve_id: SubjectResolver) -> Subject:
    """Parse `value`, which is an id, a list of mention ids or an object, as a subject.

    If an object has both `entity` and `mentions`, the mentions are the entity's members as the user
    saw them, and replace its current members.
    """
    if isinstance(value, list | tuple):
        return Subject(tuple(_parse_values(value)))
    if not isinstance(value, Mapping):
        subject = resolve_id(*_parse_values(value))
        return subject if subject.is_whole_entity else Subject(subject.mention_ids)
    value = map_to_default_columns(value)
    if mention_ids := value.get("mentions") or value.get("id"):
        entity_match = re.fullmatch(r"[Ee](\d{1,9})", cells.parse_text(value.get("entity")))
        entity_id = int(entity_match[1]) if entity_match and value.get("mentions") else 0
        return Subject(
            tuple(_parse_values(mention_ids)), entity_id, is_whole_entity=bool(entity_id)
        )
    return resolve_id(f"entity:{_parse_values(value.get('entity'))[0]}")


def _has_entity_reference(about: Mapping[str, Any]) -> bool:
    """Return whether `about` has a value for `entity` or `mentions`."""
    return any(map(map_to_default_columns(about).get, ("entity", "mentions")))


def _parse_description(about: Any) -> dict[str, Any]:
    """Return the description of a person in `about`, or {} if `about` only refers to ids."""
    if not about or not isinstance(about, Mapping):
        return {}
    for key in about:
        if not find_column_name(key):
            raise make_unknown_value_error("key of about", key, _ABOUT_KEYS)
    row = map_to_default_columns(about)
    has_name = any(cells.parse_text(row.get(key)) for key in ("name", "author", "last_name"))
    if row.get("id") or (_has_entity_reference(about) and not has_name):
        return {}
    row = {key: value for key, value in row.items() if key not in ("entity", "mentions")}
    if not has_name:
        raise InputError("`about` requires `id`, `entity` or `name`")
    issues: list[ParseIssue] = []
    paper = parse_paper({"name": row.pop("author", None)} | row, issues)
    if issues or not paper:
        raise InputError(issues[0].message)
    mention = Mention("", paper, paper.focus_index or 0)
    return build_description(
        {
            "name": mention.name,
            "coauthors": mention.coauthors,
            "title": mention.title,
            "venue": mention.venue,
            "year": mention.year,
            "affiliation": mention.affiliation,
            "orcid": mention.byline.orcid,
            "email": mention.byline.email,
        }
    )


def build_description(row: Mapping[str, Any]) -> dict[str, Any]:
    """Return the non-empty fields of `row` as a list of values per attribute kind."""
    return {
        _KIND_ALIASES.get(key, key): _parse_values(value) for key, value in row.items() if value
    }


def _parse_payload(attributes: Any) -> tuple[Statement, ...]:
    """Return the distinct statements in `attributes`, the value of `has` or `not`."""
    if not isinstance(attributes, Mapping | None):
        raise InputError(
            '`has` and `not` require an object such as {"homepage": "..."}; '
            f"got {attributes!r:.60}"
        )
    statements = []
    for key, value in (attributes or {}).items():
        kind = re.sub(r"\s+", " ", _parse_values(key)[0].casefold())
        if kind not in _KIND_ALIASES and (column := find_column_name(kind)) and column != "context":
            kind = column
        kind = _KIND_ALIASES.get(normalise_heading(kind), kind)
        if kind in ("coauthor", "keyword") and isinstance(value, str):
            value = list(filter(str.strip, value.split(";")))
        for text in _parse_values(value):
            if kind == "orcid" and is_mistyped_orcid(text):
                raise InputError(f"the ORCID {text!r} has a wrong check digit")
            statements.append((kind, (kind == "orcid" and extract_orcid(text)) or text))
    return tuple(dict.fromkeys(statements))


def _parse_paper_statements(value: Any) -> tuple[Statement, ...]:
    """Return a paper statement for each reference in `value`, which may be None."""
    return () if value is None else tuple((PAPER, text) for text in _parse_values(value))


def _parse_values(value: Any) -> list[str]:
    """Return the distinct strings in `value`, a scalar or a list. Raise `InputError` if invalid."""
    values = list(map(cells.parse_text, value if isinstance(value, list | tuple) else [value]))
    if not values or not all(
        0 < len(text) <= MAX_VALUE_LENGTH and "\0" not in text for text in values
    ):
        raise InputError(
            f"each value must have 1 to {MAX_VALUE_LENGTH} characters and no NUL; got {value!r:.60}"
        )
    return list(dict.fromkeys(values))


def _normalise_statement(statement: Statement) -> Statement:
    """Return `statement` with its value normalised, unless it is a paper reference."""
    kind, value = statement
    return kind, value if kind == PAPER else normalise_value(kind, value) or value


def _get_canonical_ids(subject: Any) -> list[str]:
    """Return the sorted ids in the unparsed `subject`, without "entity:" or "mention:" prefixes."""
    if isinstance(subject, Mapping):
        subject = map_to_default_columns(subject)
        subject = subject.get("entity") or subject.get("mentions") or subject.get("id")
    return sorted(
        text.removeprefix("entity:").removeprefix("mention:") for text in _parse_values(subject)
    )


def _compute_digest(*parts: Any) -> str:
    return hashlib.blake2b(json.dumps(parts).encode(), digest_size=12).hexdigest()


def _format_summary(
    subject_label: str, asserted: tuple[Statement, ...], retracted: tuple[Statement, ...]
) -> str:
    """Return the stored summary of a correction, abbreviating lists of more than 3 papers."""
    parts = []
    for verb, statements in (("has", asserted), ("does not have", retracted)):
        papers = [value for kind, value in statements if kind == PAPER]
        listed_statements = [
            statement for statement in statements if statement[0] != PAPER or len(papers) <= 3
        ]
        parts += [f"{verb} {kind} “{value}”" for kind, value in listed_statements]
        if len(papers) > 3:
            parts.append(f"{verb} papers {_format_briefly(papers)}")
    return f"{subject_label} {' and '.join(parts)}"


def _format_briefly(value: Any) -> str:
    """Format a reference or a list for a summary, abbreviating lists of more than 3 items."""
    if isinstance(value, Mapping):
        value = map_to_default_columns(value)
        return _format_briefly(value.get("entity") or value.get("mentions") or value.get("id"))
    if isinstance(value, list | tuple) and len(value) > 3:
        return f"{value[0]} and {len(value) - 1} more"
    return cells.parse_text(value)
