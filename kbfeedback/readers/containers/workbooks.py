"""XLSX, XLS and ODS workbooks as raw tables."""

import io
import zipfile
from pathlib import Path

lazy from python_calamine import CalamineError, CalamineWorkbook

from kbfeedback.errors import InputError
from kbfeedback.readers.containers.files import MAX_IN_MEMORY_BYTES, InputFile
from kbfeedback.readers.containers.raw_tables import (
    HeaderScorer,
    RawTable,
    build_raw_table,
    find_header,
)

_ZIP_MAGIC = b"PK\x03\x04"  # XLSX and ODS
_OLE_MAGIC = b"\xd0\xcf\x11\xe0"  # XLS


def is_workbook(file: InputFile) -> bool:
    """Return whether `file` has a workbook's magic number or the extension `.xlsx`."""
    has_magic_number = file.first_block.startswith((_ZIP_MAGIC, _OLE_MAGIC))
    return has_magic_number or file.path.suffix.lower() == ".xlsx"


def read_workbook_table(
    file: InputFile, score_header: HeaderScorer, *, skip_comments: bool
) -> RawTable | None:
    """Return the table on the only sheet that has a header, or None if no sheet has one.

    Raise `InputError` if several sheets have a header.
    """
    content = io.BytesIO(file.read_bytes())
    tables_by_sheet = {}
    try:
        _check_decompressed_size(file.path, content)
        content.seek(0)
        workbook = CalamineWorkbook.from_filelike(content)
        for sheet_name in workbook.sheet_names:
            sheet = workbook.get_sheet_by_name(sheet_name, load_merged_cells=False)
            rows = sheet.to_python(skip_empty_area=False)
            header = find_header(rows, score_header)
            if header.score:
                tables_by_sheet[sheet_name] = build_raw_table(
                    "workbook", rows, header.row_index, skip_comments=skip_comments
                )
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{file.path}: not a readable XLSX, XLS or ODS workbook ({error}); "
            "if it is a zip archive, extract it"
        ) from None
    if len(tables_by_sheet) > 1:
        sheet_names = ", ".join(tables_by_sheet)
        raise InputError(f"{file.path}: several sheets contain a table ({sheet_names}); keep one")
    return next(iter(tables_by_sheet.values()), None)


def _check_decompressed_size(path: Path, content: io.BytesIO) -> None:
    """Raise `InputError` if `content` is a zip archive of more than `MAX_IN_MEMORY_BYTES`."""
    if not zipfile.is_zipfile(content):
        return
    members = zipfile.ZipFile(content).infolist()
    if sum(member.file_size for member in members) > MAX_IN_MEMORY_BYTES:
        raise InputError(
            f"{path}: decompresses to more than {MAX_IN_MEMORY_BYTES >> 30} GB; split the file"
        )
