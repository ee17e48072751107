"""Conversions between Python values and the JSON content of the columns.

Every string key and every position in this module is part of the format. Python names are not.
"""

import json
import zlib
from collections.abc import Iterable, Sequence

import msgspec
from msgspec import field

from kbfeedback.corrections.types import Correction, Operation, Statement, Subject
from kbfeedback.kb.storage.rows import LogDetails, PreviousOwners, Reclustering, ReviewContent
from kbfeedback.records.paper import Byline, Paper, get_name_only_byline
lazy from kbfeedback.features.frequency_table import FrequencyTable

encode_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode

# Papers


class _BylineContent(msgspec.Struct, omit_defaults=True, gc=False):
    """The ground-truth labels of a byline are not stored."""

    name: str = field(name="name", default="")
    id: str = field(name="id", default="")
    position: int | None = field(name="position", default=None)
    affiliations: tuple[str, ...] = field(name="affiliations", default=())
    email: str = field(name="email", default="")
    orcid: str = field(name="orcid", default="")
    author_id: str = field(name="author_id", default="")
    group: bool = field(name="group", default=False)
    id_given: bool = field(name="id_given", default=False)


class _PaperContent(msgspec.Struct, omit_defaults=True, gc=False):
    """A byline that has only a name is stored as that string."""

    authors: list[str | _BylineContent] = field(name="authors")
    title: str = field(name="title", default="")
    venue: str = field(name="venue", default="")
    year: int | None = field(name="year", default=None)
    id: str = field(name="id", default="")
    doi: str = field(name="doi", default="")
    ids: tuple[str, ...] = field(name="ids", default=())
    abstract: str = field(name="abstract", default="")
    keywords: tuple[str, ...] = field(name="keywords", default=())
    references: tuple[str, ...] = field(name="references", default=())
    focus: int | None = field(name="focus", default=None)
    format: str = field(name="format", default="")
    source: str = field(name="source", default="")
    row: int | None = field(name="row", default=None)


_PAPERS_DECODER = msgspec.json.Decoder(list[_PaperContent])
_BYLINE_DEFAULTS = Byline("")[1:]


def encode_papers(records: Iterable[Paper]) -> str:
    """Return the `content` column of `kb_papers`: all records of one paper."""
    return msgspec.json.encode(list(map(_encode_paper, records))).decode()


def decode_papers(content: str) -> list[Paper]:
    """Return the records in `content`, a value of the column of that name."""
    return list(map(_decode_paper, _PAPERS_DECODER.decode(content)))


def _encode_paper(paper: Paper) -> _PaperContent:
    return _PaperContent(
        authors=[
            byline.name if byline[1:] == _BYLINE_DEFAULTS else _encode_byline(byline)
            for byline in paper.authors
        ],
        title=paper.title,
        venue=paper.venue,
        year=paper.year,
        id=paper.id,
        doi=paper.doi,
        ids=paper.ids,
        abstract=paper.abstract,
        keywords=paper.keywords,
        references=paper.references,
        focus=paper.focus_index,
        format=paper.format,
        source=paper.source,
        row=paper.row,
    )


def _decode_paper(content: _PaperContent) -> Paper:
    bylines = [
        get_name_only_byline(author) if isinstance(author, str) else _decode_byline(author)
        for author in content.authors
    ]
    return Paper(
        authors=tuple(bylines),
        title=content.title,
        venue=content.venue,
        year=content.year,
        id=content.id,
        doi=content.doi,
        ids=content.ids,
        abstract=content.abstract,
        keywords=content.keywords,
        references=content.references,
        focus_index=content.focus,
        format=content.format,
        source=content.source,
        row=content.row,
    )


def _encode_byline(byline: Byline) -> _BylineContent:
    return _BylineContent(
        name=byline.name,
        id=byline.id,
        position=byline.position,
        affiliations=byline.affiliations,
        email=byline.email,
        orcid=byline.orcid,
        author_id=byline.author_id,
        group=byline.is_group,
        id_given=byline.has_explicit_id,
    )


def _decode_byline(content: _BylineContent) -> Byline:
    return Byline(
        name=content.name,
        id=content.id,
        position=content.position,
        affiliations=content.affiliations,
        email=content.email,
        orcid=content.orcid,
        author_id=content.author_id,
        is_group=content.group,
        has_explicit_id=content.id_given,
    )


# Corpus statistics


def encode_statistics(frequency_table: FrequencyTable, high_frequency_keys: Iterable[int]) -> str:
    """Return the `content` column of `kb_census`."""
    return json.dumps(frequency_table.to_json() | {"crowded": sorted(high_frequency_keys)})


