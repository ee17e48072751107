"""The supported formats, and detection of a source's format from its content."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from kbfeedback.errors import InputError
from kbfeedback.readers.columns import NAME_COLUMNS, ColumnMatcher, normalise_heading
from kbfeedback.readers.containers import xml
from kbfeedback.readers.containers.data_frames import convert_frame_to_raw_table
from kbfeedback.readers.containers.files import InputFile
from kbfeedback.readers.containers.format_types import (
    RawRecord,
    RecordFields,
    TableDialect,
    TextFormat,
)
from kbfeedback.readers.containers.json_lines import is_json, iter_json_objects_or_errors
from kbfeedback.readers.containers.raw_tables import RawTable, RowCells
from kbfeedback.readers.containers.table_files import read_raw_table
from kbfeedback.readers.containers.workbooks import is_workbook
from kbfeedback.readers.formats import (
    acl,
    bibtex,
    csl,
    dblp,
    embase,
    openalex,
    pubmed,
    ris,
    scopus,
    small_tables,
    wos,
)
from kbfeedback.readers.tables import Source, prefix_input_errors, to_dict_list

NATIVE_DIALECT = TableDialect(name="", heading_signatures=("",))
"""The package's own columns. Its empty signature matches every table, so it is tried last."""
TABLE_DIALECTS = (
    scopus.TABLE_DIALECT,
    wos.TABLE_DIALECT,
    openalex.TABLE_DIALECT,
    embase.TABLE_DIALECT,
    *small_tables.TABLE_DIALECTS,
    NATIVE_DIALECT,
)
JSON_OBJECT_FORMATS = (openalex.WORKS_FORMAT, csl.CROSSREF_FORMAT, csl.CSL_FORMAT)
TEXT_FORMATS = (
    ris.RIS_FORMAT,
    pubmed.MEDLINE_FORMAT,
    wos.PLAIN_TEXT_FORMAT,
    embase.FIELD_PER_ROW_FORMAT,
    bibtex.BIBTEX_FORMAT,
)
XML_FORMATS = (pubmed.XML_FORMAT, dblp.XML_FORMAT, acl.XML_FORMAT)

_ENVELOPE_KEYS = ("message", "results", "items", "data", "papers", "works")
"""The keys under which API responses nest their records."""
_UNSUPPORTED_MAGIC_NUMBERS = (b"%PDF", b"PAR1", b"SQLite format")
_MAX_HEADING_LENGTH = 99
_INVERTED_AUTHOR_LIST = re.compile(r"[^,;]+,[^,;]+;")
_NAME_FORMAT_SAMPLE_SIZE = 1000
"""The number of leading records that are searched for `_INVERTED_AUTHOR_LIST`."""
_COLUMN_MATCHERS_BY_DIALECT = {
    dialect.name: ColumnMatcher(dialect.heading_aliases) for dialect in TABLE_DIALECTS
}

RecordConverter = Callable[[Any], RecordFields]
_UnconvertedRecord = tuple[int, RecordConverter, Any]
"""A record's number, its converter, and the converter's argument or an `InputError`."""


class DetectedFormat(NamedTuple):
    """The format of one source."""

    name: str
    """The name in messages, including the container: `Scopus CSV`."""
    export_name: str
    """The name stored in `Paper.format`, such as `Scopus`; empty for the native columns."""


def read_raw_records(
    source_name: str, source: Source
) -> tuple[DetectedFormat, Iterator[RawRecord]]:
    """Detect the format of `source`, and return it with an iterator over the records.

    Raise an `InputError` prefixed with `source_name` if the format is not supported.
    """
    if isinstance(source, str | os.PathLike):
        return _read_file(source_name, InputFile(Path(source)))
    items = to_dict_list(source)
    if items is not None:
        return _read_objects("dicts", "item", enumerate(items, 1))
    table = convert_frame_to_raw_table(source, _count_recognised_columns)  # type: ignore[arg-type]
    return _read_table(source_name, table)


