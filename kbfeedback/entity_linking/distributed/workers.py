"""Asynchronous distributed inference (Wick et al., section 4): lock, read, sample, write back."""

import hashlib
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from kbfeedback.entity_linking.corpus import Corpus
from kbfeedback.entity_linking.distributed.locks import (
    LEASE_SECONDS,
    Job,
    JobLock,
    LinkingStore,
    build_header_row,
    get_corpus_arrays,
)
from kbfeedback.entity_linking.hierarchical.forest import Forest
from kbfeedback.entity_linking.hierarchical.mcmc import CanopyIndex
from kbfeedback.entity_linking.hierarchical.sweeps import initialise_forest, run_mcmc_sweep
from kbfeedback.entity_linking.settings import HierarchicalSettings
from kbfeedback.utilities.parallel import WorkerConfig, WorkerPool, create_progress_bar
from kbfeedback.utilities.parent_arrays import NO_NODE, find_roots

ROUNDS_PER_JOB = 2
"""Each job is locked this many times, each time for an equal share of the sweeps."""
TARGET_LEAVES_PER_JOB = 3000
"""Canopies are batched up to this many leaves. A larger canopy is a separate job."""

_PROGRESS_INTERVAL_SECONDS = 0.1
_LOCK_RETRY_SECONDS = 0.05


class WorkerTask(NamedTuple):
    """The parameters that every worker of a run receives. The corpus is read from the store."""

    store_location: str
    settings: HierarchicalSettings
    seed: int
    use_barrier: bool


def compute_fingerprint(corpus: Corpus, settings: HierarchicalSettings, seed: int) -> str:
    """Return the digest of a run's input. Existing stores contain it, so the hashed text must not change."""
    assignments = ", ".join(f"{config_key}={value!r}" for config_key, value in settings)
    digest = hashlib.sha256(f"(Hierarchical({assignments}), {seed!r})".encode())
    for array in get_corpus_arrays(corpus):
        digest.update(array.tobytes())
    return digest.hexdigest()


def infer_labels_distributed(
    corpus: Corpus,
    settings: HierarchicalSettings,
    seed: int,
    store_location: str | None,
    workers: WorkerConfig,
    *,
    use_barrier: bool = False,
) -> np.ndarray:
    """Run joint inference on `workers`, and return an entity label per leaf.

    An interrupted run in `store_location` is resumed. Without one, the store is a temporary SQLite
    file. With `use_barrier`, no job starts a round until all jobs have finished the previous one.
    """
    fingerprint = compute_fingerprint(corpus, settings, seed)
    with tempfile.TemporaryDirectory() as temporary_directory:
        location = store_location or str(Path(temporary_directory, "store"))
        if "://" not in location:
            location = str(Path(location).resolve())
        store = LinkingStore(location, lambda: build_header_row(fingerprint, corpus))
        with closing(store):
            store.initialise_run(fingerprint, corpus, lambda: list(iter_jobs(corpus)))
            task = WorkerTask(location, settings, seed, use_barrier)
            _run_workers(store, task, workers, corpus.leaf_count)
            return store.load_labels()


def _run_workers(
    store: LinkingStore, task: WorkerTask, workers: WorkerConfig, leaf_count: int
) -> None:
    """Run `task` on every worker, and show progress until `store` has no rounds left."""
    total = ROUNDS_PER_JOB * leaf_count
    worker_count = workers.count_workers()
    with WorkerPool(workers) as pool, create_progress_bar("Linking", total) as progress_bar:

        def update_progress(remaining: int) -> None:
            progress_bar.update(total - remaining - progress_bar.n)

        running = set()
        if executor := pool.get_executor(worker_count):
            running = {executor.submit(run_worker, task) for _ in range(worker_count)}
        else:
            run_worker(task, update_progress)
        while remaining := store.count_remaining_leaf_rounds(ROUNDS_PER_JOB):
            update_progress(remaining)
            finished, running = wait(
                running, timeout=_PROGRESS_INTERVAL_SECONDS, return_when="FIRST_COMPLETED"
            )
            for future in finished:
                future.result()  # raises the worker's exception


def iter_jobs(corpus: Corpus) -> Iterator[Job]:
    """Yield jobs whose active leaves partition the leaves of `corpus`."""
    adjacency = sparse.csr_array(
        (
            np.ones(len(corpus.neighbour_name_ids)),
            corpus.neighbour_name_ids,
            corpus.neighbour_offsets,
        ),
        (corpus.name_count, corpus.name_count),
    )
    job_by_name = _assign_names_to_jobs(corpus, adjacency)
    _, first_leaves = np.unique(corpus.name_id_by_leaf, return_index=True)
    for job_id in range(job_by_name.max() + 1):
        is_in_job = job_by_name == job_id
        name_ids = np.flatnonzero(is_in_job)
        # One leaf of each neighbouring name, including pages, is enough to reach the nearby entities.
        neighbour_ids = np.setdiff1d(adjacency[name_ids].indices, name_ids)
        yield Job(
            active_leaves=np.flatnonzero(is_in_job[corpus.name_id_by_leaf]),
            neighbour_leaves=first_leaves[neighbour_ids],
        )


