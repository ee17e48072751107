"""The shared store of Wick et al., section 4: the entity trees, and the locks on them.

A job is a batch of canopies. To run one round of it, a worker locks the trees of its leaves and all
unlocked neighbouring trees. The lock is a lease that the worker renews periodically. No tree is written
before the round ends, so a crashed worker leaves only a lease that expires.
"""

import io
import os
import time
import uuid
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from kbfeedback.database.bulk import insert_rows
from kbfeedback.database.database import Database
from kbfeedback.database.transactions import DatabaseFormat
from kbfeedback.entity_linking.corpus import Corpus
from kbfeedback.errors import InputError
from kbfeedback.utilities.parent_arrays import NO_NODE

LEASE_SECONDS = 10.0

_MAX_CANDIDATE_JOBS = 8
"""The number of jobs that one call of `acquire_job_lock` tries."""
_MAX_LOCKED_LEAF_PERCENT = 10
"""A job may start while other jobs have locked this share of its leaves, which skip the round."""
_TREE_DTYPE = "<i4"

_metadata = sa.MetaData()
HEADER_TABLE = sa.Table(
    "link_header",
    _metadata,
    sa.Column("version", sa.Integer),
    sa.Column("fingerprint", sa.Text),
    sa.Column("corpus", sa.LargeBinary),
)
JOBS_TABLE = sa.Table(
    "link_jobs",
    _metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("size", sa.Integer),  # the number of active leaves
    sa.Column("rounds", sa.Integer),  # the number of completed rounds
    sa.Column("holder", sa.Text),  # `JobLock.owner_id`, or NULL if unlocked
    sa.Column("expires", sa.Double),  # the end of the lease, in Unix time
    sa.Column("leaves", sa.LargeBinary),  # the two arrays of `Job`
)
LEAVES_TABLE = sa.Table(
    "link_leaves",
    _metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("tree", sa.Integer),
)
TREES_TABLE = sa.Table(
    "link_trees",
    _metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),  # the lowest leaf index
    sa.Column("job", sa.Integer, index=True),  # the job that has locked the tree, or NULL
    sa.Column("nodes", sa.LargeBinary),  # see `JobLock.trees_by_id`
)


def _discard_all_but_trees(connection: sa.Connection) -> None:
    """Migrate a store whose fingerprint is obsolete. Any change to bags or canopies requires this.

    The next run with the same page and mention counts starts from the stored trees, and runs all rounds.
    """
    connection.execute(HEADER_TABLE.update(), {"fingerprint": None})
    connection.execute(JOBS_TABLE.delete())
    connection.execute(TREES_TABLE.update(), {"job": None})


STORE_FORMAT = DatabaseFormat("linking store", 2, HEADER_TABLE, {1: _discard_all_but_trees})


class Job(NamedTuple):
    """A unit of work, as two arrays of corpus leaves."""

    active_leaves: np.ndarray
    """The leaves from which moves are proposed."""
    neighbour_leaves: np.ndarray
    """Other leaves in their canopies, whose trees are also locked if they are free."""


class JobLock(NamedTuple):
    """A lease on one round of a job, with the locked trees."""

    job_id: int
    owner_id: str
    """The process id and a random suffix, unique to this lease."""
    round_index: int
    active_leaves: np.ndarray
    trees_by_id: dict[int, np.ndarray]
    """A tree has one row per node: its corpus leaf or `NO_NODE`, and its parent's row or `NO_NODE`."""


def serialise_arrays(*arrays: np.ndarray) -> bytes:
    """Return `arrays` as the content of an `.npz` file."""
    buffer = io.BytesIO()
    np.savez(buffer, *arrays)
    return buffer.getvalue()


def deserialise_arrays(content: bytes) -> list[np.ndarray]:
    """Return the arrays that were passed to `serialise_arrays`, in order."""
    with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
        return list(arrays.values())


def get_corpus_arrays(corpus: Corpus) -> tuple[np.ndarray, ...]:
    """Return the arrays of `corpus` in the order in which they are stored and fingerprinted."""
    return (
        corpus.offsets,
        corpus.feature_ids,
        corpus.weights,
        corpus.bag_by_feature,
        corpus.name_id_by_leaf,
        corpus.neighbour_offsets,
        corpus.neighbour_name_ids,
    )


def build_header_row(fingerprint: str, corpus: Corpus) -> dict[str, Any]:
    """Return the values of `HEADER_TABLE` for a run, except the format version."""
    content = serialise_arrays(np.array(corpus.page_count), *get_corpus_arrays(corpus))
    return {"fingerprint": fingerprint, "corpus": content}


