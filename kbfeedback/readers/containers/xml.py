"""Streaming XML parser that yields one record at a time and never fetches a DTD or entity."""

import html.entities
from collections.abc import Iterator, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any
from xml.etree import ElementTree

from kbfeedback.errors import InputError
from kbfeedback.readers.containers.files import InputFile
from kbfeedback.readers.containers.format_types import RawRecord, XmlFormat

Element = ElementTree.Element

_ENTITY_DECLARATION = "<!ENTITY"
_PARSER_CHUNK_BYTES = 1 << 16


def find_text(element: Element | None, path: str = ".") -> str:
    """Return the text of the first match of `path`, including text inside markup such as `<i>`.

    Return the empty string if `element` is None or nothing matches.
    """
    match = None if element is None else element.find(path)
    return "" if match is None else "".join(match.itertext())


def find_all_texts(element: Element, path: str) -> list[str]:
    """Return the text of each match of `path`, as `find_text` does for the first."""
    return list(map(find_text, element.findall(path)))


def read_xml_records(
    file: InputFile, formats: Sequence[XmlFormat]
) -> tuple[str, Iterator[RawRecord]]:
    """Select one of `formats` by the root tag of `file`, and return its name and the records."""
    events = _iter_parse_events(file)
    _, root = next(events)
    for xml_format in formats:
        if root.tag in xml_format.root_tags:
            return xml_format.name, _iter_raw_records(xml_format, root, events)
    format_names = ", ".join(xml_format.name for xml_format in formats)
    raise InputError(
        f"{file.path}: unknown format: XML with root element <{root.tag:.60}>; "
        f"supported: {format_names}"
    )


def _iter_parser_chunks(file: InputFile) -> Iterator[bytes]:
    """Yield the bytes of `file` without leading whitespace; raise on an entity declaration."""
    previous_tail = b""  # a declaration may span two blocks
    for block in file.iter_blocks():
        if (
            _ENTITY_DECLARATION.encode() in previous_tail + block
            or _ENTITY_DECLARATION in file.text_prefix  # also covers UTF-16
        ):
            raise InputError(f"{file.path}: XML that declares its own entities is not supported")
        is_first_block = not previous_tail
        previous_tail = block[-len(_ENTITY_DECLARATION) :]
        if is_first_block:
            block = block.lstrip()
        for offset in range(0, len(block), _PARSER_CHUNK_BYTES):
            yield block[offset : offset + _PARSER_CHUNK_BYTES]


def _iter_parse_events(file: InputFile) -> Iterator[tuple[str, Any]]:
    """Yield `("start", element)` and `("end", element)` for each element of `file`."""
    parser = ElementTree.XMLParser()
    parser.entity.update(html.entities.entitydefs)  # the entities that DBLP's DTD declares
    chunks = _iter_parser_chunks(file)
    stream = SimpleNamespace(read=lambda _size: next(chunks, b""))
    try:
        yield from ElementTree.iterparse(stream, ("start", "end"), parser)
    except InputError:  # a subclass of `ValueError`
        raise
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"{file.path}: not well-formed XML ({error})") from None


def _iter_raw_records(
    xml_format: XmlFormat, root: Element, events: Iterator[tuple[str, Any]]
) -> Iterator[RawRecord]:
    """Yield each outermost record element. It is cleared when the iterator advances."""
    record_tags = xml_format.record_tags
    ancestors = [root]
    record_number = 0
    for event, element in events:
        if event == "start":
            ancestors.append(element)
            continue
        ancestors.pop()
        if element.tag not in record_tags:
            continue
        if any(ancestor.tag in record_tags for ancestor in ancestors):
            continue
        record_number += 1
        parse_fields = partial(xml_format.convert_record, element, list(ancestors))
        yield RawRecord(record_number, "record", parse_fields)
        element.clear()
