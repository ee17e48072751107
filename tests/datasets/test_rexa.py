import functools
import http.server
import io
import logging
import tarfile
import threading
from collections import Counter
from operator import attrgetter
from pathlib import Path

import pytest

from kbfeedback.datasets import sources
from kbfeedback.datasets.catalogue import get_dataset_name, load_dataset
from kbfeedback.datasets.rexa import EXPECTED_SIZES_BY_CANOPY, get_entity_sizes, read_rexa
from kbfeedback.datasets.synthetic import SHARES_BY_CANOPY, generate_mention_files
from kbfeedback.errors import InputError
from kbfeedback.text.names import parse_name

TAGGED_NAME = "<n><f>D</f><m>M</m><l>Allen</l></n>"
CANOPY_DIRECTORY = "some/release/rexa/DAllen/"
IRREGULAR_FILES = {
    CANOPY_DIRECTORY + "DAllen-ucla/1.txt": f"""author-in-focus:   {TAGGED_NAME}

author-in-focus-score: 0.9
authorlist:<n><f>Ada</f><l>Crisk</l></n>%%<n><f>David</f><l>Allen</l></n>%%
alt-authorlist: <n><l>Ignored</l></n>
title: Ratios: a study
title: A second title
a line that is no field
 year :  c. 1998a
journal: Soil &amp; Water
keyword: one
keyword: two
body: title: not this
""".encode(),
    CANOPY_DIRECTORY + "DAllen-ucla/2.txt": b"author-in-focus: <n><f>D<f>avid</f><l>Allen</l>\r\n"
    b"altTitle: Caf\xe9 culture\r\nyear: n.d.\r\n"
    b"alt-authorlist: <n><l>Quist</l></n> %% <n><f>J</f><l>van</l><l>Tholmer</l></n>\r\n",
    CANOPY_DIRECTORY + "Other/1.txt": b"title:\nauthor-in-focus: <n><l>Alen</l></n>",
    CANOPY_DIRECTORY + "Other/empty.txt": b"",
    CANOPY_DIRECTORY + "Other/._1.txt": b"\x00\x05",
    CANOPY_DIRECTORY + "Other/notes.pdf": b"%PDF",
    CANOPY_DIRECTORY + "README.txt": b"stray",
    "some/README": b"stray",
    "some/release/rexa/thrun/Other/1.txt": b"author-in-focus: <n><f>S</f><l>Thrun</l></n>",
}


def build_archive(files):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as tar:
        for name, data in files:
            member = tarfile.TarInfo(str(name))
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return content.getvalue()


@pytest.fixture(params=["archive", "directory"])
def irregular_rexa_path(request, tmp_path):
    if request.param == "archive":
        (tmp_path / "irregular.tgz").write_bytes(build_archive(IRREGULAR_FILES.items()))
        return tmp_path / "irregular.tgz"
    for name, content in IRREGULAR_FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    return tmp_path


def test_irregular_files_are_parsed_or_logged_as_skipped(irregular_rexa_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("kbfeedback"), "propagate", True)
    with caplog.at_level(logging.INFO, "kbfeedback"):
        first, second, name_only, thrun = read_rexa(irregular_rexa_path)
    assert tuple(first.to_row().values())[1:6] == (
        "Allen, D M",
        ("Crisk, Ada",),
        "Ratios: a study",
        "Soil & Water",
        1998,
    )
    assert second.coauthors == ("Quist", "van Tholmer, J")
    assert (second.title, second.year) == ("Caf\ufffd culture", None)
    assert (
        first.true_entity_id
        == second.true_entity_id
        != name_only.true_entity_id
        != thrun.true_entity_id
    )
    canopies = [mention.true_canopy for mention in (first, second, name_only, thrun)]
    assert canopies == ["allen_d"] * 3 + ["thrun_s"]
    assert "Skipped 4 files (not a mention file)" in caplog.text
    assert "Skipped 1 file (no author in focus)" in caplog.text
    assert "allen_d: 3 mentions, 2 entities (known: 72 and 44)" in caplog.text


def test_truncated_archive_is_rejected(tmp_path):
    (tmp_path / "truncated.tgz").write_bytes(build_archive(generate_mention_files(0))[:20_000])
    with pytest.raises(InputError, match="not a readable tar"):
        read_rexa(tmp_path / "truncated.tgz")


def test_synthetic_data_matches_rexa_sizes_and_attribute_shares(synthetic_dataset):
    assert len(synthetic_dataset.mentions) == 1459
    assert list(synthetic_dataset.canopies) == list(EXPECTED_SIZES_BY_CANOPY)
    for name, canopy in synthetic_dataset.canopies.items():
        assert sorted(Counter(canopy.true_labels).values(), reverse=True) == get_entity_sizes(name)
        parsed_names = [parse_name(mention.name) for mention in canopy.mentions]
        counts = [
            sum(bool(parsed.first) for parsed in parsed_names),
            sum(bool(parsed.middle_initials) for parsed in parsed_names),
            sum(bool(mention.year) for mention in canopy.mentions),
        ]
        assert [count / len(canopy) for count in counts] == pytest.approx(
            SHARES_BY_CANOPY[name][:3], abs=1.5 / len(canopy) ** 0.5
        )
    assert (
        list(generate_mention_files(0))
        == list(generate_mention_files(0))
        != list(generate_mention_files(1))
    )


