"""Compare the accuracy and speed of `resolve` with baselines, on the three benchmark data sets.

Canopies are sorted by name. Those at even indices (the development half) are for training and
tuning, and those at odd indices are for testing.

    python -m scripts.benchmark_resolve [--s2and PYTHON_OF_ITS_ENVIRONMENT]
"""

import argparse
import inspect
import json
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import fcluster

from kbfeedback.blocking.canopies import Canopy, get_name_canopy
from kbfeedback.datasets.catalogue import load_dataset, load_mentions
from kbfeedback.evaluation.metrics import ContingencyTable
from kbfeedback.features import attributes, bags, initial_expansion
from kbfeedback.pipeline.resolve import resolve_in_memory
from kbfeedback.records import deduplication
from kbfeedback.records.mention import Mention
from kbfeedback.scoring.booster import TrainedClassifier
from kbfeedback.scoring.model_file import Model
from kbfeedback.text import name_variants, names, words
from kbfeedback.training.resolver import LabelledCollection
from kbfeedback.utilities import memory
from kbfeedback.utilities.labels import encode_labels
from kbfeedback.utilities.parallel import WorkerConfig
from scripts.labelled import (
    DATASET_WEIGHTS,
    TRAINING_SETTINGS,
    CollectionsByName,
    build_model,
    merge_frequency_tables_excluding,
    train_classifier,
)
from scripts.peers import tfidf
from scripts.peers.tfidf import Dendrogram

BENCHMARK_DATASETS = ("pubmed", "arnetminer", "han-dblp")
TIMED_RUN_COUNT = 5

type Baseline = Callable[[Sequence[Canopy]], tuple[list[Dendrogram], float]]
"""A function that returns one dendrogram for each canopy, and the CPU seconds that they took."""


class CanopyHalves(NamedTuple):
    development: list[Canopy]
    test: list[Canopy]


class BenchmarkResult(NamedTuple):
    b3_f1: float
    mentions_per_cpu_second: float


def load_canopy_halves(name: str) -> CanopyHalves:
    """Split the canopies of the data set `name` into those at even and those at odd indices."""
    canopies = list(load_dataset(name).canopies.values())
    return CanopyHalves(development=canopies[::2], test=canopies[1::2])


def flatten_canopies(canopies: Iterable[Canopy]) -> list[Mention]:
    return [mention for canopy in canopies for mention in canopy.mentions]


def compute_b3_f1(labels: Sequence[str], canopies: Sequence[Canopy]) -> float:
    """Score `labels`, which has one entity label for each mention of `canopies`, in order."""
    true_labels = [mention.true_entity_id for mention in flatten_canopies(canopies)]
    return ContingencyTable(encode_labels(labels), encode_labels(true_labels)).b3.f1


def clear_parsing_caches() -> None:
    """Clear the caches of parsed names and text.

    A cached function without parameters loads a resource, such as the nickname table. That is a
    startup cost and does not depend on the input, so its cache is kept.
    """
    memory.clear_memo_caches()
    for module in (names, attributes, bags, initial_expansion, deduplication, name_variants, words):
        for member in vars(module).values():
            if hasattr(member, "cache_clear") and inspect.signature(member).parameters:
                member.cache_clear()


def measure_cold_cpu_seconds[T](function: Callable[[], T]) -> tuple[T, float]:
    """Return the result of `function`, and its median CPU time over runs with cold caches."""
    durations = []
    for _ in range(TIMED_RUN_COUNT):
        clear_parsing_caches()
        start = time.process_time()
        result = function()
        durations.append(time.process_time() - start)
    return result, float(np.median(durations))


def evaluate_model(model: Model, canopies: Sequence[Canopy]) -> BenchmarkResult:
    """Resolve the mentions of `canopies` with `model` in one process, and score the result."""
    mentions = flatten_canopies(canopies)
    labels, seconds = measure_cold_cpu_seconds(
        lambda: (
            resolve_in_memory(mentions, model, WorkerConfig(1)).entity_labels[0].load_entity_ids()
        )
    )
    return BenchmarkResult(compute_b3_f1(labels, canopies), len(labels) / seconds)


def score_cut(
    canopies: Sequence[Canopy], dendrograms: Sequence[Dendrogram], height: float
) -> float:
    """Return the B3 F1 of cutting the dendrogram of each of `canopies` at the distance `height`."""
    labels = []
    for canopy_index, dendrogram in enumerate(dendrograms):
        clusters = [1] if dendrogram is None else fcluster(dendrogram, height, "distance")
        labels += [f"{canopy_index} {cluster}" for cluster in clusters]
    return compute_b3_f1(labels, canopies)