def _read_file(source_name: str, file: InputFile) -> tuple[DetectedFormat, Iterator[RawRecord]]:
    """Return the format and records of `file`, reading it as a table if nothing else matches."""
    if not is_workbook(file):
        if re.match(r"<[?!a-zA-Z]", file.text_prefix):
            format_name, records = xml.read_xml_records(file, XML_FORMATS)
            return DetectedFormat(format_name, format_name), records
        if file.first_block.startswith(_UNSUPPORTED_MAGIC_NUMBERS):
            raise _make_unknown_format_error(source_name, "it is a PDF, Parquet or SQLite file")
        if is_json(file):
            return _read_objects("JSON", "line", iter_json_objects_or_errors(file))
        if not file.first_text_chunk.strip():
            raise InputError(f"{source_name}: the file is empty")
        if text_format := _detect_text_format(file.text_prefix):
            detected_format = DetectedFormat(text_format.name, text_format.name)
            return detected_format, text_format.iter_raw_records(file)
    return _read_table(source_name, read_raw_table(file, _count_recognised_columns))


def _read_table(
    source_name: str, table: RawTable | None
) -> tuple[DetectedFormat, Iterator[RawRecord]]:
    """Return the format and records of `table`, or raise if it is None for lack of a header."""
    if table is None:
        reason = "found no header row with a column 'name' or 'authors'"
        raise _make_unknown_format_error(source_name, reason)
    with prefix_input_errors(source_name):
        dialect, map_row = _build_row_mapper(tuple(table.header))

    def map_row_or_error(row: RowCells | InputError) -> RecordFields | InputError:
        if isinstance(row, InputError):
            return row
        # Exports may end with a remark, which is a single cell padded with None.
        if dialect.name and len(row) > 2 and all(cell is None for cell in row[1:]):
            return InputError("the row has only one cell")
        return map_row(row)

    records = (
        (row_number, dialect.convert_record, map_row_or_error(row))
        for row_number, row in table.rows
    )
    format_name = f"{dialect.name} {table.container_name}".strip()
    return DetectedFormat(format_name, dialect.name), _create_raw_records("row", records)


def _make_unknown_format_error(source_name: str, reason: str) -> InputError:
    return InputError(f"{source_name}: unknown format: {reason}; docs/formats.md lists the formats")


def _detect_text_format(text_prefix: str) -> TextFormat | None:
    """Return the format whose first record starts earliest in `text_prefix`.

    Return None if no format matches, or if a table's header precedes that record.
    """
    matches = []
    for format_index, text_format in enumerate(TEXT_FORMATS):
        if match := re.search(text_format.start_pattern, text_prefix, re.M):
            matches.append((match.start(), format_index))
    if not matches:
        return None
    offset, format_index = min(matches)
    for line in text_prefix[:offset].splitlines():
        if _count_recognised_columns(re.split(r"[,;\t|]", line)) > 1:
            return None
    return TEXT_FORMATS[format_index]


def _detect_dialect(header: Iterable[object]) -> TableDialect:
    """Return the first of `TABLE_DIALECTS` with a signature that `header` contains."""
    headings = {normalise_heading(str(cell)) for cell in header}
    return next(
        dialect
        for dialect in TABLE_DIALECTS
        if any(headings >= set(signature.split()) for signature in dialect.heading_signatures)
    )


def _count_recognised_columns(cells: RowCells) -> int:
    """Return the number of columns recognised in `cells`, or 0 if none is in `NAME_COLUMNS`."""
    headings = [
        cell for cell in cells if isinstance(cell, str) and len(cell) <= _MAX_HEADING_LENGTH
    ]
    column_matcher = _COLUMN_MATCHERS_BY_DIALECT[_detect_dialect(headings).name]
    columns = {column for heading in headings for column in column_matcher.match_heading(heading)}
    return 0 if columns.isdisjoint(NAME_COLUMNS) else len(columns)


@lru_cache(maxsize=1 << 10)
def _build_row_mapper(
    header: tuple[object, ...],
) -> tuple[TableDialect, Callable[[RowCells], RecordFields]]:
    """Return the dialect of `header`, and a function that keys a row's cells by column name."""
    dialect = _detect_dialect(header)
    column_matcher = _COLUMN_MATCHERS_BY_DIALECT[dialect.name]
    separator = dialect.duplicate_column_separator
    if not separator:
        column_indices = column_matcher.find_column_indices(header).items()
        return dialect, lambda row: {column: row[index] for column, index in column_indices}

    headings = [normalise_heading(str(cell)) for cell in header]
    distinct_headings = list(dict.fromkeys(headings))
    headings_by_column = {
        column: distinct_headings[index]
        for column, index in column_matcher.find_column_indices(distinct_headings).items()
    }

    def join_duplicate_columns(row: RowCells) -> RecordFields:
        values_by_heading: dict[str, list[str]] = {}
        for heading, cell in zip(headings, row, strict=False):
            if cell:
                values_by_heading.setdefault(heading, []).append(str(cell))
        return {
            column: separator.join(values_by_heading.get(heading, ()))
            for column, heading in headings_by_column.items()
        }

    return dialect, join_duplicate_columns


