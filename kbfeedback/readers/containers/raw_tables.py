"""`RawTable`, and the header search and row validation that all table containers share."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from kbfeedback.errors import InputError
from kbfeedback.text.plurals import format_count

MAX_CELL_LENGTH = 1 << 20
"""The limit on the characters in one cell of delimited text."""
MAX_HEADER_SEARCH_ROWS = 50
"""The header must be within this many rows, because titles and remarks may precede it."""

RowCells = Sequence[Any]
HeaderScorer = Callable[[RowCells], int]
"""Returns the number of recognised columns in a row that could be the header, and otherwise 0."""

_COMMENT_START = re.compile(r"\s*#(?!N/A$|[A-Z/0]+[!?]$)")


class RawTable(NamedTuple):
    """A table whose headings have not yet been mapped to columns."""

    container_name: str
    """The container's name in messages, such as `CSV` or `workbook`."""
    header: RowCells
    rows: Iterator[tuple[int, RowCells | InputError]]
    """The number (from 1) of each non-blank row, with its cells or its parse error."""


class HeaderMatch(NamedTuple):
    """The best candidate for a table's header."""

    score: int
    """The result of the `HeaderScorer`; 0 if no row could be the header."""
    row_index: int


def find_header(rows: Iterable[RowCells | InputError], score_header: HeaderScorer) -> HeaderMatch:
    """Return the first highest-scoring row among the first `MAX_HEADER_SEARCH_ROWS` of `rows`."""
    scores = [
        0 if isinstance(row, InputError) else score_header(row)
        for row in islice(rows, MAX_HEADER_SEARCH_ROWS)
    ]
    if not scores:
        return HeaderMatch(score=0, row_index=0)
    best_score = max(scores)
    return HeaderMatch(best_score, scores.index(best_score))


def is_comment_row(cells: RowCells) -> bool:
    """Return whether the first cell starts with `#` and is not an error value such as `#N/A`."""
    return bool(cells and isinstance(cells[0], str) and _COMMENT_START.match(cells[0]))


def has_content(cells: RowCells) -> bool:
    """Return whether any of `cells` is not blank."""
    for cell in cells:  # noqa: SIM110 (runs per row, and `any` with a generator is slower)
        if cell is not None and str(cell).strip():
            return True
    return False


def build_raw_table(
    container_name: str,
    rows: Iterable[RowCells | InputError],
    header_index: int,
    *,
    skip_comments: bool,
) -> RawTable:
    """Return the table whose header is at `header_index` in `rows`.

    Blank rows are dropped and short rows are padded with None. A row with content beyond the last
    heading becomes an `InputError`.
    """
    numbered_rows = islice(enumerate(rows, 1), header_index, None)
    _, header = next(numbered_rows)
    assert not isinstance(header, InputError)
    column_count = len(header)

    def iter_data_rows() -> Iterator[tuple[int, RowCells | InputError]]:
        for row_number, row in numbered_rows:
            if isinstance(row, InputError):
                yield row_number, row
            elif skip_comments and is_comment_row(row):
                continue
            elif len(row) > column_count and has_content(row[column_count:]):
                message = (
                    f"{format_count(len(row), 'cell')}, but the header has {column_count}; "
                    "put quotes around a value that contains the separator"
                )
                yield row_number, InputError(message)
            elif has_content(row) and row != header:  # concatenated files repeat their header
                if len(row) < column_count:
                    row = [*row, *[None] * (column_count - len(row))]
                yield row_number, row

    return RawTable(container_name, header, iter_data_rows())
