"""Time every command and API entry point on a tiny input and on large synthetic inputs.

    python -m scripts.benchmark_scale [MAX_MENTIONS]

The first runs compile into an empty cache. MAX_MENTIONS is one million by default. Download the
pubmed data set first.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pandas as pd

import kbfeedback
from kbfeedback.datasets.scale import (
    generate_many_canopies,
    generate_prolific_author,
    generate_single_canopy,
)
from kbfeedback.datasets.sources import require_dataset_directory
from kbfeedback.entity_linking.records import EXAMPLE_DIRECTORY
from kbfeedback.readers.tables import Source
from kbfeedback.records.mention import Mention
from scripts.measure import measure_command, measure_median_seconds, write_csv

EXAMPLE_CSV = Path(__file__).parents[1] / "examples" / "das.csv"
PROLIFIC_AUTHOR = "Adela Prolifex"
PROLIFIC_PAPER_COUNT = 1500
REQUEST_COUNT = 9
"""The number of requests over which the latency of a page is the median."""


def print_measurement(label: str, seconds: float, gigabytes: float | None = None) -> None:
    memory = f"{gigabytes:7.2f} GB" if gigabytes else ""
    print(f"{label:58}{seconds:9.3f} s{memory}", flush=True)


def benchmark_command(label: str, *arguments: object, env: Mapping[str, str] | None = None) -> None:
    """Run `kbfeedback ARGUMENTS`, and print its duration and peak memory."""
    print_measurement(label, *measure_command(*arguments, env=env))


def benchmark_call[T](label: str, function: Callable[..., T], *arguments: object) -> T:
    """Call `function` with `arguments`, print its duration, and return its result."""
    start = time.perf_counter()
    result = function(*arguments)
    print_measurement(label, time.perf_counter() - start)
    return result


def benchmark_startup(pubmed_directory: Path) -> None:
    """Time each command on a tiny input, first with an empty compilation cache and then again.

    The commands share the cache, so each compiles only what the earlier ones did not need.
    """
    environment = os.environ | {"NUMBA_CACHE_DIR": str(Path("compiled").resolve())}
    for run in ("first", "later"):
        results_option = ("--results", run)
        commands: dict[str, Sequence[object]] = {
            "--help": ["--help"],
            "resolve, 5 mentions": ["resolve", EXAMPLE_CSV, "-o", "five.csv"],
            "evaluate, 5 mentions": ["evaluate", "five.csv", "five.csv"],
            "kb add, 5 mentions": ["kb", "add", f"{run}.kb", EXAMPLE_CSV],
            "link --example": ["link", "--example"],
            "link --example, dirichlet": ["link", "--example", "--method", "dirichlet"],
            "simulate --canopy allen_d": ["simulate", "--canopy", "allen_d", *results_option],
            "report": ["report", *results_option],
            "fetch pubmed, from a copy": ["fetch", "pubmed", "--from", pubmed_directory],
        }
        for label, arguments in commands.items():
            benchmark_command(f"{label}, {run} run", *arguments, env=environment)


def benchmark_training(mention_count: int) -> None:
    """Time `train` on `mention_count` synthetic mentions, and `tune-threshold` on pubmed."""
    path = write_csv(Path("labelled.csv"), generate_many_canopies(mention_count, seed=9))
    benchmark_command(
        f"train -o, {mention_count:,} mentions", "train", "--data", path, "-o", "model.json"
    )
    benchmark_command(
        "tune-threshold, pubmed", "tune-threshold", "--data", "pubmed", "--model", "model.json"
    )


def write_synthetic_input(mention_count: int) -> Path:
    """Write `mention_count` mentions, including those of `PROLIFIC_AUTHOR`, and return the path."""
    rows = chain(
        generate_prolific_author(PROLIFIC_AUTHOR, PROLIFIC_PAPER_COUNT),
        generate_many_canopies(mention_count - PROLIFIC_PAPER_COUNT),
    )
    return write_csv(Path(f"{mention_count}.csv"), rows)


def benchmark_resolve_commands(input_path: Path, mention_count: int) -> None:
    """Time `resolve` and `evaluate` on `input_path`."""
    benchmark_command(
        f"resolve, {mention_count:,} mentions", "resolve", input_path, "-o", "entities.csv"
    )
    benchmark_command(
        f"evaluate, {mention_count:,} mentions", "evaluate", "entities.csv", input_path
    )


def benchmark_kb_commands(kb_path: str, input_path: Path, mention_count: int) -> None:
    """Create a knowledge base at `kb_path` from `input_path`, and time the `kb` commands on it."""
    benchmark_command(f"kb add, {mention_count:,} mentions", "kb", "add", kb_path, input_path)
    single_row_paths = [
        write_csv(Path(f"one{index}.csv"), [row | {"id": f"new{index}"}])
        for index, row in enumerate(generate_prolific_author(PROLIFIC_AUTHOR, 3))
    ]
    runs_by_label: dict[str, Sequence[Sequence[object]]] = {
        "add, one mention": [("add", kb_path, path) for path in single_row_paths],
        "feedback": [
            ("feedback", kb_path, "--different", "prolific-0", f"new{index}") for index in range(3)
        ],
        "undo": [("undo", kb_path, number) for number in (1, 2, 3)],
        "remove": [("remove", kb_path, "new0")],
        "show": [("show", kb_path, PROLIFIC_AUTHOR)],
        "explain": [("explain", kb_path, "prolific-1", "prolific-2")],
        "log": [("log", kb_path)],
        "export": [("export", kb_path)],
    }
    if mention_count <= 100_000:
        runs_by_label |= {
            "export --format jsonl": [("export", kb_path, "--format", "jsonl")],
            "rebuild": [("rebuild", kb_path)],
            "review, first": [("review", kb_path)],
            "review, again": [("review", kb_path)],
        }
    for label, runs in runs_by_label.items():
        seconds = measure_median_seconds(lambda arguments: measure_command("kb", *arguments), runs)
        print_measurement(f"kb {label}, base of {mention_count:,}", seconds)


@contextmanager
def start_server(kb_path: str) -> Iterator[str]:
    """Run `kbfeedback serve` on a free port, yield its URL, and kill it on exit."""
    command = [sys.executable, "-m", "kbfeedback", "serve", kb_path, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr is not None
            url_matches = (re.search(r"http://\S+\d", line) for line in server.stderr)
            yield next(filter(None, url_matches))[0]
        finally:
            server.kill()


def benchmark_web_pages(kb_path: str, mention_count: int) -> None:
    """Time searches, the profile page of `PROLIFIC_AUTHOR` and disowning a paper, over HTTP."""
    with kbfeedback.KnowledgeBase(kb_path) as kb:
        profile = kb.show(PROLIFIC_AUTHOR)[0]
    profile_path = f"/entity/{profile.entity}"
    mentions = profile.mentions[:REQUEST_COUNT]
    suffix = f"base of {mention_count:,}"
    with start_server(kb_path) as url:

        def send_request(path: str, form: Mapping[str, str] | None = None) -> None:
            body = urlencode(form).encode() if form else None
            with build_opener(ProxyHandler({})).open(url + path, body) as response:
                response.read()

        def disown_mention(mention: Mention) -> None:
            form = {"action": "disown", "person": profile.entity, "paper": mention.id}
            send_request("/feedback", form | {"back": profile_path})

        paths_by_label = {
            "search": ["/?q=Prolifex"] * REQUEST_COUNT,
            "search by title": [f"/?{urlencode({'q': mention.title})}" for mention in mentions],
            f"profile of {len(profile.mentions)} papers": [profile_path] * REQUEST_COUNT,
        }
        for label, paths in paths_by_label.items():
            seconds = measure_median_seconds(send_request, paths)
            print_measurement(f"page: {label}, {suffix}", seconds)
        seconds = measure_median_seconds(disown_mention, mentions)
        print_measurement(f"page: disown one, with the next page, {suffix}", seconds)


def benchmark_api_on_source(source: Source, mention_count: int) -> None:
    """Time `read`, `resolve`, `evaluate` and the methods of `KnowledgeBase` on `source`."""
    benchmark_call(f"read(), {mention_count:,} mentions", kbfeedback.read, source)
    frame = benchmark_call(f"resolve(), {mention_count:,} mentions", kbfeedback.resolve, source)
    benchmark_call(f"evaluate(), {mention_count:,} mentions", kbfeedback.evaluate, frame, frame)
    with kbfeedback.KnowledgeBase(f"api{mention_count}.kb") as kb:
        benchmark_call(f"KnowledgeBase.add(), {mention_count:,} mentions", kb.add, source)
        first_id, second_id = frame.id[:2]
        calls: list[tuple[Callable[..., object], Sequence[object]]] = [
            (kb.feedback, [{"different": [first_id, second_id]}]),
            (kb.undo, [1]),
            (kb.show, [frame.name[0]]),
            (kb.explain, [first_id, second_id]),
            (kb.export, []),
        ]
        for method, arguments in calls:
            label = f"KnowledgeBase.{method.__name__}(), base of {mention_count:,}"
            benchmark_call(label, method, *arguments)


def benchmark_api() -> None:
    """Time the Python API in this process, after warm-up calls."""
    linking_inputs = (EXAMPLE_DIRECTORY / "mentions.jsonl", EXAMPLE_DIRECTORY / "pages.jsonl")
    kbfeedback.resolve(EXAMPLE_CSV)
    kbfeedback.link(*linking_inputs)
    with kbfeedback.KnowledgeBase("first.kb") as kb:
        kb.add(EXAMPLE_CSV)

    benchmark_call("link(), 9 mentions", kbfeedback.link, *linking_inputs)
    large_frame = pd.DataFrame(generate_many_canopies(100_000, seed=9))
    benchmark_api_on_source(EXAMPLE_CSV, 5)
    benchmark_api_on_source(large_frame, 100_000)
    for mention_count in (2000, 20_000):
        rows = list(generate_single_canopy(mention_count, seed=9))
        benchmark_call(f"resolve(), one canopy of {mention_count:,}", kbfeedback.resolve, rows)
    authors = [row["name"] for row in generate_many_canopies(30_000)][::10]
    paper = {"authors": authors, "title": "Large"}
    benchmark_call("resolve(), a paper with 3,000 authors", kbfeedback.resolve, [paper])


def main() -> None:
    max_mentions = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
    pubmed_directory = require_dataset_directory("pubmed").resolve()
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        benchmark_startup(pubmed_directory)
        benchmark_training(3000)
        benchmark_api()
        for mention_count in (10_000, max_mentions // 10, max_mentions):
            input_path = write_synthetic_input(mention_count)
            kb_path = f"{mention_count}.kb"
            benchmark_resolve_commands(input_path, mention_count)
            benchmark_kb_commands(kb_path, input_path, mention_count)
            benchmark_web_pages(kb_path, mention_count)


if __name__ == "__main__":
    main()