def evaluate_baseline(baseline: Baseline, halves: CanopyHalves) -> BenchmarkResult:
    """Tune the cut height of `baseline` on the development half, and score it on the test half.

    A baseline is given the data set's own canopies, so it does no blocking.
    """
    dendrograms, _ = baseline(halves.development)
    best_height = max(
        np.arange(0.02, 1, 0.005), key=partial(score_cut, halves.development, dendrograms)
    )
    dendrograms, seconds = baseline(halves.test)
    b3_f1 = score_cut(halves.test, dendrograms, best_height)
    return BenchmarkResult(b3_f1, len(flatten_canopies(halves.test)) / seconds)


def run_tfidf(canopies: Sequence[Canopy]) -> tuple[list[Dendrogram], float]:
    """Run the tf-idf `Baseline`."""
    return measure_cold_cpu_seconds(lambda: tfidf.build_dendrograms(canopies))


def run_s2and(python_path: str, canopies: Sequence[Canopy]) -> tuple[list[Dendrogram], float]:
    """Run the S2AND `Baseline` in the interpreter at `python_path`. Only its distances are timed."""
    rows_by_canopy = []
    for canopy in canopies:
        rows_by_canopy.append([list(mention.to_row().values()) for mention in canopy.mentions])
    script_path = Path(__file__).parent / "peers" / "s2and_distances.py"
    with tempfile.TemporaryDirectory() as directory:
        input_path = Path(directory, "in.json")
        output_path = Path(directory, "out.npz")
        input_path.write_text(json.dumps(rows_by_canopy))
        subprocess.run(
            [python_path, script_path, input_path, output_path],
            check=True,
            stderr=subprocess.DEVNULL,
        )
        with np.load(output_path) as arrays:
            dendrograms = [
                tfidf.compute_average_linkage(arrays[str(index)].astype(float))
                for index in range(len(canopies))
            ]
            return dendrograms, float(arrays["seconds"])


def train_without_canopies(
    collections: CollectionsByName, held_out_halves: Iterable[list[Canopy]]
) -> TrainedClassifier:
    """Train on `collections` without any name canopy that has a mention in `held_out_halves`."""
    held_out_names: set[str] = set()
    for canopies in held_out_halves:
        held_out_names.update(map(get_name_canopy, flatten_canopies(canopies)))
    return train_classifier(collections, lambda canopy: canopy not in held_out_names)


def print_result(dataset_name: str, method: str, result: BenchmarkResult) -> None:
    print(
        f"{dataset_name:11} {method:42} B3 F1 {result.b3_f1:.3f}  "
        f"{result.mentions_per_cpu_second:8.0f} mentions per CPU second",
        flush=True,
    )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--s2and", metavar="PYTHON", help="the interpreter that has S2AND")
    parser.add_argument("--keep", metavar="MODEL", type=Path, help="save the model to this file")
    parser.add_argument(
        "--half",
        choices=["development", "test"],
        default="test",
        help="the half that the saved model is not trained on",
    )
    return parser.parse_args()


def main() -> None:
    options = parse_arguments()
    halves_by_dataset = {name: load_canopy_halves(name) for name in BENCHMARK_DATASETS}
    collections = {
        name: LabelledCollection.from_mentions(load_mentions(name), TRAINING_SETTINGS)
        for name in DATASET_WEIGHTS
    }
    test_halves = [halves.test for halves in halves_by_dataset.values()]
    pooled_classifier = train_without_canopies(collections, test_halves)
    if options.keep:
        saved_classifier = pooled_classifier
        if options.half == "development":
            development_halves = [halves.development for halves in halves_by_dataset.values()]
            saved_classifier = train_without_canopies(collections, development_halves)
        background = merge_frequency_tables_excluding(collections, *BENCHMARK_DATASETS)
        build_model(saved_classifier, background).save(options.keep)

    for name, halves in halves_by_dataset.items():
        background = merge_frequency_tables_excluding(collections, name)
        pooled_model = build_model(pooled_classifier, background)
        print_result(name, "ours", evaluate_model(pooled_model, halves.test))
        other_collections = {other: collections[other] for other in collections if other != name}
        transfer_model = build_model(train_classifier(other_collections), background)
        print_result(
            name, "ours, trained on the other sets", evaluate_model(transfer_model, halves.test)
        )
        print_result(name, "tf-idf", evaluate_baseline(run_tfidf, halves))
    if options.s2and:
        for name, halves in halves_by_dataset.items():
            result = evaluate_baseline(partial(run_s2and, options.s2and), halves)
            print_result(name, "S2AND production", result)


if __name__ == "__main__":
    main()
