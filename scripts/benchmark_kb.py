"""Measure a knowledge base: write latency, the effect of import order, and review precision.

    python -m scripts.benchmark_kb MODEL

MODEL must not have been trained on the odd canopies: `benchmark_resolve --keep MODEL` writes such a
model.
"""

import itertools
import logging
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

import kbfeedback
from kbfeedback import KnowledgeBase
from kbfeedback.datasets.catalogue import load_dataset
from kbfeedback.datasets.scale import generate_many_canopies, generate_single_canopy
from kbfeedback.records.mention import Mention
from scripts.benchmark_resolve import BENCHMARK_DATASETS, flatten_canopies, load_canopy_halves
from scripts.calibrate_review import is_error
from scripts.measure import measure_median_seconds, write_csv

BATCH_COUNT = 30


def to_rows(mentions: Iterable[Mention]) -> list[dict[str, Any]]:
    return [mention.to_row() for mention in mentions]


def make_random_correction(kb: KnowledgeBase, rng: random.Random, kind: str) -> dict[str, Any]:
    """Return a correction on random mentions. `kind` is disown, claim, attribute or same."""
    assignments = dict(kb.get_assignments())
    subject_id, other_id = rng.sample(sorted(assignments), 2)
    if kind == "disown":
        same_entity_ids = [
            mention_id
            for mention_id, entity_id in assignments.items()
            if mention_id != other_id and entity_id == assignments[other_id]
        ]
        subject_id = rng.choice(same_entity_ids or [subject_id])
    corrections_by_kind: dict[str, dict[str, Any]] = {
        "disown": {"about": assignments[subject_id], "not": {"paper": other_id}},
        "claim": {"about": assignments[subject_id], "has": {"paper": other_id}},
        "attribute": {"about": assignments[subject_id], "has": {"note": rng.random()}},
        "same": {"same": [subject_id, other_id]},
    }
    return corrections_by_kind[kind]


def measure_correction_and_undo(
    kb: KnowledgeBase, correction: dict[str, Any]
) -> tuple[float, float]:
    """Return the seconds to submit `correction` and to undo it, which is 0 for a repeated one."""
    previous_entries = kb.log(1)
    submit_seconds = measure_median_seconds(kb.feedback, [correction])
    entries = kb.log(1)
    if entries == previous_entries:
        return submit_seconds, 0
    number = entries[0].feedback
    assert number is not None
    return submit_seconds, measure_median_seconds(kb.undo, [number])


def benchmark_single_changes(kb_path: Path) -> None:
    """Print the median latency of adding a paper, and of each kind of correction and its undo."""
    mentions = list(load_dataset("han-dblp").canopies["lee_s"].mentions)
    rng = random.Random(0)
    rng.shuffle(mentions)
    with KnowledgeBase(kb_path) as kb:
        kb.add(to_rows(mentions[50:]))
        add_seconds = measure_median_seconds(lambda row: kb.add([row]), to_rows(mentions[:50]))
        print(f"lee_s: add a paper {add_seconds * 1000:.0f} ms")
        stored_count = 0
        for target_count in (10, 1000):
            while stored_count < target_count:
                kind = ("disown", "claim", "attribute")[stored_count % 3]
                if not kb.feedback(make_random_correction(kb, rng, kind)).repeated:
                    stored_count += 1
            for kind in ("disown", "claim", "same", "attribute"):
                durations = [
                    measure_correction_and_undo(kb, make_random_correction(kb, rng, kind))
                    for _ in range(41)
                ]
                submit_ms, undo_ms = np.median(durations, axis=0) * 1000
                print(
                    f"lee_s, {target_count} stored: {kind} {submit_ms:.1f} ms, its undo {undo_ms:.1f} ms"
                )


def benchmark_merge_chain(kb_path: Path) -> None:
    """Print the latency of the 10th and the 200th of successive merges into one entity."""
    with KnowledgeBase(kb_path) as kb:
        kb.add(list(generate_single_canopy(2500)))
        durations = [
            measure_median_seconds(kb.feedback, [{"same": ["quon0-0", f"quon{index}-0"]}])
            for index in range(1, 206)
        ]
    early_ms = np.median(durations[5:15]) * 1000
    late_ms = np.median(durations[-10:]) * 1000
    print(f"synthetic: merge 10 of a chain {early_ms:.1f} ms, merge 200 {late_ms:.1f} ms")


def benchmark_concurrent_import(kb_path: Path, directory: Path) -> None:
    """Print the maximum latency of a correction while another process imports 100,000 mentions."""
    csv_path = write_csv(directory / "many.csv", generate_many_canopies(100_000, seed=1))
    with KnowledgeBase(kb_path) as kb:
        kb.add(list(generate_many_canopies(1000)))
        durations: list[float] = []
        arguments = ["kb", "add", str(kb_path), str(csv_path), "--jobs", "1"]
        command = [sys.executable, "-m", "kbfeedback", *arguments]
        with subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as importer:
            while importer.poll() is None:
                correction = {"about": "E1", "has": {"note": len(durations)}}
                durations.append(measure_median_seconds(kb.feedback, [correction]))
                time.sleep(0.1)
    print(
        f"synthetic: the longest wait during an import of 100,000 mentions {max(durations):.1f} s"
    )


def benchmark_batches_and_review(kb_path: Path, dataset_name: str, model_path: str) -> None:
    """Print the B3 F1 of batched imports and of `resolve`, and the precision of the review queue."""
    mentions = flatten_canopies(load_canopy_halves(dataset_name).test)
    random.Random(0).shuffle(mentions)
    true_rows = [{"id": mention.id, "entity": mention.true_entity_id} for mention in mentions]
    with KnowledgeBase(kb_path, model=model_path) as kb:
        for batch_index in range(BATCH_COUNT):
            kb.add(to_rows(mentions[batch_index::BATCH_COUNT]))
        batched_f1 = kbfeedback.evaluate(kb.export(), true_rows).f1.b3
        resolved = kbfeedback.resolve(to_rows(mentions), model_path)
        resolved_f1 = kbfeedback.evaluate(resolved, true_rows).f1.b3
        print(
            f"{dataset_name}: B3 in {BATCH_COUNT} batches {batched_f1:.4f}, "
            f"at once {resolved_f1:.4f}; {kb.verify()}"
        )

        true_labels = {mention.id: mention.true_entity_id for mention in mentions}
        queue = kb.review(200)
        error_flags = [is_error(item.kind, item.sides, true_labels) for item in queue]
        for limit in (50, 200):
            actual_rate = np.mean(error_flags[:limit])
            predicted_rate = np.mean([item.chance for item in queue[:limit]])
            print(
                f"{dataset_name}: errors in review's first {limit} {actual_rate:.0%}, "
                f"predicted {predicted_rate:.0%}"
            )


def main() -> None:
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as directory:
        kb_paths = (Path(directory, f"{index}.kb") for index in itertools.count())
        benchmark_single_changes(next(kb_paths))
        benchmark_merge_chain(next(kb_paths))
        benchmark_concurrent_import(next(kb_paths), Path(directory))
        for dataset_name in BENCHMARK_DATASETS:
            benchmark_batches_and_review(next(kb_paths), dataset_name, sys.argv[1])


if __name__ == "__main__":
    main()
