"""What an import or a removal changes in the stored papers and mentions, before any clustering."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Literal

from kbfeedback.blocking.canopies import get_name_canopy
from kbfeedback.errors import InputError, NotFoundError
from kbfeedback.kb.ingestion.record_matching import RecordMatcher
from kbfeedback.kb.storage.papers import StoredPaper
from kbfeedback.kb.storage.repositories import Repositories
from kbfeedback.kb.storage.rows import MentionRow
from kbfeedback.records.deduplication import is_same_paper_given_shared_id
from kbfeedback.records.mention import Mention
from kbfeedback.text.name_variants import is_clearly_different_name

MAX_SHOWN_IDS = 20


@dataclass
class PaperChangeSet:
    """The changes of one log entry with `action` and `summary`."""

    action: Literal["add", "remove", "restore", "rebuild"]
    summary: str = ""
    new_rows: dict[str, MentionRow] = field(default_factory=dict)
    """The added and changed mentions as they will be, by id."""
    old_rows: dict[str, MentionRow] = field(default_factory=dict)
    """The changed mentions as they are stored, by id."""
    written_papers: dict[int, StoredPaper] = field(default_factory=dict)
    replaced_numbers: list[int] = field(default_factory=list)
    """The stored papers that are superseded. `written_papers` may reuse their numbers."""
    released_ids: list[str] = field(default_factory=list)
    """The mention ids that now denote another paper or person."""

    def is_empty(self) -> bool:
        """Return whether there is nothing to write."""
        return not (self.new_rows or self.written_papers or self.action == "rebuild")

    def count_net_additions(self) -> int:
        """Return the change in the number of active mentions."""
        new_count = sum(row.active for row in self.new_rows.values())
        return new_count - sum(row.active for row in self.old_rows.values())


def build_removal(storage: Repositories, ids: Sequence[str], *, restore: bool) -> PaperChangeSet:
    """Return the change set that removes the mentions `ids`, or with `restore` brings them back."""
    row_by_id = {row.id: row for row in storage.mentions.get_rows("id", ids)}
    if missing_ids := [id for id in ids if id not in row_by_id]:
        raise NotFoundError(f"there is no mention {missing_ids[0]!r}")
    old_rows = {id: row_by_id[id] for id in ids if row_by_id[id].active != restore}
    return PaperChangeSet(
        "restore" if restore else "remove",
        f"{'Restored' if restore else 'Removed'} {_format_ids(list(old_rows)) or 'nothing'}.",
        new_rows={id: row._replace(active=restore) for id, row in old_rows.items()},
        old_rows=old_rows,
    )


def build_import(
    storage: Repositories | None, matcher: RecordMatcher, source_name: str
) -> PaperChangeSet:
    """Return the change set for the result of `matcher`. `storage` is None if nothing is stored."""
    return _ImportBuilder(storage, matcher).build_change_set(source_name)


class _ImportBuilder:
    """Derives the rows to write from the record groups that `matcher` changed."""

    def __init__(self, storage: Repositories | None, matcher: RecordMatcher) -> None:
        self._storage, self._matcher = storage, matcher
        self._stored_papers = matcher.index.stored_papers
        self._stored_rows: dict[str, MentionRow] = {}
        self._unused_numbers = count(1)
        if storage:
            ids = [id for paper in self._stored_papers.values() for id in paper.bylines]
            self._stored_rows = {row.id: row for row in storage.mentions.get_rows("id", ids)}
            self._unused_numbers = count(storage.papers.get_last_number() + 1)
        self._changes = PaperChangeSet("add")

    def build_change_set(self, source_name: str) -> PaperChangeSet:
        """Return the change set, with a summary that names `source_name`."""
        changes, matcher, stored_rows = self._changes, self._matcher, self._stored_rows
        number_by_id = self._add_changed_papers()
        dropped_ids = self._add_papers_for_dropped_mentions(number_by_id)
        relisted_ids = self._find_relisted_ids(dropped_ids)
        for id in sorted(relisted_ids - number_by_id.keys()):
            changes.old_rows[id] = stored_rows[id]
            changes.new_rows[id] = stored_rows[id]._replace(active=True)
        changed_count = 0
        for id in sorted(stored_rows.keys() & number_by_id.keys()):
            is_active = (stored_rows[id].active and id not in dropped_ids) or id in relisted_ids
            changed_count += self._update_row(
                stored_rows[id], number_by_id[id], is_active=is_active
            )
        for number, paper in changes.written_papers.items():
            changes.new_rows.update(
                (row.id, row) for row in _iter_new_rows(number, paper, stored_rows)
            )

        new_count = len(changes.new_rows) - len(changes.old_rows)
        active_ids = {id for id, row in stored_rows.items() if row.active}
        removed_count = len((matcher.listed_ids & stored_rows.keys()) - active_ids - relisted_ids)
        known_count = max(matcher.listed_count - new_count - changed_count - removed_count, 0)
        ids_by_heading = {
            "No longer on their papers, and removed": dropped_ids & active_ids,
            "Listed again, and restored": relisted_ids,
            "Missing from an incomplete author list, and kept (--replace removes them)": (
                (matcher.unlisted_ids - dropped_ids) & active_ids
            ),
        }
        sentences = [
            format_import_summary(source_name, new_count, known_count, changed_count, removed_count)
        ]
        sentences += [
            f"{heading}: {_format_ids(sorted(ids))}."
            for heading, ids in ids_by_heading.items()
            if ids
        ]
        changes.summary = " ".join(sentences)
        return changes

    def _add_changed_papers(self) -> dict[str, int]:
        """Write a paper for each changed group, and return the paper number by mention id."""
        written_papers = self._changes.written_papers
        for group in self._matcher.index.groups:
            if group.is_changed:
                self._changes.replaced_numbers += group.paper_numbers
                if group.entries:
                    number = min(group.paper_numbers, default=0) or next(self._unused_numbers)
                    written_papers[number] = group.to_stored_paper()
        return {id: number for number, paper in written_papers.items() for id in paper.bylines}

    def _add_papers_for_dropped_mentions(self, number_by_id: dict[str, int]) -> set[str]:
        """Return the stored mentions that are on no written paper any more.

        Each gets a paper of its own, entered in `number_by_id`, so that it can be restored.
        """
        dropped_ids = set()
        for old_number in self._changes.replaced_numbers:
            old_paper = self._stored_papers[old_number]
            for id in sorted(old_paper.bylines):
                if id in self._stored_rows and id not in number_by_id:
                    record = old_paper.get_mention(id).replace_fields().paper
                    number = number_by_id[id] = next(self._unused_numbers)
                    self._changes.written_papers[number] = StoredPaper(
                        [record._replace(doi="", ids=(), id="")]
                    )
                    dropped_ids.add(id)
        return dropped_ids

    def _find_relisted_ids(self, dropped_ids: set[str]) -> set[str]:
        """Return the listed mentions whose latest removal was by an import, and not by `remove`."""
        if not self._storage:
            return set()
        listed_ids = (self._matcher.listed_ids - dropped_ids) & self._stored_rows.keys()
        removed_ids = [id for id in listed_ids if not self._stored_rows[id].active]
        removals = self._storage.log.find_latest_removals(removed_ids)
        return {id for id, (_, action) in removals.items() if action == "add"}

    def _update_row(self, row: MentionRow, paper_number: int, *, is_active: bool) -> bool:
        """Move `row` to the written paper `paper_number`, and return whether its evidence changed."""
        changes = self._changes
        old = Mention(row.id, self._stored_papers[row.paper_number].paper, row.byline_index)
        new = changes.written_papers[paper_number].get_mention(row.id)
        changes.old_rows[row.id] = row
        changes.new_rows[row.id] = row._replace(
            name=new.name,
            paper_number=paper_number,
            byline_index=new.byline_index,
            canopy=get_name_canopy(new),
            active=is_active,
        )
        if is_active and (
            is_clearly_different_name(old.name, new.name)
            or (self._matcher.replace and not is_same_paper_given_shared_id(old.paper, new.paper))
        ):
            changes.released_ids.append(row.id)
        return is_active and bool(row.active) and _collect_evidence(old) != _collect_evidence(new)


def _iter_new_rows(
    paper_number: int, paper: StoredPaper, stored_rows: Mapping[str, MentionRow]
) -> Iterator[MentionRow]:
    """Yield a row for each mention of `paper` that is not in `stored_rows`.

    A byline that has a mention already gets a further one only under an explicit id.
    """
    used_indices = {index for id, (_, index) in paper.bylines.items() if id in stored_rows}
    for id, (source_mention, index) in paper.bylines.items():
        if id not in stored_rows and (
            source_mention.byline.has_explicit_id or index not in used_indices
        ):
            mention = Mention(id, paper.paper, index)
            if "\0" in id + mention.name:
                location = source_mention.paper.source_location
                raise InputError(f"{location}: an id or a name holds a NUL character")
            yield MentionRow(id, mention.name, paper_number, index, 0, get_name_canopy(mention))
            used_indices.add(index)


def _collect_evidence(mention: Mention) -> object:
    """Return the values of `mention` that the model can use, for comparison."""
    byline, paper = mention.byline, mention.paper
    row = mention.to_row() | {"coauthors": sorted(mention.coauthors)}
    return (
        row,
        byline.orcid,
        byline.email,
        byline.author_id,
        paper.doi,
        paper.abstract,
        paper.keywords,
    )


def _format_ids(ids: Sequence[str]) -> str:
    """Return the first `MAX_SHOWN_IDS` of `ids`, and the number of the others."""
    shown = ", ".join(ids[:MAX_SHOWN_IDS])
    return shown if len(ids) <= MAX_SHOWN_IDS else f"{shown} and {len(ids) - MAX_SHOWN_IDS} more"


def format_import_summary(
    source_name: str,
    new_count: int,
    known_count: int,
    changed_count: int = 0,
    removed_count: int = 0,
) -> str:
    """Return the sentence that counts the mentions of `source_name` by what became of them."""
    other_counts = {"changed": changed_count, "known": known_count, "removed before": removed_count}
    others = "".join(f", {number} {label}" for label, number in other_counts.items() if number)
    return f"Mentions from {source_name}: {new_count} new{others}."
