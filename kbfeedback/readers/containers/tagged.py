"""Records made of tagged lines, as in RIS, MEDLINE and Web of Science plain text."""

import re
from collections.abc import Callable, Iterator
from functools import partial

from kbfeedback.errors import InputError
from kbfeedback.readers.containers.files import InputFile, iter_lines
from kbfeedback.readers.containers.format_types import RawRecord, RecordFields

END_TAG = "ER"
"""The last tag of each RIS and Web of Science record."""
MEDLINE_END_TAG = "SO"
"""The last tag of each MEDLINE record of an article. Records of books lack it."""


class TaggedRecord(list[tuple[str, list[str]]]):
    """The `(tag, lines)` pairs of a record in file order, which ties MEDLINE's addresses to authors."""

    def get_values(self, *tags: str) -> list[str]:
        """Return one value for each occurrence of any of `tags`, with its lines joined."""
        return [" ".join(lines).strip() for tag, lines in self if tag in tags]

    def get_first_value(self, *tags: str) -> str:
        """Return the first non-empty value, trying `tags` in order, or the empty string."""
        return next((value for tag in tags for value in self.get_values(tag) if value), "")

    def get_lines(self, *tags: str) -> list[str]:
        """Return the non-empty lines of all occurrences of `tags`, for one-item-per-line fields."""
        return [line for tag, lines in self if tag in tags for line in lines if line]


def _is_truncated(last: TaggedRecord, previous: TaggedRecord, *, ends_in_newline: bool) -> bool:
    """Return whether `last`, the last record of a file, lacks the end tag that `previous` has."""
    if previous.get_values(END_TAG):
        return not last.get_values(END_TAG)
    if ends_in_newline or last.get_values(MEDLINE_END_TAG):
        return False
    return bool(previous.get_values(MEDLINE_END_TAG))


def _reject_truncated_record() -> RecordFields:
    raise InputError("the file ends within this record")


def iter_tagged_records(
    file: InputFile,
    *,
    tag_pattern: str,
    start_tag: str,
    convert_record: Callable[[TaggedRecord], RecordFields],
) -> Iterator[RawRecord]:
    """Yield each record of `file`, numbered by the line of its `start_tag`.

    `tag_pattern` matches the start of a tagged line and captures the tag in group 1. Any other
    line continues the preceding tag's value.
    """
    tag_regex = re.compile(tag_pattern)
    record = TaggedRecord()
    previous_record = TaggedRecord()
    start_line_number = 0  # 0 until the first `start_tag`
    ends_in_newline = True
    for line_number, line in enumerate(iter_lines(file.iter_text_chunks()), 1):
        ends_in_newline = line.endswith(("\r", "\n"))
        line = line.rstrip("\r\n")
        if match := tag_regex.match(line):
            tag = match[1]
            if tag == start_tag:
                if start_line_number:
                    previous_record = record
                    yield RawRecord(start_line_number, "line", partial(convert_record, record))
                record = TaggedRecord()
                start_line_number = line_number
            record.append((tag, [line[match.end() :].strip()]))
        elif record and line.strip():
            _, value_lines = record[-1]
            value_lines.append(line.strip())
    if _is_truncated(record, previous_record, ends_in_newline=ends_in_newline):
        yield RawRecord(start_line_number, "line", _reject_truncated_record)
    elif start_line_number:
        yield RawRecord(start_line_number, "line", partial(convert_record, record))
