"""Compare the single-core CPU time of `resolve` with that of release 0.2.0.

    python -m scripts.benchmark_release

The input is the names, titles, venues and years of the acl data set. The two versions run
alternately, as whole processes. The release is checked out from this repository's history, and
requires joblib.
"""

import json
import os
import resource
import statistics
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

from kbfeedback.datasets.catalogue import load_mentions
from kbfeedback.records.paper import Paper
from scripts.measure import measure_command

REPOSITORY_ROOT = Path(__file__).parents[1]
RELEASE_COMMIT = "40dd97f"
RUN_COUNT = 3


def write_papers(path: Path, papers: Iterable[Paper]) -> None:
    """Write the author names, title, venue and year of `papers` to `path` as JSON lines."""
    with path.open("w", encoding="utf-8") as file:
        for index, paper in enumerate(papers):
            row = {
                "id": f"p{index}",
                "authors": [author.name for author in paper.authors],
                "title": paper.title,
                "venue": paper.venue,
                "year": paper.year,
            }
            print(json.dumps(row, ensure_ascii=False), file=file)


def measure_cpu_seconds(input_path: Path, checkout: Path) -> float:
    """Return the user plus system time of resolving `input_path` with the package in `checkout`."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    measure_command("resolve", input_path, "--jobs", 1, cwd=checkout)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    # The mentions of a paper share one `Paper` object.
    papers = {id(mention.paper): mention.paper for mention in load_mentions("acl")}.values()
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    current_durations = []
    release_durations = []
    with tempfile.TemporaryDirectory() as directory:
        release_checkout = Path(directory, "release")
        subprocess.run(["git", "clone", "--quiet", REPOSITORY_ROOT, release_checkout], check=True)
        subprocess.run(
            ["git", "-C", release_checkout, "checkout", "--quiet", RELEASE_COMMIT], check=True
        )
        input_path = Path(directory, "acl.jsonl")
        write_papers(input_path, papers)
        for _ in range(RUN_COUNT + 1):
            current_durations.append(measure_cpu_seconds(input_path, REPOSITORY_ROOT))
            release_durations.append(measure_cpu_seconds(input_path, release_checkout))
    # The first run of each version is a warm-up.
    current = statistics.median(current_durations[1:])
    release = statistics.median(release_durations[1:])
    print(f"now {current:.1f} s, 0.2.0 {release:.1f} s, ratio {current / release:.2f}")


if __name__ == "__main__":
    main()
