"""Writing files atomically, and choosing an output format from a file extension."""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from kbfeedback.errors import InputError

PathLike = str | os.PathLike[str]
FileContent = str | bytes | Iterable[str]
"""Bytes, text, or an iterable of text chunks."""


class _OutputFormat(NamedTuple):
    display_name: str
    extensions: tuple[str, ...]


_OUTPUT_FORMATS = {
    "csv": _OutputFormat("CSV", (".csv",)),
    "jsonl": _OutputFormat("JSON Lines", (".jsonl", ".ndjson")),
    "json": _OutputFormat("JSON", (".json",)),
    "latex": _OutputFormat("LaTeX", (".tex", ".latex")),
    "markdown": _OutputFormat("Markdown", (".md", ".markdown")),
    "sqlite": _OutputFormat("SQLite", (".kb", ".db", ".sqlite", ".sqlite3")),
}
"""Each format that some command writes."""
_UNSUPPORTED_EXTENSIONS = frozenset(
    """.tsv .tab .psv .xlsx .xlsm .xlsb .xls .ods .fods .numbers
    .parquet .pq .feather .arrow .orc .avro .h5 .hdf5 .pkl .pickle .npy .npz
    .rds .rdata .dta .sav .mat
    .sql .duckdb .mdb .accdb .dbf .xml .yaml .yml .toml .rdf .ttl .graphml .gexf .gml
    .bib .bibtex .ris .nbib .enw .ciw
    .gz .bgz .bz2 .xz .lzma .lz4 .zst .zip .7z .rar .tar .tgz
    .pdf .html .htm .doc .docx .odt .rtf .ppt .pptx .png .jpg .jpeg .gif .svg .eps""".split()
)
"""The extensions of well-known formats that no command writes."""
_KNOWN_EXTENSIONS = _UNSUPPORTED_EXTENSIONS.union(
    *(format.extensions for format in _OUTPUT_FORMATS.values())
)


def select_output_format(path: PathLike | None, *formats: str) -> str:
    """Return the one of `formats` that the extension of `path` denotes, by default the first.

    Raise InputError if the extension denotes any other format.
    """
    extension = Path(path or "").suffix.lower()
    if extension not in _KNOWN_EXTENSIONS:
        return formats[0]
    for format in formats:
        if extension in _OUTPUT_FORMATS[format].extensions:
            return format
    supported = " or ".join(map(_describe_format, formats))
    raise InputError(f"{path}: cannot write a {extension} file; this output is {supported}")


def _describe_format(format: str) -> str:
    """Return a label such as `CSV (.csv)`."""
    display_name, extensions = _OUTPUT_FORMATS[format]
    return f"{display_name} ({extensions[0]})"


def encode_content(content: FileContent) -> Iterator[bytes]:
    """Return `content` as chunks of bytes, encoding text as UTF-8."""
    if isinstance(content, bytes):
        return iter([content])
    return map(str.encode, [content] if isinstance(content, str) else content)


def write_atomically(path: Path, content: FileContent) -> None:
    """Write `content` to a temporary file and rename that to `path`, keeping its permissions."""
    if path.exists() and not path.is_file():  # a pipe or a device cannot be replaced
        with path.open("wb") as stream:
            stream.writelines(encode_content(content))
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        with temporary_path.open("wb") as file:
            if path.exists():
                shutil.copymode(path, temporary_path)
            file.writelines(encode_content(content))
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
