"""Oversized, compressed, corrupt and fuzzed input gives a result or a one-line error, in bounded memory."""

import json
import resource
import subprocess
import sys
import zipfile
from compression import bz2, gzip, lzma, zstd
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kbfeedback.corrections.parse import parse_correction
from kbfeedback.corrections.types import Subject
from kbfeedback.datasets.rexa import parse_mention_files
from kbfeedback.entity_linking.records import read_linking_records
from kbfeedback.errors import InputError
from kbfeedback.kb.storage.codecs import decode_correction, encode_correction
from kbfeedback.readers.containers.files import is_compressed, read_text
from kbfeedback.readers.sources import read_source_mentions


def make_sparse_file_writer(gigabytes, prefix=b""):
    def write_file(path):
        with path.open("wb") as file:
            file.write(prefix)
            file.truncate(gigabytes << 30)

    return write_file


def write_gzip_bomb(path):
    path.write_bytes(gzip.compress(b"name\n") + gzip.compress(b" " * (1 << 24)) * 200)


def write_zstd_bomb(path):
    path.write_bytes(zstd.compress(b"name\n") + zstd.compress(b" " * (1 << 24)) * 200)


def write_zip_bomb(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("xl/sharedStrings.xml", "")
        archive.filelist[0].file_size = 3 << 30


def make_text_writer(content):
    return lambda path: path.write_text(content)


NESTED_YAML_ALIASES = "".join(f"k{n + 1}: &k{n + 1} [{f'*k{n}, ' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("command", "write_file", "message"),
    [
        ("resolve a.csv", make_sparse_file_writer(65), "limit of 64 GB"),
        ("link a.jsonl", make_sparse_file_writer(65), "limit of 64 GB"),
        ("resolve a.xlsx", make_sparse_file_writer(3), "limit of 2 GB for its format"),
        (
            "resolve a.json",
            make_sparse_file_writer(3, b"[" * (1 << 23)),
            "limit of 2 GB for its format",
        ),
        ("resolve a.csv.gz", write_gzip_bomb, "over 200 times its size"),
        ("resolve a.csv.zst", write_zstd_bomb, "over 200 times its size"),
        ("resolve a.xlsx", write_zip_bomb, "decompresses to more than 2 GB"),
        (
            "resolve a.csv",
            make_text_writer("name\n" + "x" * (2 << 20)),
            "row 2: a cell exceeds the limit",
        ),
        (
            "resolve a.csv",
            make_text_writer("authors\n" + "A Crisk;" * 30_000),
            "row 2: 30,000 authors exceed the limit",
        ),
        (
            "resolve a.jsonl",
            make_text_writer('{"name": ' + "[" * 100_000),
            "line 1: not valid JSON",
        ),
        (
            "report --config a.yaml",
            make_text_writer("k0: &k0 x\n" + NESTED_YAML_ALIASES + "data: *k12"),
            "data",
        ),
    ],
)
def test_oversized_input_is_rejected_within_memory_limit(tmp_path, command, write_file, message):
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))

    write_file(tmp_path / command.split()[-1])
    process = subprocess.run(
        [sys.executable, "-m", "kbfeedback", *command.split()],
        cwd=tmp_path,
        preexec_fn=limit_memory,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 1
    assert process.stderr.count("\n") == 1
    assert message in process.stderr


CSV_TEXT = "id,name\n" + "".join(f"p{n},Ada Crisk\n" for n in range(500))
ZSTD_CHECKSUM = {zstd.CompressionParameter.checksum_flag: 1}
ZSTD_SKIPPABLE_FRAME = b"\x50\x2a\x4d\x18" + (4).to_bytes(4, "little") + bytes(4)
COMPRESSORS = {
    "gzip": gzip.compress,
    "xz": lzma.compress,
    "zstd": partial(zstd.compress, options=ZSTD_CHECKSUM),
    "pzstd": lambda data: ZSTD_SKIPPABLE_FRAME + zstd.compress(data, options=ZSTD_CHECKSUM),
    **{f"bzip2-{level}": partial(bz2.compress, compresslevel=level) for level in range(1, 10)},
}


@pytest.mark.parametrize("compress", COMPRESSORS.values(), ids=COMPRESSORS)
@pytest.mark.parametrize("streams", [[CSV_TEXT], [CSV_TEXT, CSV_TEXT], [""]], ids=len)
def test_compressed_file_is_detected_by_content(tmp_path, compress, streams):
    path = tmp_path / "input"
    path.write_bytes(b"".join(compress(stream.encode()) for stream in streams))
    assert is_compressed(path)
    assert read_text(path) == "".join(streams)


@pytest.mark.parametrize("compress", COMPRESSORS.values(), ids=COMPRESSORS)
@pytest.mark.parametrize("is_truncated", [True, False], ids=["truncated", "corrupt"])
def test_damaged_compressed_file_gives_one_line_error(run_cli, compress, is_truncated):
    data = compress(CSV_TEXT.encode())
    Path("input").write_bytes(data[:-20] if is_truncated else data[:60] + b"?" * 20 + data[80:])
    assert run_cli("resolve", "input", fails="input: cannot").stderr.count("\n") == 1


def test_text_with_bzip2_prefix_is_not_decompressed(tmp_path):
    (tmp_path / "a.csv").write_text("BZh1,name\n")
    assert read_text(tmp_path / "a.csv") == "BZh1,name\n"


def build_text_strategy(*fragments):
    """Return a Hypothesis strategy for concatenations of up to 40 `fragments`."""
    return st.lists(st.sampled_from(fragments), max_size=40).map("".join)


JSON_KEYS = (
    "about has not same different id name entity mentions year authors coauthors title aliases"
)
JSON_VALUES = st.recursive(
    st.sampled_from(
        [None, True, 7, 2.5, float("inf"), "", "Ada Crisk", "p1", "Crisk, A; 慕", "\0"]
    ),
    lambda children: (
        st.lists(children, max_size=3)
        | st.dictionaries(st.sampled_from(JSON_KEYS.split()), children, max_size=3)
    ),
    max_leaves=8,
)
JSON_OBJECTS = st.dictionaries(st.sampled_from(JSON_KEYS.split()), JSON_VALUES, max_size=3)


@pytest.fixture(scope="module")
def fuzz_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


def assert_valid_records_or_input_error(path, content, reader):
    path.write_text(content, newline="")
    try:
        records = reader(path)
    except InputError as error:
        assert path.name in str(error)
    else:
        assert all(record.id and record.name for record in records)
        assert len({record.id for record in records}) == len(records)


@settings(max_examples=300)
@given(
    header=st.sampled_from(["", "id,name\n", "authors;title;year\n", "name\tcoauthors\r"]),
    body=build_text_strategy(
        *",;\t|\"\n\r '=[{", "name", "Ada Crisk", "D.K.", " and ", "2019", "7", "et al."
    ),
)
def test_fuzzed_table_gives_valid_records_or_input_error(fuzz_directory, header, body):
    assert_valid_records_or_input_error(
        fuzz_directory / "a.csv", header + body, read_source_mentions
    )


@settings(max_examples=200)
@given(
    build_text_strategy(
        "@article{k,", "author=", "year=", "title=", *'{}",#\\$~\n', " and ", "A Crisk", "7"
    )
)
def test_fuzzed_bibtex_gives_valid_records_or_input_error(fuzz_directory, content):
    assert_valid_records_or_input_error(fuzz_directory / "a.bib", content, read_source_mentions)


@settings(max_examples=300)
@given(JSON_OBJECTS)
def test_fuzzed_json_lines_give_valid_records_or_input_error(fuzz_directory, row):
    for reader in (read_source_mentions, read_linking_records):
        assert_valid_records_or_input_error(
            fuzz_directory / "a.jsonl", json.dumps({"id": 1, "name": "A Crisk"} | row), reader
        )


@settings(max_examples=400)
@given(
    st.dictionaries(st.sampled_from(JSON_KEYS.split()[:5]), JSON_VALUES | JSON_OBJECTS, max_size=3)
)
def test_fuzzed_correction_round_trips_or_raises_input_error(request_fields):
    with suppress(InputError):
        correction, _ = parse_correction(
            request_fields, lambda mention_id: Subject((mention_id,), 1)
        )
        assert decode_correction(encode_correction(correction)) == correction


@settings(max_examples=200)
@given(
    build_text_strategy(
        *("author-in-focus:", "authorlist:", "year:", "title:", "\n", "%%", "Allen", "D", "&", "7"),
        *("<n>", "</n>", "<f>", "</f>", "<l>", "</l>", "<m>"),
    )
)
def test_fuzzed_rexa_file_gives_labelled_mentions_or_input_error(content):
    with suppress(InputError):
        mentions = parse_mention_files(
            [(PurePosixPath("rexa/allen_d/DAllen/1.txt"), content.encode())]
        )
        assert all(mention.name and mention.true_entity_id for mention in mentions)