def decode_statistics(text: str) -> tuple[FrequencyTable, frozenset[int]]:
    """Return the frequency table and the high-frequency keys. An empty `text` stands for none."""
    content = json.loads(text or "{}")
    return FrequencyTable.from_json(content) if content else FrequencyTable(), frozenset(
        content.get("crowded", ())
    )


# Corrections


def encode_correction(correction: Correction) -> str:
    """Return the `content` column of `kb_feedback`."""
    return encode_json(
        {
            "says": correction.summary,
            "key": correction.content_key,
            "relation": correction.relation,
            "sides": [
                (subject.mention_ids, subject.entity_id, subject.is_whole_entity)
                for subject in correction.subjects
            ],
            "has": correction.asserted,
            "lacks": correction.retracted,
            "description": correction.description,
            "known": correction.is_roster_entry,
            "along": correction.along_mention_ids,
            "papers": correction.mention_ids_by_paper,
            "met": correction.matched_retractions,
            "bound": correction.is_bound,
            "part_of": correction.parent_number,
            "number": correction.number,
        }
    )


def decode_correction(text: str) -> Correction:
    """Return the correction in the `content` column `text`."""
    content = json.loads(text)
    along = content.get("along")
    return Correction(
        summary=content["says"],
        content_key=content["key"],
        relation=content["relation"],
        subjects=tuple(
            Subject(mention_ids=tuple(mentions), entity_id=entity, is_whole_entity=whole)
            for mentions, entity, whole in content["sides"]
        ),
        asserted=_decode_statements(content["has"]),
        retracted=_decode_statements(content["lacks"]),
        description=content["description"],
        is_roster_entry=content["known"],
        along_mention_ids=None if along is None else tuple(along),
        mention_ids_by_paper={value: tuple(ids) for value, ids in content["papers"].items()},
        matched_retractions=_decode_statements(content["met"]),
        is_bound=content["bound"],
        parent_number=content.get("part_of", 0),
        number=content["number"],
    )


def _decode_statements(pairs: Iterable[Sequence[str]]) -> tuple[Statement, ...]:
    return tuple((kind, value) for kind, value in pairs)


def encode_operation(operation: Operation) -> str:
    """Return the `content` column of `kb_steps`."""
    return encode_json(
        [
            operation.action,
            operation.subject_mention_id,
            operation.mention_ids,
            operation.clusters,
            operation.candidate_entity_ids,
            operation.destination_mention_id,
        ]
    )


def decode_operation(text: str) -> Operation:
    """Return the operation in the `content` column `text`."""
    action, subject_id, mention_ids, clusters, entity_ids, destination_id = json.loads(text)
    return Operation(
        action=action,
        subject_mention_id=subject_id,
        mention_ids=mention_ids,
        clusters=[(cluster, groups) for cluster, groups in clusters],
        candidate_entity_ids=tuple(entity_ids),
        destination_mention_id=destination_id,
    )


# The log


def encode_log_details(details: LogDetails) -> str:
    """Return the `details` column of `kb_log`."""
    content: dict[str, object] = {
        "affected": details.affected_numbers,
        "owners": [
            (owners.correction_number, owners.owner_entity_id, owners.other_entity_id)
            for owners in details.previous_owners
        ],
    }
    if details.reclustered:
        content["clusters"] = {
            mention_id: (ids.old_cluster_id, ids.new_cluster_id, ids.pinned_cluster_id)
            for mention_id, ids in details.reclustered.items()
        }
    return encode_json(content)


def decode_log_details(text: str) -> LogDetails:
    """Return the value of the `details` column `text`."""
    content = json.loads(text)
    return LogDetails(
        affected_numbers=content["affected"],
        previous_owners=[
            PreviousOwners(correction_number=number, owner_entity_id=owner, other_entity_id=other)
            for number, owner, other in content.get("owners", ())
        ],
        reclustered={
            mention_id: Reclustering(
                old_cluster_id=old, new_cluster_id=new, pinned_cluster_id=pinned
            )
            for mention_id, (old, new, pinned) in content.get("clusters", {}).items()
        },
    )


# Review items


def encode_review_item(content: ReviewContent) -> str:
    """Return the `content` column of `kb_questions`. The mention ids must come last."""
    return encode_json([content.kind, content.probability, content.cause, content.sides])


def decode_review_item(text: str) -> ReviewContent:
    """Return the value of the `content` column `text`."""
    kind, probability, cause, sides = json.loads(text)
    return ReviewContent(kind=kind, probability=probability, cause=cause, sides=sides)


def compute_review_item_key(text: str) -> str:
    """Return a key of the `content` column `text` that depends only on its mention ids."""
    return f"{zlib.crc32(text[text.index('[[') :].encode()):x}"
