"""Input files as bytes or text: decompressed, size-limited and read in a single pass."""

import io
import re
from collections.abc import Callable, Iterable, Iterator
from compression import bz2, gzip, lzma, zlib, zstd
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, AnyStr

import webencodings

from kbfeedback.errors import InputError
from kbfeedback.utilities.parallel import create_progress_bar

MAX_FILE_BYTES = 64 << 30
MAX_IN_MEMORY_BYTES = 2 << 30
"""The size limit for a format that cannot be read record by record."""
MAX_COMPRESSION_RATIO = 200
"""The limit on decompressed bytes per compressed byte, which stops decompression bombs."""
RATIO_CHECK_THRESHOLD_BYTES = 64 << 20
"""`MAX_COMPRESSION_RATIO` applies only once this many bytes have been decompressed."""
BLOCK_BYTES = 1 << 22

_TEXT_PREFIX_BYTES = 1 << 16
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"\xfd7zXZ": lzma.open,
    # The level, then the magic number of a block or, in an empty stream, of the end.
    rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)": bz2.open,
    # A data frame, or a skippable frame, which pzstd writes first.
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": zstd.open,
}
"""Keyed by a regular expression for the first bytes of the file."""


def _find_decompressor(header: bytes) -> Callable[[IO[bytes]], Any] | None:
    """Return the `open` function for a compressed file that starts with `header`, or None."""
    for magic_pattern, decompressor in _DECOMPRESSORS.items():
        if re.match(magic_pattern, header):
            return decompressor
    return None


def is_compressed(path: Path) -> bool:
    """Return whether the content of `path` is compressed with gzip, xz, bzip2 or Zstandard."""
    with path.open("rb") as file:
        return _find_decompressor(file.peek()) is not None


