"""Reading a table from a file that is either a workbook or delimited text."""

from kbfeedback.readers.containers.delimited_text import read_delimited_table
from kbfeedback.readers.containers.files import InputFile
from kbfeedback.readers.containers.raw_tables import (
    HeaderScorer,
    RawTable,
    RowCells,
    is_comment_row,
)
from kbfeedback.readers.containers.workbooks import is_workbook, read_workbook_table

_NON_COMMENT_WEIGHT = 1 << 20
"""Larger than any header score, so that every other candidate outranks a comment row."""


def read_raw_table(
    file: InputFile, score_header: HeaderScorer, *, skip_comments: bool = False
) -> RawTable | None:
    """Return the table in `file`, or None if `score_header` rejects every row.

    With `skip_comments`, skip the rows that start with `#`. Such a row is the header only if no
    other row can be.
    """

    def score_comments_lower(cells: RowCells) -> int:
        weight = 1 if is_comment_row(cells) else _NON_COMMENT_WEIGHT
        return weight * score_header(cells)

    scorer = score_comments_lower if skip_comments else score_header
    read_table = read_workbook_table if is_workbook(file) else read_delimited_table
    return read_table(file, scorer, skip_comments=skip_comments)
