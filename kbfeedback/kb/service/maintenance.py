"""The services that check, back up and restore a knowledge base."""

from contextlib import closing
from pathlib import Path

from kbfeedback.database.database import Database
from kbfeedback.database.locations import parse_database_location
from kbfeedback.database.restore import restore_database
from kbfeedback.errors import InputError, NotFoundError
from kbfeedback.kb.schemas.actor import Actor
from kbfeedback.kb.schemas.changes import VerificationResult
from kbfeedback.kb.service.context import ServiceContext
from kbfeedback.kb.storage.repositories import Connection, Repositories
from kbfeedback.kb.upgrade import FORMAT
from kbfeedback.utilities.files import PathLike, select_output_format
from kbfeedback.utilities.parallel import WorkerConfig
lazy from kbfeedback.corrections.canopy_scorer import compile_kernels
lazy from kbfeedback.kb.verification import verify_snapshot
lazy from kbfeedback.scoring.model_file import Model


def preload_model(context: ServiceContext, actor: Actor) -> None:
    """Open the knowledge base and load its model and compiled code, so that no later call waits."""
    path = parse_database_location(context.location).path
    if path and not path.exists():
        raise NotFoundError(
            f"{path}: no such knowledge base; make it with: kbfeedback kb add {path} FILE"
        )
    with context.begin_read(actor) as snapshot:
        compile_kernels(snapshot.model)


def verify_knowledge_base(
    context: ServiceContext, actor: Actor, job_count: int | None = 1
) -> VerificationResult:
    """Derive clusters, entities and statuses again on `job_count` processes, and compare."""
    with context.begin_read(actor, use_cache=False) as snapshot:
        return verify_snapshot(snapshot, WorkerConfig(job_count))


def create_backup(context: ServiceContext, actor: Actor, path: PathLike) -> None:
    """Copy one state of the knowledge base to the new SQLite file `path`, without migrating it."""
    target = parse_database_location(path).path
    if not target:
        raise InputError("a backup is a file, not a PostgreSQL database")
    select_output_format(target, "sqlite")
    with closing(Database(context.location, FORMAT, skip_migration=True)) as database:
        database.copy_to_file(target, context.record_commit)


def restore_backup(context: ServiceContext, actor: Actor, path: PathLike) -> Path | None:
    """Replace the knowledge base, atomically, with the backup at `path`.

    Return the new file that holds the replaced state, or None if there was no knowledge base.
    """
    target, backup = parse_database_location(context.location), parse_database_location(path)
    return restore_database(target, backup, FORMAT, _validate_backup, context.record_commit)


def _validate_backup(connection: Connection) -> None:
    """Raise InputError if the model stored in the backup on `connection` cannot be loaded."""
    Model.from_json(Repositories(connection).metadata.get_model_json(), "the backup")