class LinkingStore(Database):
    """The database of one distributed run. Each method is a single transaction."""

    def __init__(
        self, location: str, build_header: Callable[[], dict[str, Any]] | None = None
    ) -> None:
        """Open the store at `location`. If `build_header` is given, create a missing store with it."""
        super().__init__(location, STORE_FORMAT, build_header)

    def initialise_run(
        self, fingerprint: str, corpus: Corpus, build_jobs: Callable[[], Sequence[Job]]
    ) -> None:
        """Insert the jobs and a singleton tree per leaf, unless the store already has them.

        Raise InputError if the store belongs to a run with a different `fingerprint`.
        """
        with self.begin_write() as connection:
            stored_fingerprint = connection.scalar(sa.select(HEADER_TABLE.c.fingerprint))
            # A migrated store has no fingerprint, and accepts any corpus of the same size.
            if stored_fingerprint is None and _have_equal_sizes(_read_corpus(connection), corpus):
                connection.execute(HEADER_TABLE.update(), build_header_row(fingerprint, corpus))
            elif stored_fingerprint != fingerprint:
                raise InputError(
                    f"{self.display_name}: contains a run with other input or settings; "
                    "use a different --store"
                )
            if _is_table_empty(connection, JOBS_TABLE):
                job_rows = (
                    (job_id, len(job.active_leaves), 0, None, 0.0, serialise_arrays(*job))
                    for job_id, job in enumerate(build_jobs())
                )
                insert_rows(connection, JOBS_TABLE, job_rows)
            if _is_table_empty(connection, LEAVES_TABLE):
                leaves = range(corpus.leaf_count)
                insert_rows(connection, LEAVES_TABLE, ((leaf, leaf) for leaf in leaves))
                tree_rows = (
                    (leaf, None, np.array([leaf, NO_NODE], _TREE_DTYPE).tobytes())
                    for leaf in leaves
                )
                insert_rows(connection, TREES_TABLE, tree_rows)

    def load_corpus(self) -> Corpus:
        """Return the corpus of the stored run."""
        with self.begin_read() as connection:
            return _read_corpus(connection)

    def count_remaining_leaf_rounds(self, round_count: int) -> int:
        """Return the sum over jobs of the leaf count times the unfinished rounds out of `round_count`."""
        query = sa.select(sa.func.sum(_build_remaining_work_expression(round_count)))
        with self.begin_read() as connection:
            return int(connection.scalar(query) or 0)

    def acquire_job_lock(self, round_count: int, *, use_barrier: bool = False) -> JobLock | None:
        """Release expired leases, then lock the available job with the most remaining work.

        Return None if no job with under `round_count` completed rounds can be locked now. With
        `use_barrier`, only the jobs with the fewest completed rounds are available.
        """
        with self.begin_write() as connection:
            _release_expired_locks(connection)
            if use_barrier:
                min_rounds_query = sa.select(sa.func.min(JOBS_TABLE.c.rounds))
                min_rounds = connection.execute(min_rounds_query).scalar_one()
                round_count = min(round_count, min_rounds + 1)
            candidates = connection.execute(
                sa.select(JOBS_TABLE.c.id, JOBS_TABLE.c.rounds)
                .where(JOBS_TABLE.c.holder.is_(None), JOBS_TABLE.c.rounds < round_count)
                .order_by(_build_remaining_work_expression(round_count).desc(), JOBS_TABLE.c.id)
                .limit(_MAX_CANDIDATE_JOBS)
            ).all()
            for job_id, completed_rounds in candidates:
                job = _read_job(connection, job_id)
                locked_count = _count_locked_leaves(connection, job.active_leaves)
                if 100 * locked_count <= _MAX_LOCKED_LEAF_PERCENT * len(job.active_leaves):
                    return _lock_job(connection, job_id, job, completed_rounds)
        return None

    def renew_lease(self, lock: JobLock) -> None:
        """Extend the lease of `lock` to `LEASE_SECONDS` from now, unless it has been released."""
        with self.begin_write() as connection:
            connection.execute(
                JOBS_TABLE.update().where(JOBS_TABLE.c.holder == lock.owner_id),
                {"expires": time.time() + LEASE_SECONDS},
            )

    def commit_trees(self, lock: JobLock, trees_by_id: dict[int, np.ndarray]) -> bool:
        """Replace the trees of `lock` with `trees_by_id`, complete the round and release the lock.

        Return False, and write nothing, if another worker has released the expired lease.
        """
        old_tree_ids = _index_trees_by_leaf(lock.trees_by_id)
        leaf_updates = [
            (tree_id, leaf)
            for leaf, tree_id in _index_trees_by_leaf(trees_by_id).items()
            if old_tree_ids[leaf] != tree_id
        ]
        with self.begin_write() as connection:
            job_update = connection.execute(
                JOBS_TABLE.update().where(JOBS_TABLE.c.holder == lock.owner_id),
                {"rounds": lock.round_index + 1},
            )
            if not job_update.rowcount:
                return False
            connection.execute(TREES_TABLE.delete().where(TREES_TABLE.c.job == lock.job_id))
            tree_rows = (
                (tree_id, None, tree.astype(_TREE_DTYPE).tobytes())
                for tree_id, tree in trees_by_id.items()
            )
            insert_rows(connection, TREES_TABLE, tree_rows)
            if leaf_updates:
                placeholder = "?" if connection.dialect.name == "sqlite" else "%s"
                connection.exec_driver_sql(
                    f"UPDATE link_leaves SET tree = {placeholder} WHERE id = {placeholder}",
                    leaf_updates,
                )
            _release_job_lock(connection, lock.job_id)
        return True

    def load_labels(self) -> np.ndarray:
        """Return the tree id of each leaf, which is its entity label."""
        query = sa.select(LEAVES_TABLE.c.tree).order_by(LEAVES_TABLE.c.id)
        with self.begin_read() as connection:
            return np.array(connection.scalars(query).all())