def _assign_names_to_jobs(corpus: Corpus, adjacency: sparse.csr_array) -> np.ndarray:
    """Return the job id of each name id. `adjacency` has a row with the canopy of each name.

    A name is in the same job as its nearest neighbour, so that few entities span two jobs.
    """
    offsets = corpus.neighbour_offsets
    # A canopy starts with the name itself, so the nearest neighbour, if any, is second.
    nearest_ids = corpus.neighbour_name_ids[np.minimum(offsets[:-1] + 1, offsets[1:] - 1)]
    nearest_graph = sparse.csr_array(
        (np.ones(corpus.name_count), nearest_ids, np.arange(corpus.name_count + 1)), adjacency.shape
    )
    _, component_by_name = csgraph.connected_components(nearest_graph)
    leaf_counts = np.bincount(component_by_name[corpus.name_id_by_leaf])

    # This order keeps components with overlapping canopies close together.
    name_order = csgraph.reverse_cuthill_mckee(sparse.csr_matrix(adjacency))
    job_by_component = np.zeros(len(leaf_counts), np.int64)
    job_id = 0
    job_leaf_count = 0
    for component in dict.fromkeys(component_by_name[name_order].tolist()):
        if job_leaf_count and job_leaf_count + leaf_counts[component] > TARGET_LEAVES_PER_JOB:
            job_id += 1
            job_leaf_count = 0
        job_by_component[component] = job_id
        job_leaf_count += leaf_counts[component]
    return job_by_component[component_by_name]


def run_worker(task: WorkerTask, report_progress: Callable[[int], None] | None = None) -> None:
    """Lock, sample and commit jobs until all of them have finished their rounds.

    `report_progress` is called with `count_remaining_leaf_rounds` before each attempt to lock a job.
    """
    with closing(LinkingStore(task.store_location)) as store:
        corpus = store.load_corpus()
        while remaining := store.count_remaining_leaf_rounds(ROUNDS_PER_JOB):
            if report_progress:
                report_progress(remaining)
            if lock := store.acquire_job_lock(ROUNDS_PER_JOB, use_barrier=task.use_barrier):
                with _renew_lease_in_background(store, lock):
                    store.commit_trees(lock, sample_locked_trees(corpus, lock, task))
            else:
                time.sleep(_LOCK_RETRY_SECONDS)


@contextmanager
def _renew_lease_in_background(store: LinkingStore, lock: JobLock) -> Iterator[None]:
    """Renew the lease of `lock` from a thread until the block exits."""
    stop_event = threading.Event()

    def renew_until_stopped() -> None:
        while not stop_event.wait(LEASE_SECONDS / 4):
            store.renew_lease(lock)

    thread = threading.Thread(target=renew_until_stopped, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()


def sample_locked_trees(corpus: Corpus, lock: JobLock, task: WorkerTask) -> dict[int, np.ndarray]:
    """Run the sweeps of the round of `lock` on its trees, and return the new trees by id."""
    leaves, parents = _merge_trees(list(lock.trees_by_id.values()))
    forest = initialise_forest(corpus, task.settings, leaves, parents)
    canopies = CanopyIndex.from_corpus(corpus, leaves)
    active_nodes = np.flatnonzero(np.isin(leaves, lock.active_leaves))
    sweeps_by_round = np.array_split(np.arange(task.settings.sweeps), ROUNDS_PER_JOB)
    for sweep_index in sweeps_by_round[lock.round_index].tolist():
        run_mcmc_sweep(forest, canopies, active_nodes, task.settings, sweep_index, task.seed)
    return _split_forest(forest, leaves)


def _merge_trees(trees: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Convert stored `trees` (see `JobLock`) to the `leaves` and `parents` of `build_forest`."""
    tree_sizes = list(map(len, trees))
    leaf_by_row, local_parents = np.concatenate(trees).astype(np.int64).T
    tree_offset_by_row = np.repeat(np.cumsum(tree_sizes) - tree_sizes, tree_sizes)
    is_root = local_parents == NO_NODE
    parent_rows = np.where(is_root, NO_NODE, local_parents + tree_offset_by_row)

    row_by_node = np.argsort(leaf_by_row == NO_NODE, kind="stable")  # a forest has its leaves first
    node_by_row = np.argsort(row_by_node)
    leaves = leaf_by_row[leaf_by_row != NO_NODE]
    parents = np.full(2 * len(leaves) + 1, NO_NODE)
    parents[: len(row_by_node)] = np.where(is_root, NO_NODE, node_by_row[parent_rows])[row_by_node]
    return leaves, parents


def _split_forest(forest: Forest, leaves: np.ndarray) -> dict[int, np.ndarray]:
    """Convert `forest`, whose node `i` is the corpus leaf `leaves[i]`, to stored trees by id."""
    parents = forest.nodes["parent"]
    used_nodes = np.flatnonzero(forest.nodes["leaf_count"])
    roots = find_roots(parents)[used_nodes]
    nodes_by_root = used_nodes[np.argsort(roots, kind="stable")]
    tree_boundaries = np.flatnonzero(np.diff(np.sort(roots))) + 1
    row_by_node = np.full(
        len(parents) + 1, NO_NODE
    )  # the extra element maps NO_NODE (-1) to itself
    trees_by_id = {}
    for nodes in np.split(nodes_by_root, tree_boundaries):
        row_by_node[nodes] = np.arange(len(nodes))
        tree_leaves = leaves[nodes[nodes < len(leaves)]]
        internal_count = len(nodes) - len(tree_leaves)
        leaf_column = np.pad(tree_leaves, (0, internal_count), constant_values=NO_NODE)
        parent_column = row_by_node[parents[nodes]]
        trees_by_id[int(tree_leaves.min())] = np.column_stack([leaf_column, parent_column])
    return trees_by_id