class InputFile:
    """A possibly compressed file or pipe that can be consumed once.

    `first_block`, `text_prefix` and `first_text_chunk` are lookahead for format detection. After
    using them, call exactly one `iter_*` or `read_*` method. Do not use `first_text_chunk` before
    reading bytes, because it consumes blocks.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file_size = path.stat().st_size
        self._blocks = _iter_decompressed_blocks(path, self._file_size)
        self.first_block = next(self._blocks, b"")
        """The first `BLOCK_BYTES` bytes after decompression."""
        self._text_chunks = _iter_decoded_chunks(path, self._file_size, self.iter_blocks())

    @cached_property
    def text_prefix(self) -> str:
        """The start of the text, decoded leniently and without leading whitespace."""
        text, _encoding = webencodings.decode(self.first_block[:_TEXT_PREFIX_BYTES], "utf-8")
        return str(text).lstrip()

    @cached_property
    def first_text_chunk(self) -> str:
        """All the text of a small file, or at least one block of a large one."""
        return "".join(islice(self._text_chunks, 2))

    def iter_blocks(self) -> Iterator[bytes]:
        """Yield the decompressed content in blocks of up to `BLOCK_BYTES`."""
        return chain([self.first_block], self._blocks)

    def iter_text_chunks(self) -> Iterator[str]:
        """Yield the text in chunks of whole lines, decoded as UTF-8 or by its byte-order mark."""
        return chain([self.first_text_chunk], self._text_chunks)

    def read_bytes(self) -> bytes:
        """Return the whole content, or raise `InputError` above `MAX_IN_MEMORY_BYTES`."""
        return b"".join(self._iter_within_memory_limit(self.iter_blocks()))

    def read_text(self) -> str:
        """Return the whole text, or raise `InputError` above `MAX_IN_MEMORY_BYTES`."""
        return "".join(self._iter_within_memory_limit(self.iter_text_chunks()))

    def _iter_within_memory_limit(self, chunks: Iterable[AnyStr]) -> Iterator[AnyStr]:
        total_length = 0
        for chunk in chunks:
            total_length += len(chunk)
            _check_memory_limit(self.path, max(total_length, self._file_size))
            yield chunk


def _check_memory_limit(path: Path, byte_count: int) -> None:
    """Raise `InputError` if `byte_count` exceeds `MAX_IN_MEMORY_BYTES`."""
    if byte_count > MAX_IN_MEMORY_BYTES:
        raise InputError(
            f"{path}: larger than the limit of {MAX_IN_MEMORY_BYTES >> 30} GB for its format; "
            "split the file"
        )


def _iter_decompressed_blocks(path: Path, file_size: int) -> Iterator[bytes]:
    """Yield the content of `path` in blocks, enforcing the size and compression ratio limits.

    `file_size` is the size on disk in bytes, which is 0 for a pipe.
    """
    size_error = InputError(
        f"{path}: larger than the limit of {MAX_FILE_BYTES >> 30} GB; split the file"
    )
    if file_size > MAX_FILE_BYTES:
        raise size_error
    show_progress = file_size > BLOCK_BYTES
    with (
        path.open("rb") as file,
        create_progress_bar(
            f"Reading {path.name}", file_size, is_visible=show_progress
        ) as progress_bar,
    ):
        decompressor = _find_decompressor(file.peek())
        stream = decompressor(file) if decompressor else file
        output_bytes = 0
        try:
            while block := stream.read(BLOCK_BYTES):
                output_bytes += len(block)
                if output_bytes > MAX_FILE_BYTES:
                    raise size_error
                if file_size:  # a pipe does not support `tell`
                    input_bytes = file.tell()
                    progress_bar.update(input_bytes - progress_bar.n)
                    _check_compression_ratio(path, input_bytes, output_bytes)
                yield block
        except (OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
            action = "unpack" if decompressor else "read"
            raise InputError(f"{path}: cannot {action} it ({error})") from None


def _check_compression_ratio(path: Path, input_bytes: int, output_bytes: int) -> None:
    """Raise `InputError` if `input_bytes` have decompressed to implausibly many `output_bytes`."""
    if output_bytes > max(RATIO_CHECK_THRESHOLD_BYTES, MAX_COMPRESSION_RATIO * input_bytes):
        raise InputError(f"{path}: decompresses to over {MAX_COMPRESSION_RATIO} times its size")


def _iter_decoded_chunks(path: Path, file_size: int, blocks: Iterator[bytes]) -> Iterator[str]:
    """Decode `blocks` and yield the text in chunks that end at line boundaries."""
    line_number = 1
    unfinished_line: list[str] = []
    try:
        decoded_blocks, _encoding = webencodings.iter_decode(blocks, "utf-8", "strict")
        for text in decoded_blocks:
            if "\0" in text:
                raise InputError(
                    f"{path}: not UTF-8 text (it contains NUL bytes); save it as UTF-8"
                )
            line_number += text.count("\n")
            text = text.replace("\ufeff", "")  # concatenated files have a byte-order mark each
            # A trailing CR is not a boundary yet, because the next block may start with LF.
            boundary = max(text.rfind("\n"), text.rfind("\r", 0, -1)) + 1
            if boundary:
                yield "".join([*unfinished_line, text[:boundary]])
                unfinished_line = [text[boundary:]]
            else:
                unfinished_line.append(text)
                _check_memory_limit(path, max(file_size, len(unfinished_line) * BLOCK_BYTES))
    except UnicodeDecodeError as error:
        line_number += error.object.count(b"\n", 0, error.start)
        raise InputError(
            f"{path}, line {line_number}: the encoding is not UTF-8; save the file as UTF-8 "
            '(in Excel, "CSV UTF-8" or .xlsx)'
        ) from None
    yield "".join(unfinished_line)


def iter_lines(chunks: Iterable[str]) -> Iterator[str]:
    """Yield each line of the text `chunks` with its original line ending."""
    return chain.from_iterable(io.StringIO(chunk, newline="") for chunk in chunks)


def read_text(path: Path) -> str:
    """Return the decompressed and decoded content of `path`."""
    return InputFile(path).read_text()
