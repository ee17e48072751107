"""Large inputs are spilled to disk in batches, with the same results as in memory."""

import gzip
import os
import random
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import kbfeedback
from kbfeedback.blocking import name_index
from kbfeedback.clustering import cross_canopy
from kbfeedback.datasets.scale import generate_many_canopies
from kbfeedback.pipeline import batches, steps, tables
from kbfeedback.readers.containers import files, raw_tables
from tests.factories import parse_csv_rows, wait_until

TABLE_OPTIONS = [
    [],
    ["--details"],
    ["--table", "people"],
    ["--table", "papers"],
    ["--table", "coauthors"],
]


@pytest.fixture
def force_batching(monkeypatch):
    """Return a function that lowers the size limits, so that small inputs need many batches."""

    def lower_limits():
        monkeypatch.setattr(batches, "MAX_IN_MEMORY_BYTES", 0)
        monkeypatch.setattr(batches, "AUTHORS_PER_BATCH", 400)
        monkeypatch.setattr(steps, "CODES_PER_TASK_ON_DISK", 9000)
        monkeypatch.setattr(steps, "IDENTIFIED_MENTIONS_PER_TASK", 100)
        monkeypatch.setattr(steps, "NAME_PAIRS_PER_TASK", 20)
        monkeypatch.setattr(name_index, "PAIRS_PER_BATCH", 500)
        monkeypatch.setattr(cross_canopy, "MENTIONS_PER_BATCH", 30)
        monkeypatch.setattr(tables, "MENTIONS_PER_TASK", 300)
        monkeypatch.setattr(tables, "OUTPUT_ROWS_PER_CHUNK", 700)

    return lower_limits


def write_shards():
    """Write three gzipped files and return their names.

    They contain duplicates, reordered names, conflicting and missing ids, and invalid years.
    """
    rng = random.Random(0)
    rows = []
    for row in generate_many_canopies(1200, seed=4):
        first, family = row["name"].split()
        if rng.random() < 0.2:
            row["name"] = f"{family} {first}"
        row["author_id"] = rng.choice(["", "", row["entity"], row["entity"], "p4.7"])
        if rng.random() < 0.3:
            row["id"] = ""
        if rng.random() < 0.01:
            row["year"] = "19"
        rows.append(row)
        if rng.random() < 0.3:  # a coauthor's row of the same paper
            name, other_name = row["coauthors"].split("; ")
            coauthors = f"{row['name']}; {other_name}"
            rows.append(row | {"id": "", "name": name, "coauthors": coauthors, "author_id": ""})
    rows += rng.sample(rows, 60)
    rng.shuffle(rows)
    for number in range(3):
        pd.DataFrame(rows[number::3]).to_csv(f"{number}.csv.gz", index=False)
    return [f"{number}.csv.gz" for number in range(3)]


def iter_resolve_outputs(run_cli, sources):
    """Yield stdout, the stderr lines and the problems file for each of `TABLE_OPTIONS`."""
    for options in TABLE_OPTIONS:
        result = run_cli("resolve", *sources, *options, "--jobs", 1, "--problems", "problems.csv")
        messages = [line for line in result.stderr.splitlines() if not line.startswith("Compiling")]
        yield result.stdout, messages, Path("problems.csv").read_text()


@pytest.mark.parametrize("use_exports", [False, True])
def test_batched_output_equals_in_memory_output(run_cli, force_batching, request, use_exports):
    sources = (
        get_export_paths(request.getfixturevalue("reference_data_directory"))
        if use_exports
        else write_shards()
    )
    expected = list(iter_resolve_outputs(run_cli, sources))
    _, messages, _ = expected[0]
    assert any("Rejected identifiers" in line for line in messages)
    force_batching()
    assert list(iter_resolve_outputs(run_cli, sources)) == expected


def get_export_paths(reference_data_directory):
    names = "scopus-india.csv overlap-scopus.csv overlap-pubmed.csv wos-iot-1.txt openalex.jsonl"
    return [reference_data_directory / "exports" / name for name in names.split()]


