"""The services that change the papers or the model: import, removal and rebuild.

Clustering happens before the write lock is taken, so corrections continue meanwhile. They change no
cluster. If another import commits first, the plan is made again.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from pathlib import Path

from kbfeedback.corrections.parse import validate_reason
from kbfeedback.errors import InputError
from kbfeedback.kb.ingestion.change_sets import PaperChangeSet, build_import, build_removal
from kbfeedback.kb.ingestion.float_ids import apply_stored_ids
from kbfeedback.kb.ingestion.record_matching import ImportFile, RecordMatcher, prepare_files
from kbfeedback.kb.queries.ids import get_mention_ids
from kbfeedback.kb.schemas.actor import Actor
from kbfeedback.kb.schemas.changes import Change
from kbfeedback.kb.service.context import ServiceContext
from kbfeedback.kb.snapshot import Snapshot
from kbfeedback.kb.writing.imports import write_first_import, write_import
from kbfeedback.kb.writing.roster import write_roster
from kbfeedback.kb.writing.writer import Writer
from kbfeedback.pipeline.batches import (
    is_above_memory_limit,
    map_batches,
    open_spill_store_and_pool,
)
from kbfeedback.readers.roster import RosterEntry, read_roster
from kbfeedback.readers.sources import get_source_name, read_sources
from kbfeedback.readers.tables import Source
from kbfeedback.records.mention import Mention
from kbfeedback.utilities.files import PathLike, select_output_format
from kbfeedback.utilities.parallel import WorkerConfig
lazy from kbfeedback.kb.ingestion.first_import import FirstImport, stage_batch
lazy from kbfeedback.kb.ingestion.import_plan import plan_import
lazy from kbfeedback.scoring.model_file import Model, load_model

_ONE_WORKER = WorkerConfig(1)

type _Roster = Sequence[RosterEntry] | None


def import_sources(
    context: ServiceContext,
    actor: Actor,
    sources: Sequence[Source],
    *,
    roster_source: Source | None = None,
    replace: bool = False,
    job_count: int | None = 1,
    problems_path: PathLike | None = None,
) -> Change:
    """Add the papers in `sources` and the people in `roster_source`, in one transaction.

    `replace` lets any row overwrite the one with its id. Invalid records are listed in
    `problems_path`. A missing knowledge base is created.
    """
    if not sources and roster_source is None:
        raise InputError("give files of papers, or a list of people")
    select_output_format(problems_path, "csv")
    roster = None if roster_source is None else read_roster(roster_source)
    workers = WorkerConfig(job_count)
    if is_above_memory_limit(sources):
        change = context.run_or_create(
            lambda target: _import_in_batches(
                target, actor, sources, roster, workers, problems_path, replace=replace
            )
        )
        if change:
            return change
    files = prepare_files(read_sources(sources, problems_path) if sources else ())
    return context.run_or_create(
        lambda target: _import_files(target, actor, files, roster, workers, replace=replace)
    )


def import_mentions(context: ServiceContext, actor: Actor, mentions: Iterable[Mention]) -> Change:
    """Add `mentions` that have been read already, each as a row of its own."""
    records = [
        mention.replace_fields().paper if mention.paper.focus_index is None else mention.paper
        for mention in mentions
    ]
    files = [ImportFile("the mentions", records)]
    return context.run_or_create(
        lambda target: _import_files(target, actor, files, None, _ONE_WORKER, replace=False)
    )


def remove_mentions(
    context: ServiceContext,
    actor: Actor,
    ids: Sequence[str],
    *,
    restore: bool = False,
    reason: str = "",
) -> Change:
    """Remove the mentions, or all mentions of the entities, in `ids`. `restore` brings them back."""

    def build_changes(snapshot: Snapshot) -> PaperChangeSet:
        mention_ids = (
            mention_id
            for id in ids
            for mention_id in get_mention_ids(snapshot, str(id), removed=restore)
        )
        return build_removal(snapshot.storage, list(dict.fromkeys(mention_ids)), restore=restore)

    return _apply_changes(
        context, actor, build_changes, _ONE_WORKER, reason=validate_reason(reason)
    )


def rebuild_clusters(
    context: ServiceContext,
    actor: Actor,
    model_path: PathLike | None = None,
    job_count: int | None = 1,
) -> Change:
    """Resolve all papers again, with the model at `model_path` from now on if it is given."""
    new_model = load_model(Path(model_path)) if model_path else None

    def build_changes(snapshot: Snapshot) -> PaperChangeSet:
        return PaperChangeSet(
            "rebuild", f"Rebuilt with model {(new_model or snapshot.model).fingerprint}"
        )

    return _apply_changes(
        context, actor, build_changes, WorkerConfig(job_count), new_model=new_model
    )


def _import_files(
    context: ServiceContext,
    actor: Actor,
    files: Sequence[ImportFile],
    roster: _Roster,
    workers: WorkerConfig,
    *,
    replace: bool,
) -> Change:
    """Add `files`, which are held in memory, and `roster`."""

    def build_changes(snapshot: Snapshot) -> PaperChangeSet:
        storage = snapshot.storage
        matched_files = [
            ImportFile(file.name, apply_stored_ids(storage, file.records)) for file in files
        ]
        matcher = RecordMatcher(storage, matched_files, replace=replace)
        return build_import(storage, matcher, ", ".join(file.name for file in files))

    if files:
        return _apply_changes(context, actor, build_changes, workers, roster=roster)
    with context.begin_write(actor) as writer:
        return _append_roster(writer, Change(), roster)


def _import_in_batches(
    context: ServiceContext,
    actor: Actor,
    sources: Sequence[Source],
    roster: _Roster,
    workers: WorkerConfig,
    problems_path: PathLike | None,
    *,
    replace: bool,
) -> Change | None:
    """Add `sources` in bounded memory, and `roster`. Return None if papers are stored already."""
    with context.begin_read(actor) as snapshot:
        if snapshot.storage.papers.get_last_number():
            return None
        model, version = snapshot.model, _get_import_version(snapshot)
    with open_spill_store_and_pool(sources, workers) as (spill_store, pool):
        stage = partial(stage_batch, spill_store, replace=replace)
        batches = map_batches(stage, sources, problems_path, spill_store, pool)
        source_name = ", ".join(Path(get_source_name(source)).name for source in sources)
        first_import = FirstImport(source_name, batches, model, spill_store, pool)
        pool.close()  # frees the workers' memory for the database
        with context.begin_write(actor) as writer:
            if _get_import_version(writer.snapshot) == version:
                return _append_roster(writer, write_first_import(writer, first_import), roster)
            writer.storage.rollback()
    return None


def _apply_changes(
    context: ServiceContext,
    actor: Actor,
    build_changes: Callable[[Snapshot], PaperChangeSet],
    workers: WorkerConfig,
    *,
    new_model: Model | None = None,
    reason: str = "",
    roster: _Roster = None,
) -> Change:
    """Plan the result of `build_changes` on a snapshot, and then write it together with `roster`."""
    while True:
        with context.begin_read(actor) as snapshot:
            changes, version = build_changes(snapshot), _get_import_version(snapshot)
            plan = (
                None if changes.is_empty() else plan_import(snapshot, changes, workers, new_model)
            )
        if plan is None and roster is None:
            return Change(changes.summary)
        with context.begin_write(actor) as writer:
            if _get_import_version(writer.snapshot) == version:
                change = write_import(writer, plan, reason) if plan else Change(changes.summary)
                return _append_roster(writer, change, roster)
            writer.storage.rollback()  # another import or a restore committed first


def _get_import_version(snapshot: Snapshot) -> tuple[Hashable, int]:
    """Return a value that identifies the papers and the model that `snapshot` sees."""
    return snapshot.storage.generation, snapshot.counters.import_count


def _append_roster(writer: Writer, change: Change, roster: _Roster) -> Change:
    """Write `roster` in the transaction of `writer`, and return `change` with its summary extended."""
    if roster is not None:
        roster_writer = Writer(Snapshot(writer.storage, writer.snapshot.cache), writer.actor)
        change.summary = f"{change.summary} {write_roster(roster_writer, roster)}".strip()
    return change
