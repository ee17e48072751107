"""JSON Lines files and single JSON documents."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from kbfeedback.errors import InputError
from kbfeedback.readers.containers.files import InputFile, iter_lines

JsonObject = dict[str, Any]

_JSON_FILE_NAME = re.compile(r"\.(?:jsonl?|ndjson)(?:\.(?:gz|xz|bz2|zst))?$", re.I)
_SURROGATE_OR_NUL_ESCAPE = re.compile(r"\\u(?:[dD][89a-fA-F]|0000)")


def is_json(file: InputFile) -> bool:
    """Return whether `file` has a JSON extension, or starts with an object or an array of them."""
    if _JSON_FILE_NAME.search(file.path.name):
        return True
    return bool(re.match(r'(?:\[\s*)?\{\s*"', file.text_prefix))


def iter_json_objects_or_errors(file: InputFile) -> Iterator[tuple[int, JsonObject | InputError]]:
    """Yield `(line number, object)` for each line of `file`, with an error for an invalid line.

    If `file` is a single document, number the items of its top-level array from 1 instead.
    """
    chunks: Iterable[str] = file.iter_text_chunks()
    if _may_be_single_document(file):
        text = file.read_text()
        document = _parse_json_or_error(text)
        if not isinstance(document, InputError):
            items = document if isinstance(document, list) else [document]
            yield from enumerate(map(_get_object_or_error, items), 1)
            return
        has_single_line_object = re.search(r"^\{.*\}\s*$", text, re.M)
        if not has_single_line_object:
            yield 1, document
            return
        chunks = [text]  # JSON Lines with an invalid first line
    for line_number, line in enumerate(iter_lines(chunks), 1):
        if not line.isspace():
            yield line_number, _get_object_or_error(_parse_json_or_error(line))


def _may_be_single_document(file: InputFile) -> bool:
    """Return whether the first non-blank line opens an array or does not close an object."""
    match = re.search(r"\S[^\r\n]*", file.first_text_chunk)
    if not match:
        return False
    first_line = match[0]
    return first_line.startswith("[") or not first_line.rstrip().endswith("}")


def _parse_json_or_error(text: str) -> Any:
    """Return the value of `text`, or an `InputError` for bad syntax, NUL or a lone surrogate."""
    try:
        value = json.loads(text)
        if "\\u" in text and _SURROGATE_OR_NUL_ESCAPE.search(text):
            # `encode` raises a `ValueError` for a lone surrogate.
            serialised = json.dumps(value, ensure_ascii=False).encode().decode()
            if "\\u0000" in serialised:
                raise ValueError("it contains a NUL character")
    except (ValueError, RecursionError) as error:
        return InputError(f"not valid JSON ({error})")
    return value


def _get_object_or_error(value: Any) -> JsonObject | InputError:
    """Return `value` if it is an object or already an error, and otherwise a new error."""
    return value if isinstance(value, (dict, InputError)) else InputError("expected a JSON object")


def iter_json_objects(file: InputFile) -> Iterator[tuple[str, JsonObject]]:
    """Yield `(location, object)` for each object of `file`; raise on the first invalid line."""
    for line_number, value in iter_json_objects_or_errors(file):
        location = f"{file.path}, line {line_number}"
        if isinstance(value, InputError):
            raise InputError(f"{location}: {value}")
        yield location, value
