"""Benchmark the linker's speed and scale, and `dirichlet` on GUM's people.

Fetch ottqa, coarsewsd and gum first.

    python -m scripts.benchmark_linking [gum] [apple] [crowd] [workers] [scale]
"""

import json
import random
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import kbfeedback
from kbfeedback.entity_linking.distributed.workers import infer_labels_distributed
from kbfeedback.entity_linking.methods import SINGLE_PROCESS, Linker
from kbfeedback.entity_linking.records import encode_record
from kbfeedback.entity_linking.settings import load_method_settings
from kbfeedback.experiments.linking import datasets
from kbfeedback.experiments.linking.tables import evaluate_links
from kbfeedback.utilities.parallel import WorkerConfig
from scripts.measure import measure_command, measure_median_seconds
from tests.cluster import start_dask_cluster
from tests.entity_linking.factories import compute_same_name_accuracy, generate_same_name_corpus

REPEAT_COUNT = 3


@contextmanager
def write_temporary_dataset(mentions, pages):
    """Yield the paths of two temporary JSON Lines files, with `mentions` and with `pages`."""
    with tempfile.TemporaryDirectory() as directory:
        paths = Path(directory, "mentions.jsonl"), Path(directory, "pages.jsonl")
        for path, records in zip(paths, (mentions, pages), strict=True):
            with path.open("w") as file:
                file.writelines(json.dumps(encode_record(record)) + "\n" for record in records)
        yield paths


def benchmark_gum():
    """Print the mean pairwise F1 on the people that the transducer was not trained on."""
    mentions = datasets.load_gum_person_mentions(parity=1)
    linker = Linker(mentions, [])
    for method in ("string-match", "dirichlet"):
        f1_scores = []
        for seed in range(REPEAT_COUNT):
            links = linker.link_mentions(method, load_method_settings(), seed)
            f1_scores.append(evaluate_links(links, mentions, []).pairwise_f1)
        mean_f1 = sum(f1_scores) / REPEAT_COUNT
        print(f"gum, {len(mentions)} mentions in the odd documents: {method} {mean_f1:.3f}")


def benchmark_apple():
    """Print the run time of `link` and of the tf-idf baseline on the `apple` dataset."""
    baseline_program = [Path(__file__).parent / "peers" / "nearest_page.py"]
    dataset = datasets.load_word_sense_dataset("apple")
    with write_temporary_dataset(*dataset) as (mentions_path, pages_path):
        joint_seconds = measure_median_seconds(
            lambda _: measure_command("link", mentions_path, "--pages", pages_path),
            range(REPEAT_COUNT),
        )
        baseline_seconds = measure_median_seconds(
            lambda _: measure_command(mentions_path, pages_path, program=baseline_program),
            range(REPEAT_COUNT),
        )
    print(
        f"apple: joint {joint_seconds:.2f} s, nearest page {baseline_seconds:.2f} s, "
        f"{joint_seconds / baseline_seconds:.1f} times"
    )


def benchmark_same_name_pages():
    """Print the accuracy and CPU time on synthetic pages that all have the same name."""
    kbfeedback.link(*generate_same_name_corpus(30, random.Random(0)))  # loads the compiled code
    for page_count in (100, 300, 1000):
        mentions, pages = generate_same_name_corpus(page_count, random.Random(1))
        start = time.process_time()
        accuracy = compute_same_name_accuracy(kbfeedback.link(mentions, pages))
        seconds = time.process_time() - start
        print(f"{page_count} pages of one name: {accuracy:.1%} correct, {seconds:.1f} s")


def benchmark_workers():
    """Time distributed inference on `java` and `apple`, plus few or many ambiguous table cells."""
    cells = datasets.load_table_cell_dataset()
    java = datasets.load_word_sense_dataset("java")
    apple = datasets.load_word_sense_dataset("apple")
    entity_ids_by_name = defaultdict(set)
    for mention in cells.mentions:
        entity_ids_by_name[mention.name].add(mention.true_entity_id)
    for min_entities_per_name in (40, 3):
        mentions = [
            mention
            for mention in cells.mentions
            if len(entity_ids_by_name[mention.name]) >= min_entities_per_name
        ]
        page_ids = {mention.true_entity_id for mention in mentions}
        page_ids -= set(datasets.SENSE_TITLES_BY_WORD["apple"])
        pages = [page for page in cells.pages if page.id in page_ids]
        linker = Linker(mentions + java.mentions + apple.mentions, pages + apple.pages)
        time_distributed_runs(linker, worker_count=1, barrier_flags=[False])
        time_distributed_runs(linker, worker_count=2, barrier_flags=[False, True] * REPEAT_COUNT)


def time_distributed_runs(linker, worker_count, barrier_flags):
    """Run `linker` on a local Dask cluster once per `barrier_flags` value, and print time and F1."""
    settings = load_method_settings().joint
    mentions = linker.input_mentions
    results_by_flag = defaultdict(list)
    with (
        tempfile.TemporaryDirectory() as directory,
        start_dask_cluster(Path(directory), worker_count) as (client, _),
    ):
        workers = WorkerConfig(scheduler_address=client.scheduler.address)
        warmup_corpus = Linker(mentions[::200], []).corpus  # loads the compiled code on each worker
        client.run(infer_labels_distributed, warmup_corpus, settings, 0, None, SINGLE_PROCESS)
        corpus = linker.corpus
        for use_barrier in barrier_flags:
            start = time.perf_counter()
            labels = infer_labels_distributed(
                corpus, settings, 0, None, workers, use_barrier=use_barrier
            )
            seconds = time.perf_counter() - start
            f1 = evaluate_links(linker.build_links(labels), mentions, []).pairwise_f1
            results_by_flag[use_barrier].append((seconds, f1))
    for use_barrier, results in results_by_flag.items():
        summary = ", ".join(f"{seconds:.1f} s (F1 {f1:.3f})" for seconds, f1 in sorted(results))
        suffix = ", barrier" if use_barrier else ""
        print(f"{len(mentions):,} mentions, workers: {worker_count}{suffix}: {summary}")


def benchmark_scale():
    """Print the time and peak memory of `link` on a tenth of OTT-QA's cells, and on all of them."""
    cells = datasets.load_table_cell_dataset()
    sample = random.Random(0).sample(cells.mentions, len(cells.mentions) // 10)
    for mentions in (sample, cells.mentions):
        entity_ids = {mention.true_entity_id for mention in mentions}
        pages = [page for page in cells.pages if page.id in entity_ids]
        with write_temporary_dataset(mentions, pages) as (mentions_path, pages_path):
            seconds, gigabytes = measure_command("link", mentions_path, "--pages", pages_path)
        print(f"ottqa, {len(mentions):,} mentions: {seconds:.0f} s, {gigabytes:.1f} GB", flush=True)


BENCHMARKS = {
    "gum": benchmark_gum,
    "apple": benchmark_apple,
    "crowd": benchmark_same_name_pages,
    "workers": benchmark_workers,
    "scale": benchmark_scale,
}


def main():
    for name in sys.argv[1:] or BENCHMARKS:
        BENCHMARKS[name]()


if __name__ == "__main__":
    main()
