"""An open knowledge base: its connections, its transactions, and what is cached between them."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock
from typing import NamedTuple

from kbfeedback.corrections.assignments import AssignmentIndex
from kbfeedback.database.database import (
    Database,
    DatabaseExistsError,
    create_database,
    is_database_missing,
)
from kbfeedback.database.locations import parse_database_location
from kbfeedback.database.transactions import DatabaseBusyError, TransactionManager
from kbfeedback.kb.review.queue import ReviewQueue
from kbfeedback.kb.schemas.actor import Actor
from kbfeedback.kb.snapshot import Snapshot, SnapshotCache
from kbfeedback.kb.storage.metadata import build_header
from kbfeedback.kb.storage.repositories import Connection, Repositories
from kbfeedback.kb.upgrade import FORMAT
from kbfeedback.kb.writing.writer import Writer
from kbfeedback.utilities.files import PathLike
lazy from kbfeedback.corrections.canopy_scorer import compile_kernels
lazy from kbfeedback.scoring.model_file import Model, load_model

MAX_REUSED_ASSIGNMENTS = 100_000


class _LoadedAssignments(NamedTuple):
    """The assignments that the last write loaded. They are valid at `revision` and `import_count`."""

    revision: int
    import_count: int
    assignment_index: AssignmentIndex


@dataclass
class _CachedState:
    """What is kept between transactions. It is valid for one `generation` of the database."""

    generation: Hashable = None
    cache: SnapshotCache = field(default_factory=SnapshotCache)
    assignments: _LoadedAssignments | None = None
    review_queue: ReviewQueue = field(default_factory=ReviewQueue)


class ServiceContext:
    """The knowledge base at `location`, opened on first use. Threads may share it.

    `initial_model` is stored if the knowledge base has to be created. `commit_count` counts the
    changes and backups made through this object.
    """

    def __init__(self, location: PathLike, initial_model: PathLike | Model | None = None) -> None:
        self.location = location
        self.commit_count = 0
        self._initial_model = initial_model
        self._database: TransactionManager | None = None
        self._database_lock = Lock()
        self._state = _CachedState()

    def close(self) -> None:
        """Close all connections. A later transaction opens the knowledge base again."""
        with self._database_lock:
            database, self._database = self._database, None
            self._state = _CachedState()
        if database:
            database.close()

    def record_commit(self) -> None:
        """Increment `commit_count`. The database layer calls this atomically with the commit."""
        self.commit_count += 1

    @contextmanager
    def begin_read(self, actor: Actor, *, use_cache: bool = True) -> Iterator[Snapshot]:
        """Yield a consistent snapshot. There are no accounts, so any `actor` may read all of it."""
        with self._open_database().begin_read() as connection:
            storage = self._create_repositories(connection)
            state = self._get_state(storage)
            if use_cache:
                snapshot = Snapshot(storage, state.cache)
                state.cache = snapshot.cache
            else:
                snapshot = Snapshot(storage, SnapshotCache(model=state.cache.model))
            yield snapshot

    @contextmanager
    def begin_write(self, actor: Actor, *, dry_run: bool = False) -> Iterator[Writer]:
        """Take the write lock and yield a writer for `actor`. Commit at the end, unless `dry_run`."""
        with self._open_database().begin_write(on_commit=self.record_commit) as connection:
            storage = self._create_repositories(connection)
            state = self._get_state(storage)
            snapshot = Snapshot(storage, state.cache)
            import_count = snapshot.counters.import_count
            loaded, state.assignments = state.assignments, None
            if (
                loaded
                and loaded.revision == snapshot.revision
                and loaded.import_count == import_count
            ):
                loaded.assignment_index.loader = snapshot.assignment_index.loader
                snapshot.assignment_index = loaded.assignment_index
            writer = Writer(snapshot, actor, dry_run=dry_run)
            yield writer
            if dry_run:
                storage.rollback()
        state.cache = writer.snapshot.cache
        if not dry_run and len(writer.index.assignments) < MAX_REUSED_ASSIGNMENTS:
            state.assignments = _LoadedAssignments(
                writer.entry.number - 1, import_count, writer.index
            )

    def get_review_queue(self, snapshot: Snapshot) -> ReviewQueue:
        """Return the review queue of the database generation that `snapshot` sees."""
        return self._get_state(snapshot.storage).review_queue

    def store_review_items(self) -> None:
        """Store the computed review items, if that is possible without waiting for the write lock."""
        database = self._open_database()
        if database.is_writable and self._state.review_queue.has_unstored_items():
            with suppress(DatabaseBusyError), database.begin_write(wait=False) as connection:
                storage = self._create_repositories(connection)
                self._get_state(storage).review_queue.store_items(storage)

    def run_or_create[T](self, operation: Callable[[ServiceContext], T]) -> T:
        """Return the result of `operation`. A missing knowledge base is created in the same transaction."""
        location = parse_database_location(self.location)
        if not self._database and is_database_missing(location, FORMAT):
            draft = ServiceContext(self.location, self._initial_model)
            with suppress(DatabaseExistsError):  # another process created it first
                with create_database(
                    location, FORMAT, draft._build_header, self.record_commit
                ) as database:
                    draft._database = database
                    result = operation(draft)
                self._state.cache.model = draft._state.cache.model
                return result
        return operation(self)

    def _open_database(self) -> TransactionManager:
        with self._database_lock:
            self._database = self._database or Database(self.location, FORMAT)
            return self._database

    def _create_repositories(self, connection: Connection) -> Repositories:
        return Repositories(connection, self._open_database().read_generation(connection))

    def _get_state(self, storage: Repositories) -> _CachedState:
        """Return the cached state for the generation of `storage`, which is empty after a restore."""
        state = self._state
        if state.generation != storage.generation:
            state = self._state = _CachedState(
                storage.generation, SnapshotCache(model=state.cache.model)
            )
        return state

    def _build_header(self) -> dict[str, str]:
        """Load the initial model, and return the header that stores it."""
        model = self._initial_model
        if not isinstance(model, Model):
            model = load_model(Path(model) if model else None)
        self._state.cache.model = model
        compile_kernels(model)  # so that no correction holds the write lock while the compiler runs
        return build_header(model.fingerprint, model.to_json())
