"""`KnowledgeBase`: the Python API of a stored knowledge base. It delegates to the services."""

import getpass
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

lazy import pandas as pd

from kbfeedback.kb.schemas.actor import Actor
from kbfeedback.kb.schemas.changes import Change, LogEntry, VerificationResult
from kbfeedback.kb.schemas.explanations import Explanation, ReviewItem
from kbfeedback.kb.schemas.profiles import Profile, SearchResult
from kbfeedback.kb.service import corrections, imports, maintenance, queries, review
from kbfeedback.kb.service.context import ServiceContext
from kbfeedback.kb.service.corrections import CorrectionRequest
from kbfeedback.readers.tables import Source
from kbfeedback.records.mention import Mention
from kbfeedback.utilities.files import PathLike
from kbfeedback.writers.tables import OutputTable
lazy from kbfeedback.scoring.model_file import Model


class KnowledgeBase:
    """A knowledge base in an SQLite file, or in PostgreSQL by URL. The first `add` creates it.

    Every change is one transaction, and threads and processes may share a knowledge base.

    `who` is logged with each change; the default is `$KBFEEDBACK_USER`, or else the login name.
    `model` is the model file of a new knowledge base; an existing one keeps its own.
    """

    def __init__(
        self, location: PathLike, who: str | None = None, model: PathLike | Model | None = None
    ) -> None:
        self.location = location
        self.who = who or _get_default_user()
        self.context = ServiceContext(location, model)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Close all connections. A later call opens the knowledge base again."""
        self.context.close()

    @property
    def actor(self) -> Actor:
        """The actor of every service call."""
        return Actor(self.who)

    @property
    def commit_count(self) -> int:
        """The changes and backups made by this object. It shows whether an interrupted call took effect."""
        return self.context.commit_count

    # Changes

    def add(
        self,
        *sources: Source,
        people: Source | None = None,
        replace: bool = False,
        jobs: int | None = 1,
        problems: PathLike | None = None,
    ) -> Change:
        """Add the papers in `sources`, which are paths, data frames or lists of dicts.

        `people` is a roster of known people. `replace` lets any row overwrite the one with its id.
        `jobs` is the number of processes, or None for one per core. Invalid records are listed in
        the CSV file `problems`.
        """
        return imports.import_sources(
            self.context,
            self.actor,
            sources,
            roster_source=people,
            replace=replace,
            job_count=jobs,
            problems_path=problems,
        )

    def add_mentions(self, mentions: Iterable[Mention]) -> Change:
        """Add `mentions` that have been read already, each as a row of its own."""
        return imports.import_mentions(self.context, self.actor, mentions)

    def remove(self, *ids: str, restore: bool = False, reason: str = "") -> Change:
        """Remove the mentions, or all mentions of the entities, in `ids`. `restore` brings them back."""
        return imports.remove_mentions(
            self.context, self.actor, ids, restore=restore, reason=reason
        )

    def rebuild(self, model: PathLike | None = None, jobs: int | None = 1) -> Change:
        """Resolve all papers again on `jobs` processes, from now on with the file `model` if given."""
        return imports.rebuild_clusters(self.context, self.actor, model, jobs)

    def feedback(self, request: CorrectionRequest, dry_run: bool = False) -> Change:
        """Submit `request`, which has the form of a line of a feedback file. `dry_run` stores nothing."""
        return corrections.submit_correction(self.context, self.actor, request, dry_run=dry_run)

    def submit_corrections(
        self, requests: Iterable[tuple[str, CorrectionRequest]], dry_run: bool = False
    ) -> list[Change]:
        """Submit all `requests`, or none. Each comes with the location that an error should name."""
        return corrections.submit_corrections(self.context, self.actor, requests, dry_run=dry_run)

    def undo(self, number: int, reason: str = "", dry_run: bool = False) -> Change:
        """Undo the correction `number`, and log `reason`. `dry_run` stores nothing."""
        return corrections.undo_correction(
            self.context, self.actor, number, reason=reason, dry_run=dry_run
        )

    # Queries

    def search(self, query: str, limit: int = 100, offset: int = 0) -> SearchResult:
        """Return `limit` profiles from `offset` on that match `query`, and the number of all.

        The query is an id of any kind or a name, or failing those, a paper's title or DOI.
        """
        return queries.search_profiles(self.context, self.actor, query, limit, offset)

    def show(self, query: str, limit: int = 100, offset: int = 0) -> list[Profile]:
        """Return the profiles that `search` finds for `query`, `limit` and `offset`."""
        return self.search(query, limit, offset).people

    def explain(self, a: str, b: str) -> Explanation:
        """Return why the mentions or entities with the ids `a` and `b` are together or apart."""
        return queries.explain_ids(self.context, self.actor, a, b)

    def review(self, limit: int | None = 20, offset: int = 0) -> list[ReviewItem]:
        """Return `limit` review items from `offset` on, the most important first."""
        review.refresh_queue(self.context, self.actor)
        return review.list_items(self.context, self.actor, limit, offset)

    def log(
        self, limit: int | None = None, before: int | None = None, about: str | None = None
    ) -> list[LogEntry]:
        """Return the last `limit` log entries before number `before`, oldest first.

        With `about`, only those that concern that mention or entity, each with its moves.
        """
        return queries.list_log_entries(self.context, self.actor, limit, before, about)

    def export(self, table: str = "mentions", details: bool = False) -> pd.DataFrame:
        """Return the output `table`. `details` adds the further columns of `mentions`."""
        return self.get_table(table, details=details).to_frame()

    def get_table(self, name: str, *, details: bool = False) -> OutputTable:
        """Return the rows of `export` for the table `name`, without importing pandas."""
        return queries.export_table(self.context, self.actor, name, details=details)

    def get_assignments(self) -> list[tuple[str, str]]:
        """Return the id and entity id of each mention, sorted by id."""
        return queries.get_assignments(self.context, self.actor)

    def get_mentions(self, ids: Sequence[str]) -> list[Mention]:
        """Return the mentions with `ids` that exist, in that order."""
        return queries.get_mentions(self.context, self.actor, ids)

    def iter_profiles(self) -> Iterator[Profile]:
        """Yield every profile, in the order of the entity ids."""
        return queries.iter_profiles(self.context, self.actor)

    # Maintenance

    def verify(self, jobs: int | None = 1) -> VerificationResult:
        """Derive everything again on `jobs` processes. The result is true if nothing differs."""
        return maintenance.verify_knowledge_base(self.context, self.actor, jobs)

    def backup(self, path: PathLike) -> None:
        """Copy one state of the knowledge base to the new SQLite file `path`, in its stored format."""
        maintenance.create_backup(self.context, self.actor, path)

    def restore(self, path: PathLike) -> Path | None:
        """Replace the knowledge base, atomically, with the backup at `path`.

        Return the new file that holds the replaced state, or None if there was no knowledge base.
        """
        return maintenance.restore_backup(self.context, self.actor, path)


def _get_default_user() -> str:
    with suppress(KeyError, OSError):
        return os.environ.get("KBFEEDBACK_USER") or getpass.getuser()
    return "unknown"