def _read_corpus(connection: sa.Connection) -> Corpus:
    content = connection.execute(sa.select(HEADER_TABLE.c.corpus)).scalar_one()
    (
        page_count,
        offsets,
        feature_ids,
        weights,
        bag_by_feature,
        name_id_by_leaf,
        neighbour_offsets,
        neighbour_name_ids,
    ) = deserialise_arrays(content)
    return Corpus(
        page_count=int(page_count),
        offsets=offsets,
        feature_ids=feature_ids,
        weights=weights,
        bag_by_feature=bag_by_feature,
        name_id_by_leaf=name_id_by_leaf,
        neighbour_offsets=neighbour_offsets,
        neighbour_name_ids=neighbour_name_ids,
    )


def _read_job(connection: sa.Connection, job_id: int) -> Job:
    query = sa.select(JOBS_TABLE.c.leaves).where(JOBS_TABLE.c.id == job_id)
    return Job(*deserialise_arrays(connection.execute(query).scalar_one()))


def _have_equal_sizes(first: Corpus, second: Corpus) -> bool:
    return first.page_count == second.page_count and first.leaf_count == second.leaf_count


def _is_table_empty(connection: sa.Connection, table: sa.Table) -> bool:
    return connection.scalar(sa.select(table.c.id).limit(1)) is None


def _index_trees_by_leaf(trees_by_id: dict[int, np.ndarray]) -> dict[int, int]:
    """Return the tree id of each corpus leaf in `trees_by_id`."""
    return {
        leaf: tree_id
        for tree_id, tree in trees_by_id.items()
        for leaf in tree[:, 0].tolist()
        if leaf != NO_NODE
    }


def _build_remaining_work_expression(round_count: int) -> sa.ColumnElement[Any]:
    """Return the SQL for a job's leaf count times its unfinished rounds out of `round_count`."""
    return JOBS_TABLE.c.size * (round_count - JOBS_TABLE.c.rounds)


def _select_tree_ids(leaves: np.ndarray) -> sa.Select[Any]:
    """Return a query for the tree id of each of `leaves`."""
    # The indices are inlined, because there can be more than the driver's parameter limit.
    leaf_list = ",".join(map(str, leaves.astype(int).tolist()))
    return sa.select(LEAVES_TABLE.c.tree).where(sa.text(f"link_leaves.id IN ({leaf_list})"))


def _count_locked_leaves(connection: sa.Connection, leaves: np.ndarray) -> int:
    """Return the number of `leaves` whose tree is locked by any job."""
    tree_ids = _select_tree_ids(leaves).subquery()
    query = sa.select(sa.func.count()).where(
        tree_ids.c.tree == TREES_TABLE.c.id, TREES_TABLE.c.job.is_not(None)
    )
    return connection.execute(query).scalar_one()


def _lock_job(connection: sa.Connection, job_id: int, job: Job, round_index: int) -> JobLock:
    """Lease `job`, lock the unlocked trees of its active and neighbour leaves, and read them."""
    owner_id = f"{os.getpid()}-{uuid.uuid4().hex}"
    tree_ids = _select_tree_ids(np.concatenate([job.active_leaves, job.neighbour_leaves]))
    connection.execute(
        TREES_TABLE.update().where(TREES_TABLE.c.id.in_(tree_ids), TREES_TABLE.c.job.is_(None)),
        {"job": job_id},
    )
    connection.execute(
        JOBS_TABLE.update().where(JOBS_TABLE.c.id == job_id),
        {"holder": owner_id, "expires": time.time() + LEASE_SECONDS},
    )
    rows = connection.execute(
        sa.select(TREES_TABLE.c.id, TREES_TABLE.c.nodes)
        .where(TREES_TABLE.c.job == job_id)
        .order_by(TREES_TABLE.c.id)
    )
    trees_by_id = {
        tree_id: np.frombuffer(nodes, _TREE_DTYPE).reshape(-1, 2) for tree_id, nodes in rows
    }
    return JobLock(job_id, owner_id, round_index, job.active_leaves, trees_by_id)


def _release_expired_locks(connection: sa.Connection) -> None:
    query = sa.select(JOBS_TABLE.c.id).where(
        JOBS_TABLE.c.holder.is_not(None), JOBS_TABLE.c.expires < time.time()
    )
    for job_id in connection.scalars(query).all():
        _release_job_lock(connection, job_id)


def _release_job_lock(connection: sa.Connection, job_id: int) -> None:
    connection.execute(TREES_TABLE.update().where(TREES_TABLE.c.job == job_id), {"job": None})
    connection.execute(JOBS_TABLE.update().where(JOBS_TABLE.c.id == job_id), {"holder": None})