def _read_objects(
    container_name: str, unit: str, values: Iterable[tuple[int, Mapping[str, Any] | InputError]]
) -> tuple[DetectedFormat, Iterator[RawRecord]]:
    """Return the format and records of the JSON objects or dicts in `values`, numbered in `unit`.

    The format of each object is detected separately, and the first one names the source's format.
    """
    remaining_values = iter(values)
    leading_values = list(islice(remaining_values, 2))
    if len(leading_values) == 1:
        # The source may be a single API response, whose records would all have the same number.
        _, only_value = leading_values[0]
        items = _unwrap_records(only_value)
        if len(items) > 1:
            leading_values = list(enumerate(items, 1))
            unit = "item"
    detections = (
        (number, *_detect_object_format(item))
        for number, value in chain(leading_values, remaining_values)
        for item in _unwrap_records(value)
    )
    first_detection = list(islice(detections, 1))
    export_name = ""
    if first_detection:
        _, export_name, _, _ = first_detection[0]
    records = (
        (number, convert_record, item)
        for number, _, convert_record, item in chain(first_detection, detections)
    )
    format_name = export_name
    if "JSON" not in export_name:  # `CSL-JSON` already names its container
        format_name = f"{export_name} {container_name}".strip()
    return DetectedFormat(format_name, export_name), _create_raw_records(unit, records)


def _is_mapping(value: Any) -> bool:
    # The exact type test is faster than the abstract base class, and is the usual case.
    return type(value) is dict or isinstance(value, Mapping)


def _unwrap_records(value: Any) -> list[Any]:
    """Return the records nested in the API response `value`, or `[value]` if it is not one."""
    if _is_mapping(value) and "title" not in value:
        for key in _ENVELOPE_KEYS:
            content = value.get(key)
            if isinstance(content, Mapping | list) and not _count_recognised_columns(list(value)):
                return _unwrap_records(content) if isinstance(content, Mapping) else content
    return [value]


def _detect_object_format(item: Any) -> tuple[str, RecordConverter, Any]:
    """Return the export name of `item`, its converter, and the converter's argument.

    An object in none of `JSON_OBJECT_FORMATS` is read as a table row with its keys as the header.
    For an invalid `item`, the argument is an `InputError`.
    """
    if isinstance(item, InputError):
        return "", dict, item
    if not _is_mapping(item):
        return "", dict, InputError("not an object")
    for export_name, is_match, convert_record in JSON_OBJECT_FORMATS:
        if is_match(item):
            return export_name, partial(_convert_untrusted_object, convert_record), item
    try:
        dialect, map_row = _build_row_mapper(tuple(item))
    except InputError as error:
        return "", dict, error
    return dialect.name, dialect.convert_record, map_row(list(item.values()))


def _convert_untrusted_object(
    convert_record: RecordConverter, item: Mapping[str, Any]
) -> RecordFields:
    """Return `convert_record(item)`, raising `InputError` if `item` violates the format's schema."""
    try:
        return convert_record(item)
    except (AttributeError, LookupError, TypeError) as error:
        raise InputError(f"a value has the wrong type for this format ({error})") from None


def _create_raw_records(unit: str, records: Iterator[_UnconvertedRecord]) -> Iterator[RawRecord]:
    """Return `records` as `RawRecord`s whose field `inverted` gives the source's name format.

    `inverted` is true if any of the leading records lists its authors as `Family, Given; ...`.
    """
    sample = list(islice(records, _NAME_FORMAT_SAMPLE_SIZE))
    inverted = any(_has_inverted_author_list(row) for _, _, row in sample)

    def parse_fields(convert_record: RecordConverter, row: Any) -> RecordFields:
        if isinstance(row, InputError):
            raise row
        return {"inverted": inverted} | convert_record(row)

    return (
        RawRecord(number, unit, partial(parse_fields, convert_record, row))
        for number, convert_record, row in chain(sample, records)
    )


def _has_inverted_author_list(row: Any) -> bool:
    """Return whether an author column of `row` starts with `Family, Given;`."""
    if not isinstance(row, Mapping):
        return False
    cells = map(row.get, ("authors", "author", "coauthors"))
    return any(isinstance(cell, str) and _INVERTED_AUTHOR_LIST.match(cell) for cell in cells)
