"""The input records: mentions with their context, and the pages of known entities."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from kbfeedback.errors import InputError
from kbfeedback.readers import cells
from kbfeedback.readers.containers.files import read_text
from kbfeedback.readers.papers import MAX_NAME_LENGTH
from kbfeedback.readers.tables import Source, iter_table_rows

EXAMPLE_DIRECTORY = Path(__file__).with_name("example")

_BLANK_FILE_BYTE_LIMIT = 1000
"""Only a smaller file is read in full to check whether it is blank."""


class LinkingRecord(NamedTuple):
    """A mention or a page."""

    id: str
    name: str
    context: str = ""
    aliases: tuple[str, ...] = ()
    mentions: tuple[str, ...] = ()
    """The other names in the same document."""
    document: str = ""
    true_entity_id: str = ""
    """The ground truth, from the input column `entity`. Only experiments read it."""


def encode_record(record: LinkingRecord) -> dict[str, Any]:
    """Return the JSON object that `read_linking_records` parses as `record`."""
    return {
        "id": record.id,
        "name": record.name,
        "context": record.context,
        "aliases": record.aliases,
        "mentions": record.mentions,
        "document": record.document,
        "entity": record.true_entity_id,
    }


def read_linking_records(source: Source | None) -> list[LinkingRecord]:
    """Return the mentions or pages in `source`, or an empty list for None or a blank file."""
    if source is None or (isinstance(source, str | Path) and _is_blank_file(Path(source))):
        return []
    return parse_linking_records(iter_table_rows(source, ["name"]))


def _is_blank_file(path: Path) -> bool:
    return path.stat().st_size < _BLANK_FILE_BYTE_LIMIT and not read_text(path).strip()


def parse_linking_records(rows: Iterable[tuple[str, Mapping[str, Any]]]) -> list[LinkingRecord]:
    """Parse `rows`, which are (location, row) pairs, and drop exact duplicates.

    Raise InputError, prefixed with the location, for an invalid record or a reused id.
    """
    records_by_id: dict[str, LinkingRecord] = {}
    for location, row in rows:
        try:
            record = _parse_record(row)
        except InputError as error:
            raise InputError(f"{location}: {error}") from None
        if records_by_id.setdefault(record.id, record) != record:
            raise InputError(f"{location}: the id {record.id!r} is already used by another record")
    return list(records_by_id.values())


def _parse_record(row: Mapping[str, Any]) -> LinkingRecord:
    record = LinkingRecord(
        id=cells.parse_text(row.get("id")),
        name=cells.parse_text(row.get("name")),
        context=cells.parse_text(row.get("context")),
        document=cells.parse_text(row.get("document")),
        true_entity_id=cells.parse_text(row.get("entity")),
        aliases=_parse_name_list(row.get("aliases")),
        mentions=_parse_name_list(row.get("mentions")),
    )
    if not record.id:
        raise InputError("the id is missing")
    if not record.name:
        raise InputError("the name is missing")
    if len(record.name) > MAX_NAME_LENGTH:
        raise InputError(
            f"the name has {len(record.name)} characters; the maximum is {MAX_NAME_LENGTH}"
        )
    return record


def _parse_name_list(value: Any) -> tuple[str, ...]:
    """Return the non-empty names in `value`, a list or a semicolon-separated string."""
    names = value if isinstance(value, list | tuple) else cells.parse_text(value).split(";")
    return tuple(filter(None, map(cells.parse_text, names)))
