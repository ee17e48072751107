"""Writing CSV in which a spreadsheet evaluates no cell as a formula."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

_FORMULA_PREFIX = re.compile(r"'*[=+\-@\t\r]")
_POSSIBLE_FORMULA = re.compile(r"""[=+\-@\t\r](?<![^,"'\n].)""")
"""Matches in CSV text wherever a cell may start with a formula character."""
_ROWS_PER_CHUNK = 1000


def to_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return `header` and `rows` as CSV text, with formulas escaped as by `iter_csv_chunks`."""
    return "".join(iter_csv_chunks(header, rows))


def iter_csv_chunks(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    """Yield CSV text for `header`, and then for each chunk of `rows`.

    A string cell that a spreadsheet would evaluate is prefixed with an apostrophe, which
    `unescape_formula` removes.
    """
    row_iterator = iter(rows)
    chunk: list[Sequence[object]] = [header]
    while chunk:
        text = _format_rows(chunk)
        if _POSSIBLE_FORMULA.search(text):  # one search per chunk is faster than one per cell
            text = _format_rows(map(_escape_formula, row) for row in chunk)
        yield text
        chunk = list(islice(row_iterator, _ROWS_PER_CHUNK))


def unescape_formula(cell: str) -> str:
    """Return `cell` without the apostrophe that `iter_csv_chunks` puts before a formula."""
    return cell[1:] if cell[:1] == "'" and _FORMULA_PREFIX.match(cell) else cell


def _escape_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA_PREFIX.match(cell) else cell


def _format_rows(rows: Iterable[Iterable[object]]) -> str:
    output = io.StringIO()
    csv.writer(output, lineterminator="\n").writerows(rows)
    return output.getvalue()
