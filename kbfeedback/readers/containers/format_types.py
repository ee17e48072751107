"""The types that describe a format to the registry, one for each kind of container."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from kbfeedback.readers.containers.files import InputFile

RecordFields = dict[str, Any]
"""One record keyed by native column names, as `papers.parse_paper` takes it."""


class RawRecord(NamedTuple):
    """A record that has been located in its source but not yet parsed."""

    number: int
    unit: str
    """What `number` counts: `row`, `line`, `record` or `item`."""
    parse_fields: Callable[[], RecordFields]
    """Parses the record. An `InputError` from it invalidates only this record."""


class TableDialect(NamedTuple):
    """One database's table layout. Headings are given as `columns.normalise_heading` returns them."""

    name: str
    heading_signatures: tuple[str, ...]
    """Space-separated sets of headings. A table matches if it has every heading of any one set."""
    heading_aliases: Mapping[str, str] = {}
    """Space-separated headings for each native or dialect-specific column, tried before defaults."""
    convert_record: Callable[[RecordFields], RecordFields] = dict
    """Converts a row keyed by those columns to native columns."""
    duplicate_column_separator: str = ""
    """If set, a heading may repeat, and its cells are joined with this separator."""


class JsonObjectFormat(NamedTuple):
    """A JSON schema for one paper, recognised object by object."""

    name: str
    is_match: Callable[[Mapping[str, Any]], bool]
    convert_record: Callable[[Mapping[str, Any]], RecordFields]


class TextFormat(NamedTuple):
    """A text format with its own parser, such as RIS or BibTeX."""

    name: str
    start_pattern: str
    """A multiline regular expression that matches a record's start in `InputFile.text_prefix`."""
    iter_raw_records: Callable[[InputFile], Iterator[RawRecord]]


class XmlFormat(NamedTuple):
    """An XML schema, recognised by the tag of its root element."""

    name: str
    root_tags: tuple[str, ...]
    record_tags: tuple[str, ...]
    """The tags of the elements that each describe one paper."""
    convert_record: Callable[[Any, list[Any]], RecordFields]
    """Takes a record element and its ancestors, root first."""