def test_batched_first_import_equals_in_memory_import(run_cli, force_batching, location):
    def export_partition(kb_location):
        rows = pd.DataFrame(parse_csv_rows(run_cli("kb", "export", kb_location).stdout))
        return sorted(rows.groupby("entity").id.agg(sorted))

    def get_profile_sizes(kb, query):
        return sorted(len(profile.mentions) for profile in kb.show(query))

    sources = write_shards()
    row = next(generate_many_canopies(10, seed=4))
    Path("staff.csv").write_text(f"id,name,affiliation\ns1,{row['name']},{row['affiliation']}\n")
    run_cli("kb", "add", "small.kb", "--people", "staff.csv")
    expected_summary = run_cli("kb", "add", "small.kb", *sources).stdout.split("\n")[0]
    force_batching()
    run_cli("kb", "add", location, "--people", "staff.csv")
    summary = run_cli("kb", "add", location, *sources, "--jobs", 1).stdout.split("\n")[0]
    assert summary == expected_summary
    assert export_partition(location) == export_partition("small.kb")
    run_cli("kb", "verify", location)
    for query in ("s1", row["name"], row["title"]):
        with (
            kbfeedback.KnowledgeBase(location) as large,
            kbfeedback.KnowledgeBase("small.kb") as small,
        ):
            assert get_profile_sizes(large, query) == get_profile_sizes(small, query) != []
    assert "0 new" in run_cli("kb", "add", location, sources[1]).stdout
    Path("more.csv").write_text(f"name,coauthors,title\n{row['name']},{row['coauthors']},Moss\n")
    for kb_location in (location, "small.kb"):
        run_cli("kb", "add", kb_location, "more.csv")
    assert export_partition(location) == export_partition("small.kb")
    assert run_cli("kb", "review", location).stdout


def test_corrupt_shard_is_reported_and_leaves_no_files(run_cli, force_batching, monkeypatch):
    sources = write_shards()
    Path("1.csv.gz").write_bytes(Path("1.csv.gz").read_bytes()[:-200])
    force_batching()
    Path("scratch").mkdir()
    monkeypatch.setenv("TMPDIR", "scrach")
    run_cli("resolve", *sources, fails="scrach: TMPDIR is not a directory")
    monkeypatch.setenv("TMPDIR", "scratch")
    run_cli("resolve", *sources, "-o", "out.csv", fails="1.csv.gz: cannot unpack it")
    run_cli("kb", "add", "a.kb", *sources, "--jobs", 1, fails="1.csv.gz: cannot unpack it")
    assert sorted(path.name for path in Path().rglob("*")) == [*sources, "scratch"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("separator", [",", "\t"])
def test_table_parsing_is_independent_of_block_boundaries(
    tmp_path, monkeypatch, separator, ending, encoding
):
    frame = pd.DataFrame(generate_many_canopies(200)).assign(venue=f'Zoë{ending}"慕"')
    path = tmp_path / "a.csv.gz"
    path.write_bytes(
        gzip.compress(frame.to_csv(sep=separator, lineterminator=ending).encode(encoding))
    )
    expected = kbfeedback.read(path)
    assert list(expected.venue) == ['Zoë "慕"'] * 200
    monkeypatch.setattr(files, "BLOCK_BYTES", 701)
    monkeypatch.setattr(raw_tables, "MAX_CELL_LENGTH", 300)
    assert kbfeedback.read(path).equals(expected)


@pytest.mark.parametrize("terminated", [False, True])
def test_worker_processes_exit_without_warnings_or_leftover_files(run_cli, terminated):
    sources = [*write_shards(), "empty.jsonl.gz"]
    Path(sources[-1]).write_bytes(gzip.compress(b""))
    expected = run_cli("resolve", *sources)
    Path("scratch").mkdir()
    program = "from kbfeedback import cli; from kbfeedback.pipeline import batches; "
    program += "batches.MAX_IN_MEMORY_BYTES = 0; cli.main()"
    command = [sys.executable, "-c", program, "resolve", *sources, "--jobs", "2"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": "scratch"}, **pipes) as process:
        if terminated:
            wait_until(lambda: process.poll() is not None or any(Path("scratch").rglob("*.arrow")))
            process.terminate()
        stdout, stderr = process.communicate()
    assert (process.returncode, stdout) == ((143, "") if terminated else (0, expected.stdout))
    assert "Warning" not in stderr
    assert not any(Path("scratch").iterdir())