@pytest.fixture
def served_archive(tmp_path, monkeypatch):
    """Yield the path of a synthetic archive that is pinned as `rexa` and served on loopback."""
    rexa = sources.load_dataset_sources()["rexa"]
    content = build_archive(generate_mention_files(5))
    path = tmp_path / "site" / rexa.repository / rexa.commit / "rexa_author_coref.tgz"
    path.parent.mkdir(parents=True)
    path.write_bytes(content)
    monkeypatch.setitem(
        sources.load_dataset_sources(),
        "rexa",
        rexa._replace(files={path.name: sources.compute_blob_id(content)}),
    )
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setattr(sources, "BASE_URL", f"http://127.0.0.1:{server.server_port}")
        yield path
        server.shutdown()


def test_blob_id_matches_git():
    assert sources.compute_blob_id(b"") == "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"


def test_rexa_is_default_dataset_after_fetch(run_cli, served_archive, quick_config_path):
    assert get_dataset_name(None) == "rexa-synthetic"
    run_cli("simulate", "--data", "rexa", fails="kbfeedback fetch rexa")
    run_cli("fetch", "rexa")
    assert [path.name for path in Path("rexa_data").iterdir()] == [served_archive.name]
    assert len(load_dataset("rexa_data").mentions) == 1459
    result = run_cli("simulate", "--config", quick_config_path, "--canopy", "allen_d", "--jobs", 1)
    assert "allen_d: 72 mentions, 44 entities (as known)" in result.stderr
    assert "(4.03" in run_cli("report").stdout  # a t statistic from the paper
    assert Path("results/rexa/report.tex").exists()


def test_corrupt_or_missing_download_creates_no_files(run_cli, served_archive):
    served_archive.write_bytes(b"something else")
    run_cli("fetch", "rexa", fails="not the pinned file")
    run_cli("fetch", "rexa", "--from", served_archive, fails="not the pinned file")
    served_archive.unlink()
    run_cli("fetch", "rexa", fails="--from")
    run_cli("fetch", "rexxa", fails="valid ones: rexa, pubmed")
    assert [path.name for path in Path().iterdir()] == ["site"]


def test_fetch_retries_transient_errors_and_resumes_after_failure(run_cli, monkeypatch):
    requested_files = []
    statuses = [200, 429, 503, 200, 404, 200]

    class UnreliableHandler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requested_files.append(self.path[-1])
            self.send_response(statuses.pop(0))
            self.end_headers()
            self.wfile.write(self.path[-1].encode())

    files = {name: sources.compute_blob_id(name.encode()) for name in "abc"}
    monkeypatch.setitem(
        sources.load_dataset_sources(), "abc", sources.DatasetSource("data/abc", "", "", "", files)
    )
    monkeypatch.setattr(sources, "BACKOFF_FACTOR_SECONDS", 0.01)
    with http.server.HTTPServer(("127.0.0.1", 0), UnreliableHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        mirror = f"http://127.0.0.1:{server.server_port}"
        run_cli("fetch", "abc", "--from", mirror, fails="run this again")
        assert not Path("data/abc").exists()
        run_cli("fetch", "abc", "--from", mirror)
        server.shutdown()
    assert "".join(requested_files) == "abbbcc"
    assert sorted(path.name for path in Path("data").rglob("*")) == ["a", "abc", "b", "c"]


def test_fetch_accepts_local_copy(run_cli, served_archive):
    run_cli("fetch", "rexa", "--from", served_archive)
    assert Path("rexa_data", served_archive.name).read_bytes() == served_archive.read_bytes()


@pytest.mark.parametrize("name", ["pubmed", "han-dblp", "arnetminer"])
def test_benchmarks_match_their_mention_files(run_cli, reference_data_directory, name):
    run_cli("fetch", name, "--from", reference_data_directory / "raw" / name)
    actual = load_dataset(name).mentions
    expected = load_dataset(str(reference_data_directory / "authors" / f"{name}.csv")).mentions
    get_fields = attrgetter("id", "true_canopy", "true_entity_id", "year")
    assert set(map(get_fields, actual)) == set(map(get_fields, expected))
    titles = {mention.id: mention.title for mention in expected}
    assert sum(mention.title != titles[mention.id] for mention in actual) < len(actual) / 100
    if name == "pubmed":
        assert not any("@" in mention.affiliation for mention in actual)
