"""Counts and invalid records of one source, for the log and the problems file."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from kbfeedback.errors import InputError
from kbfeedback.records.paper import Byline, Paper
from kbfeedback.text.plurals import format_count
from kbfeedback.utilities.csv_output import to_csv
from kbfeedback.utilities.files import PathLike, write_atomically

log = logging.getLogger(__name__)

MAX_LOGGED_PROBLEMS = 3
"""The number of a source's invalid records that the warning lists."""
REJECTION_MIN_COUNT = 5
REJECTION_MIN_FRACTION = 0.2
"""A source is rejected if its records with serious problems reach both minimums, or are half."""
PROBLEM_COLUMNS = ("source", "row", "left_out", "problem")

_PAPER_FIELDS = ("title", "venue", "year", "doi", "abstract", "keywords", "references")
_BYLINE_FIELDS = ("affiliations", "email", "orcid", "author_id")


class RecordProblem(NamedTuple):
    """One row of the problems file, with the fields of `PROBLEM_COLUMNS`."""

    source: str
    row: int
    left_out: bool
    """Whether the whole record was skipped."""
    problem: str


@dataclass
class ReadReport:
    """The counts and problems that accumulate while one source is read."""

    source_name: str
    format_name: str = ""
    unit: str = "row"
    """What the row numbers count, as in `RawRecord.unit`."""
    total_count: int = 0
    """All records, including invalid ones."""
    parsed_count: int = 0
    """The records that were parsed and have an author."""
    problems: list[RecordProblem] = field(default_factory=list)
    serious_problems: list[RecordProblem] = field(default_factory=list)
    """The subset of `problems` that counts towards rejecting the source."""
    paper_count: int = 0
    """The kept records that list a paper's authors. Each other kept record is one byline."""
    record_count: int = 0
    """The records kept after deduplication."""
    byline_count: int = 0
    populated_fields: set[str] = field(default_factory=set)
    """The `Paper` and `Byline` fields that have a value in at least one kept record."""

    def add_problem(self, row: int, message: str, *, left_out: bool, is_serious: bool) -> None:
        """Record a problem with the record numbered `row`; `left_out` means that it was skipped."""
        problem = RecordProblem(self.source_name, row, left_out, message)
        self.problems.append(problem)
        if is_serious:
            self.serious_problems.append(problem)

    def count_records(self, records: Sequence[Paper]) -> None:
        """Set the paper, record and byline counts and `populated_fields` from the kept `records`."""
        bylines: list[Byline] = []
        self.paper_count = 0
        for record in records:
            if record.focus_index is None:
                self.paper_count += 1
                bylines += record.authors
            else:
                bylines.append(record.authors[record.focus_index])
        self.record_count = len(records)
        self.byline_count = len(bylines)
        self.populated_fields = _find_populated_fields(records, _PAPER_FIELDS)
        self.populated_fields |= _find_populated_fields(bylines, _BYLINE_FIELDS)

    def merge_report(self, batch_report: ReadReport) -> None:
        """Add the problems and kept-record counts of `batch_report`, a batch of the same source."""
        self.problems += batch_report.problems
        self.serious_problems += batch_report.serious_problems
        self.paper_count += batch_report.paper_count
        self.record_count += batch_report.record_count
        self.byline_count += batch_report.byline_count
        self.populated_fields |= batch_report.populated_fields

    def raise_if_invalid(self) -> None:
        """Raise `InputError` if too many records have serious problems, or none has an author."""
        invalid_count = len({problem.row for problem in self.serious_problems})
        rejection_count = max(REJECTION_MIN_COUNT, REJECTION_MIN_FRACTION * self.total_count)
        is_half_invalid = 2 * invalid_count >= self.total_count
        if invalid_count and (is_half_invalid or invalid_count >= rejection_count):
            first = min(self.serious_problems, key=lambda problem: problem.row)
            message = f"{self.source_name}, {self.unit} {first.row}: {first.problem}"
            if invalid_count > 1:
                message += f" ({invalid_count} of {self.total_count} records are invalid)"
            raise InputError(message)
        if self.total_count and not self.parsed_count:
            raise InputError(
                f"{self.source_name}: read {format_count(self.total_count, 'record')} as "
                f"{self.format_name}, but none has an author"
            )

    def log_summary(self) -> None:
        """Log the format, counts and populated fields, and a warning if there are problems."""
        if self.record_count and not self.paper_count:
            counts = f"{_format_grouped_count(self.record_count, 'byline')}, one per row"
        else:
            papers = _format_grouped_count(self.record_count, "paper")
            counts = f"{papers}, {_format_grouped_count(self.byline_count, 'byline')}"
        fields = ["name"]
        fields += [name for name in _PAPER_FIELDS + _BYLINE_FIELDS if name in self.populated_fields]
        log.info(
            "%s: %s; %s; fields: %s.", self.source_name, self.format_name, counts, ", ".join(fields)
        )
        if self.problems:
            log.warning("%s", self._format_warning())

    def _format_warning(self) -> str:
        """Return the number of invalid records, and one problem for each of the first few."""
        # Later items overwrite earlier ones, so each row keeps the problem that sorts first.
        problems_by_row = {problem.row: problem for problem in sorted(self.problems, reverse=True)}
        invalid_records = _format_grouped_count(len(problems_by_row), "invalid record")
        left_out_count = sum(problem.left_out for problem in problems_by_row.values())
        lines = [f"{self.source_name}: {invalid_records}, of which {left_out_count:,} left out."]
        for row in sorted(problems_by_row)[:MAX_LOGGED_PROBLEMS]:
            lines.append(f"  {self.unit} {row}: {problems_by_row[row].problem}")
        if len(problems_by_row) > MAX_LOGGED_PROBLEMS:
            lines.append("  --problems FILE lists them all.")
        return "\n".join(lines)


def _find_populated_fields(items: Sequence[object], field_names: Iterable[str]) -> set[str]:
    """Return the `field_names` whose attribute is non-empty in at least one of `items`."""
    return {name for name in field_names if any(map(attrgetter(name), items))}


def _format_grouped_count(count: int, noun: str) -> str:
    """Return `1 paper` or `1,234 papers`: like `format_count`, with thousands separators."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


@contextmanager
def collect_read_reports(path: PathLike | None) -> Iterator[list[ReadReport]]:
    """Yield a list to append reports to, and write their problems to `path` as CSV on exit.

    The file is written even if the block raises. If `path` is None, nothing is written.
    """
    reports: list[ReadReport] = []
    try:
        yield reports
    finally:
        if path:
            problems = (problem for report in reports for problem in sorted(report.problems))
            write_atomically(Path(path), to_csv(PROBLEM_COLUMNS, problems))


def append_problems(path: PathLike | None, rows: Iterable[Sequence[object]]) -> None:
    """Append `rows` to the problems file that `collect_read_reports` wrote, if `path` is set."""
    if path:
        with Path(path).open("a", encoding="utf-8", newline="") as file:
            _header, _, csv_rows = to_csv(PROBLEM_COLUMNS, rows).partition("\n")
            file.write(csv_rows)
