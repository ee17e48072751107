"""CSV and tab-separated text as raw tables, with separator detection and error recovery."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from kbfeedback.errors import InputError
from kbfeedback.readers.containers import raw_tables
from kbfeedback.readers.containers.files import InputFile, iter_lines
from kbfeedback.readers.containers.raw_tables import (
    HeaderScorer,
    RawTable,
    build_raw_table,
    find_header,
    has_content,
)
from kbfeedback.utilities.csv_output import unescape_formula

# Tab comes first so that it wins the tie for a single-column header, where splitting at commas
# would break up `Fenwarth, DK`.
_SEPARATORS = "\t,;|"
# A tab-separated cell counts as quoted only if it also ends with a quote; otherwise quotes are
# text. It may contain tabs or line breaks, but not both, because then it would be several rows.
_TAB_SEPARATED_CELL = re.compile(
    r'(?:"((?:[^"\t]|"")*+|(?:[^"\r\n]|"")*+)"|([^\t\r\n]*))(\t|\r\n?|\n|\Z)'
)
_CELL_TOO_LONG_MESSAGE = f"a cell exceeds the limit of {raw_tables.MAX_CELL_LENGTH:,} characters"


def read_delimited_table(
    file: InputFile, score_header: HeaderScorer, *, skip_comments: bool
) -> RawTable | None:
    """Return the table in `file`, split at the separator that gives the best header.

    Return None if no separator gives a header.
    """
    sample = file.first_text_chunk[: raw_tables.MAX_CELL_LENGTH]
    headers_by_separator = {
        separator: find_header(iter_delimited_rows([sample], separator), score_header)
        for separator in _SEPARATORS
    }

    def rank_separator(separator: str) -> tuple[int, int]:
        """Rank by header score, then by width, because `#,name` also matches as one heading."""
        score, row_index = headers_by_separator[separator]
        cells = next(islice(iter_delimited_rows([sample], separator), row_index, None), None)
        return score, len(cells) if isinstance(cells, list) else 0

    separator = max(_SEPARATORS, key=rank_separator)
    header = headers_by_separator[separator]
    if not header.score:
        return None
    rows = _unescape_formulas(iter_delimited_rows(file.iter_text_chunks(), separator))
    container_name = "tab-separated" if separator == "\t" else "CSV"
    return build_raw_table(container_name, rows, header.row_index, skip_comments=skip_comments)


def _unescape_formulas(rows: Iterable[list[str] | InputError]) -> Iterator[list[str] | InputError]:
    """Yield `rows` without the leading apostrophes that CSV output puts before formula-like text."""
    for row in rows:
        # One substring test per row is faster than one call per cell.
        if isinstance(row, InputError) or "'" not in "".join(row):
            yield row
        else:
            yield list(map(unescape_formula, row))


def iter_delimited_rows(chunks: Iterable[str], separator: str) -> Iterator[list[str] | InputError]:
    """Yield the cells or the parse error of each row in `chunks`, which consist of whole lines."""
    if separator == "\t":
        return _iter_tab_separated_rows(chunks)
    return _iter_csv_rows(iter_lines(chunks), separator)


def _iter_tab_separated_rows(chunks: Iterable[str]) -> Iterator[list[str] | InputError]:
    max_cell_length = raw_tables.MAX_CELL_LENGTH
    row: list[str] = []
    buffer = ""
    for chunk in chain(chunks, [None]):  # None marks the end of the input
        if chunk is None:
            last_safe_offset = len(buffer)
        else:
            buffer += chunk
            # A quoted cell near the end of the buffer may continue in the next chunk.
            last_safe_offset = len(buffer) - 2 * max_cell_length
        for match in _TAB_SEPARATED_CELL.finditer(buffer):
            if match.start() > last_safe_offset:
                buffer = buffer[match.start() :]
                break
            quoted, unquoted, terminator = match.groups()
            row.append(unquoted if quoted is None else quoted.replace('""', '"'))
            if terminator != "\t":
                is_too_long = max(map(len, row)) > max_cell_length
                yield InputError(_CELL_TOO_LONG_MESSAGE) if is_too_long else row
                row = []


def _iter_csv_rows(lines: Iterator[str], separator: str) -> Iterator[list[str] | InputError]:
    """Yield the cells or the parse error of each CSV row in `lines`.

    A stray quote makes the parser consume the following lines too. Those are parsed again, and
    count as errors until a row is as wide as the last valid one.
    """
    csv.field_size_limit(raw_tables.MAX_CELL_LENGTH)
    current_row_lines: list[str] = []
    lines_to_retry: deque[str] = deque()

    def iter_and_record_lines() -> Iterator[str]:
        while True:
            line = lines_to_retry.popleft() if lines_to_retry else next(lines, "")
            if not line:
                return
            current_row_lines.append(line)
            yield line

    def create_reader() -> Iterator[list[str]]:
        return csv.reader(
            iter_and_record_lines(), delimiter=separator, skipinitialspace=True, strict=True
        )

    reader = create_reader()
    column_count = 0
    is_recovering = False
    while True:
        current_row_lines.clear()
        try:
            row = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            first_line, *following_lines = current_row_lines
            if len(first_line) > raw_tables.MAX_CELL_LENGTH:
                yield InputError(_CELL_TOO_LONG_MESSAGE)
            else:
                yield InputError(f"check the quotes ({error})")
            lines_to_retry.extendleft(reversed(following_lines))
            reader = create_reader()
            is_recovering = True
            continue
        if is_recovering and len(row) < column_count and has_content(row):
            yield InputError("too few cells, after a row with a stray quotation mark")
            continue
        if row:
            column_count = len(row)
            is_recovering = False
        yield row
