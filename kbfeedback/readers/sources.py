"""Reading files, data frames and lists of dicts as papers with unique ids."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from kbfeedback.errors import InputError
from kbfeedback.readers import registry
from kbfeedback.readers.papers import ParseIssue, parse_paper
from kbfeedback.readers.read_report import ReadReport, collect_read_reports
from kbfeedback.readers.tables import Source
from kbfeedback.records.mention import Mention, iter_mentions
from kbfeedback.records.mention_ids import assign_mention_ids, make_unique_id, replace_byline_ids
from kbfeedback.records.paper import Paper
from kbfeedback.records.revisions import assign_export_key, has_export_key, is_revision
from kbfeedback.utilities.files import PathLike


class SourceRecords(NamedTuple):
    """The valid, deduplicated records of one source."""

    source_name: str
    records: list[Paper]
    """Mentions have only the ids that the source gave. `combine_source_records` adds the rest."""


def get_source_name(source: Source) -> str:
    """Return the name of `source` in messages: its path, or `the table` for in-memory data."""
    return os.fspath(source) if isinstance(source, str | os.PathLike) else "the table"


def iter_records(source: Source, report: ReadReport) -> Iterator[Paper]:
    """Yield each usable record of `source`, and add the format, counts and problems to `report`."""
    detected_format, raw_records = registry.read_raw_records(report.source_name, source)
    report.format_name = detected_format.name
    for row_number, unit, parse_fields in raw_records:
        report.unit = unit
        report.total_count += 1
        issues: list[ParseIssue] = []
        origin = (detected_format.export_name, report.source_name, row_number)
        try:
            paper = parse_paper(parse_fields(), issues, origin)
        except InputError as error:
            paper = None
            issues = [ParseIssue(str(error), is_serious=True)]
        if paper is None and not issues:
            issues = [ParseIssue("no authors", is_serious=False)]
        for message, is_serious in issues:
            report.add_problem(row_number, message, left_out=paper is None, is_serious=is_serious)
        if paper is not None:
            report.parsed_count += 1
            yield paper


def deduplicate_record_ids(records: Sequence[Paper], report: ReadReport) -> list[Paper | None]:
    """Return `records`, all from one source, with unique ids and None for each repeated record.

    Set the counts of `report` from the kept records, and add a problem for each id collision.
    """
    deduplicated = list(_make_ids_unique(_clear_shared_mention_ids(records), report))
    report.count_records(list(filter(None, deduplicated)))
    return deduplicated


def _clear_shared_mention_ids(records: Sequence[Paper]) -> Iterator[Paper]:
    """Yield `records`, clearing each mention id that is really the id of the paper.

    That is so where a column such as PMID supplies both ids and repeats for different authors.
    """
    names_by_paper_id = defaultdict(set)
    for record in records:
        if record.focus_index is not None and record.id:
            names_by_paper_id[record.id].add(record.authors[record.focus_index].name)
    for record in records:
        if record.focus_index is not None:
            byline = record.authors[record.focus_index]
            if byline.id == record.id and len(names_by_paper_id[record.id]) > 1:
                byline = byline._replace(id="", has_explicit_id=False)
                record = record.replace_byline(record.focus_index, byline)
        yield record


def _make_ids_unique(records: Iterable[Paper], report: ReadReport) -> Iterator[Paper | None]:
    """Yield None for a repeated record, and add a numeric suffix to an id that is already used."""
    first_record_by_id: dict[str, Paper] = {}
    paper_id_counts: dict[str, int] = {}
    mention_id_counts: dict[str, int] = {}

    def register_id(source_id: str, record: Paper, *, is_mention_id: bool) -> str:
        """Return `source_id`, or a suffixed id after reporting the collision."""
        first_record = first_record_by_id.setdefault(source_id, record)
        id_counts = mention_id_counts if is_mention_id else paper_id_counts
        unique_id = make_unique_id(source_id, id_counts)
        if unique_id != source_id:
            message = (
                f"the id {source_id!r} is already used by an earlier record ({first_record.row}); "
                "give each record a unique id"
            )
            # A paper id collision is not serious, because BibTeX keys often collide.
            report.add_problem(record.row or 0, message, left_out=False, is_serious=is_mention_id)
        return unique_id

    for record in records:
        mention_ids = {index: byline.id for index, byline in enumerate(record.authors) if byline.id}
        lookup_id = next(iter(mention_ids.values()), record.id)
        earlier_record = first_record_by_id.get(lookup_id)
        if earlier_record and earlier_record._replace(row=record.row) == record:
            yield None
            continue
        changed_ids = {}
        for index, mention_id in mention_ids.items():
            unique_id = register_id(mention_id, record, is_mention_id=True)
            if unique_id != mention_id:
                changed_ids[index] = unique_id
        if record.id and record.focus_index is None:
            unique_id = register_id(record.id, record, is_mention_id=False)
            if unique_id != record.id:
                record = record._replace(id=unique_id)
        yield replace_byline_ids(record, changed_ids)


def read_sources(
    sources: Iterable[Source], problems_path: PathLike | None = None
) -> list[SourceRecords]:
    """Return the records of each of `sources`, and log a summary for each.

    Raise `InputError` if a source has too many invalid records. If `problems_path` is set, list all
    invalid records there, including those of a rejected source.
    """
    source_records = []
    with collect_read_reports(problems_path) as reports:
        for source in sources:
            report = ReadReport(get_source_name(source))
            reports.append(report)
            records = deduplicate_record_ids(list(iter_records(source, report)), report)
            report.raise_if_invalid()
            report.log_summary()
            source_records.append(SourceRecords(report.source_name, list(filter(None, records))))
    return source_records


def combine_source_records(sources: Sequence[SourceRecords]) -> list[Paper]:
    """Return the records of all `sources` in order, with an id for every mention.

    Raise `InputError` if two sources use the same mention id for different papers.
    """
    records = assign_mention_ids([record for source in sources for record in source.records])
    if len(sources) > 1:
        records = list(_assign_export_keys(records, [len(source.records) for source in sources]))
        _check_mention_id_collisions(records)
    return records


def _check_mention_id_collisions(records: Sequence[Paper]) -> None:
    """Raise `InputError` if a mention id occurs in two records that are not the same paper."""
    first_record_by_id: dict[str, Paper] = {}
    for mention_id, record, _ in iter_mentions(records):
        first_record = first_record_by_id.setdefault(mention_id, record)
        if first_record is not record and not is_revision(first_record, record):
            raise InputError(
                f"{record.source_location}: the id {mention_id!r} stands for another paper in "
                f"{first_record.source_location}; use different ids in each file, or none"
            )


def _assign_export_keys(records: Iterable[Paper], record_counts: Sequence[int]) -> Iterator[Paper]:
    """Yield `records`, adding a suffix to each key that an earlier source uses for another paper.

    `record_counts` holds the number of `records` in each source.
    """
    records_by_key: dict[str, list[Paper]] = defaultdict(list)
    remaining = iter(records)
    for record_count in record_counts:
        used_keys: set[str] = set()
        for record in islice(remaining, record_count):
            if has_export_key(record):
                record = assign_export_key(record, records_by_key.__getitem__, used_keys)
            used_keys.add(record.id)
            records_by_key[record.id].append(record)
            yield record


def read_source_mentions(source: Source) -> list[Mention]:
    """Return the mentions of `source`, without merging records of the same paper."""
    return list(iter_mentions(combine_source_records(read_sources([source]))))
