"""Strict table reading, for the inputs in which any invalid row is an error."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

lazy import pandas as pd

from kbfeedback.errors import InputError
from kbfeedback.readers.columns import DEFAULT_COLUMN_MATCHER, ColumnMatcher
from kbfeedback.readers.containers.data_frames import convert_frame_to_raw_table
from kbfeedback.readers.containers.files import InputFile
from kbfeedback.readers.containers.json_lines import is_json, iter_json_objects
from kbfeedback.readers.containers.raw_tables import RowCells
from kbfeedback.readers.containers.table_files import read_raw_table

type Source = str | os.PathLike[str] | pd.DataFrame | Sequence[Mapping[str, Any]]

LocatedRow = tuple[str, dict[str, Any]]
"""A row's location (`papers.csv, row 7`), and its cells by column name."""


def to_dict_list(source: Any) -> list[Mapping[str, Any]] | None:
    """Return an iterable of mappings as a list, or None for a data frame; otherwise raise."""
    if hasattr(source, "itertuples"):  # avoids importing pandas
        return None
    if isinstance(source, Mapping | bytes) or not hasattr(source, "__iter__"):
        raise InputError(
            f"expected a path, a data frame or a list of dicts, not {type(source).__name__}"
        )
    items = list(source)
    for number, item in enumerate(items, 1):
        if not isinstance(item, Mapping):
            raise InputError(
                f"item {number}: expected a dict such as {{'name': 'Ada Crisk'}}, not {item!r:.60}"
            )
    return items


def iter_table_rows(
    source: Source,
    key_columns: Sequence[str],
    column_matcher: ColumnMatcher = DEFAULT_COLUMN_MATCHER,
    *,
    skip_comments: bool = False,
) -> Iterator[LocatedRow]:
    """Yield each non-blank row of `source`, and raise `InputError` on the first invalid one.

    A table's header must have at least one of `key_columns`. Columns that `column_matcher` does not
    recognise are dropped. With `skip_comments`, skip the rows of a table file that start with `#`.
    """

    def score_header(cells: RowCells) -> int:
        columns = {column for cell in cells for column in column_matcher.match_heading(cell)}
        return 0 if columns.isdisjoint(key_columns) else len(columns)

    if isinstance(source, str | os.PathLike):
        source_name = os.fspath(source)
        file = InputFile(Path(source))
        if is_json(file):
            for location, json_object in iter_json_objects(file):
                yield _map_to_located_row(location, json_object, column_matcher)
            return
        table = read_raw_table(file, score_header, skip_comments=skip_comments)
    elif (items := to_dict_list(source)) is not None:
        for number, item in enumerate(items, 1):
            yield _map_to_located_row(f"item {number}", item, column_matcher)
        return
    else:
        source_name = "the frame"
        table = convert_frame_to_raw_table(source, score_header)  # type: ignore[arg-type]
    if not table:
        raise InputError(f"{source_name}: found no header row with a column {key_columns[0]!r}")
    with prefix_input_errors(source_name):
        column_indices = column_matcher.find_column_indices(table.header).items()
    for row_number, row in table.rows:
        location = f"{source_name}, row {row_number}"
        if isinstance(row, InputError):
            raise InputError(f"{location}: {row}")
        yield location, {column: row[index] for column, index in column_indices}


def _map_to_located_row(
    location: str, item: Mapping[str, Any], column_matcher: ColumnMatcher
) -> LocatedRow:
    """Return `location`, and the values of `item` keyed by column name."""
    with prefix_input_errors(location):
        return location, column_matcher.map_to_columns(item)


@contextmanager
def prefix_input_errors(location: str) -> Iterator[None]:
    """Prefix the message of any `InputError` raised in the block with `location`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{location}: {error}") from None
