"""Matching imported records with stored ones: each is new, a repeat, a duplicate or a revision."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import NamedTuple

from kbfeedback.kb.ingestion.id_reuse import find_reused_records, has_digest_ids
from kbfeedback.kb.ingestion.record_index import (
    MENTION_PREFIX,
    IndexedRecord,
    RecordIndex,
    iter_index_keys,
)
from kbfeedback.kb.storage.papers import make_paper_id_key
from kbfeedback.kb.storage.repositories import Repositories
from kbfeedback.readers.sources import SourceRecords
from kbfeedback.records import deduplication
from kbfeedback.records.mention import get_paper_mentions
from kbfeedback.records.mention_ids import assign_mention_ids, replace_byline_ids
from kbfeedback.records.merging import (
    apply_revision,
    drop_truncated_name,
    find_unlisted_ids,
    merge_records,
)
from kbfeedback.records.paper import Paper
from kbfeedback.records.revisions import assign_export_key, has_export_key, is_revision


class ImportFile(NamedTuple):
    """The records of one source, with mention ids."""

    name: str
    records: Sequence[Paper]


def prepare_files(sources: Iterable[SourceRecords]) -> list[ImportFile]:
    """Return `sources` with mention ids, each named by its file name without the directory."""
    return [ImportFile(Path(name).name, assign_mention_ids(records)) for name, records in sources]


class RecordMatcher:
    """Applies `files`, in order, to the stored papers that they concern. The result is `index`.

    `storage` is None for an empty knowledge base. With `replace`, any record overwrites the one
    with its id; without it, a reused id raises ConflictError.
    """

    def __init__(
        self, storage: Repositories | None, files: Sequence[ImportFile], *, replace: bool
    ) -> None:
        self.replace = replace
        self.index = RecordIndex(storage if storage and storage.papers.get_last_number() else None)
        self.listed_ids: set[str] = set()
        """The mention ids in `files`."""
        self.listed_count = 0
        """The number of mentions in `files`, including those whose id an earlier record has."""
        self.unlisted_ids: set[str] = set()
        """The mentions that stay on a paper although its record in `files` does not list them."""
        self.index.load_stored(
            key for file in files for record in file.records for key in _iter_query_keys(record)
        )
        for file in files:
            records = list(self._assign_export_keys(file.records))
            self._reused = find_reused_records(self.index, file.name, records, replace=replace)
            self._matched: set[IndexedRecord] = set()
            for record in records:
                self._apply_record(record)

    def _assign_export_keys(self, records: Sequence[Paper]) -> Iterator[Paper]:
        """Yield `records`, with a numbered key where an earlier import used theirs for another paper."""
        used_keys: set[str] = set()
        for record in records:
            if has_export_key(record):
                get_records = partial(self._find_colliding_records, record)
                record = assign_export_key(record, get_records, used_keys, overwrite=self.replace)
            used_keys.add(record.id)
            yield record

    def _find_colliding_records(self, record: Paper, paper_id: str) -> list[Paper]:
        """Return the earlier records that `record` would collide with if its id were `paper_id`."""
        suffixes = [byline.id.removeprefix(record.id) for byline in record.authors]
        keys = [
            make_paper_id_key(paper_id),
            *(MENTION_PREFIX + paper_id + text for text in suffixes),
        ]
        if paper_id != record.id:  # the records under its own id are loaded already
            self.index.load_stored(keys)
        return [entry.record for entry in self.index.find_records(keys)]

    def _apply_record(self, record: Paper) -> None:
        """Add `record` to the index, in place of the earlier versions that it revises."""
        has_digests = has_digest_ids(record)
        if has_digests:
            record, matches = self._match_by_content(record)
        else:
            matches = self._match_by_ids(record)
        mention_ids = {mention.id for mention in get_paper_mentions(record)}
        self.listed_ids |= mention_ids
        self.listed_count += len(mention_ids)
        for entry in self._reused.intersection(matches):
            is_same_id = record.focus_index is None and entry.record.id == record.id
            self._release_ids(entry, mention_ids, remove_record=is_same_id)
        matches = [entry for entry in matches if entry.is_active]

        # Another format of the same database has the same ids, but is no revision.
        versions = [
            entry
            for entry in matches
            if not record.format or entry.record.format in (record.format, "")
        ]
        if has_digests and record.format and not self.replace:
            # Without a key, only the file's name tells a revision from another database's record.
            self._matched.update(matches)
            if any(_has_equal_content(entry.record, record) for entry in versions):
                return
            file_names = ("", Path(record.source).name)
            versions = [entry for entry in versions if Path(entry.record.source).name in file_names]
        if versions:
            old = merge_records([entry.record for entry in versions]).paper
            if not (
                self.replace and {mention.id for mention in get_paper_mentions(old)} <= mention_ids
            ):
                record = self._revise_record(old, record, versions)
            if len(versions) == 1 and _has_equal_content(old, record):
                self._matched.add(versions[0])
                return

        group = self.index.choose_group(record, matches)
        for entry in versions:
            self.index.remove_record(entry)
        self._matched.add(self.index.add_record(record, group))

    def _match_by_ids(self, record: Paper) -> list[IndexedRecord]:
        """Return the records that have a mention id of `record`, or its id and that it revises."""
        mention_keys = [MENTION_PREFIX + mention.id for mention in get_paper_mentions(record)]
        matches = self.index.find_records(mention_keys)
        if record.id and record.focus_index is None:
            same_id = self.index.find_records(
                [make_paper_id_key(record.id), MENTION_PREFIX + record.id]
            )
            matches += [
                entry
                for entry in same_id
                if entry not in matches and is_revision(entry.record, record)
            ]
        return matches

    def _match_by_content(self, record: Paper) -> tuple[Paper, list[IndexedRecord]]:
        """Return `record` with its final byline ids, and its earlier versions.

        Each byline gets the first id, `digest` or `digest~N`, that is unused or belongs to an
        earlier version of `record`.
        """
        id_by_index: dict[int, str] = {}
        matches: list[IndexedRecord] = []
        for mention in get_paper_mentions(record):
            digest = mention.id.partition("~")[0]
            for number in count(1):
                candidate_id = digest if number == 1 else f"{digest}~{number}"
                keys = [MENTION_PREFIX + candidate_id]
                if candidate_id != mention.id:
                    self.index.load_stored(keys)
                entries = self.index.find_records(keys)
                versions = [
                    entry
                    for entry in entries
                    if entry not in self._matched and _is_same_digest_record(entry.record, record)
                ]
                if candidate_id not in id_by_index.values() and (versions or not entries):
                    id_by_index[mention.byline_index] = candidate_id
                    matches += versions
                    break
        return replace_byline_ids(record, id_by_index), list(dict.fromkeys(matches))

    def _revise_record(self, old: Paper, new: Paper, versions: Sequence[IndexedRecord]) -> Paper:
        """Return `old`, the merged `versions`, as `new` revises it.

        An author list that is marked as truncated, or is shorter than the stored one and so may
        be older, removes nobody unless `replace` is set.
        """
        if new.focus_index is not None or not new.id:
            return apply_revision(old, new)
        same_id = [entry.record for entry in versions if entry.record.id == new.id]
        stored = merge_records(same_id).paper if same_id and len(same_id) < len(versions) else old
        if not self.replace:
            new = drop_truncated_name(stored, new)
        is_complete = not new.has_truncated_authors and len(new.authors) >= len(stored.authors)
        if self.replace or is_complete:
            return apply_revision(old, new, remove_unlisted=True)
        self.unlisted_ids |= find_unlisted_ids(old, new)
        return apply_revision(old, new)

    def _release_ids(self, entry: IndexedRecord, ids: set[str], *, remove_record: bool) -> None:
        """Take the mention `ids` from `entry`. Without `remove_record`, it keeps its other mentions."""
        self.index.remove_record(entry)
        mentions = get_paper_mentions(entry.record)
        blank_ids = {mention.byline_index: "" for mention in mentions if mention.id in ids}
        if not remove_record and len(blank_ids) < len(mentions):
            remainder = replace_byline_ids(entry.record, blank_ids)
            self._reused.add(self.index.add_record(remainder, entry.group))


def _iter_query_keys(record: Paper) -> Iterator[str]:
    """Yield the keys under which an earlier version or a duplicate of `record` can be indexed."""
    yield from iter_index_keys(record)
    if record.id:  # a row with a single `author` gives that mention the paper's id
        yield MENTION_PREFIX + record.id


def _has_equal_content(old: Paper, new: Paper) -> bool:
    """Return whether the records are equal in all that is stored, other than their file and row."""

    def strip_record(record: Paper) -> Paper:
        authors = tuple(
            byline._replace(true_canopy="", true_entity_id="") if byline.id else byline
            for byline in record.authors
        )
        return record._replace(authors=authors, source="", row=None, has_truncated_authors=False)

    return strip_record(old) == strip_record(new)


def _is_same_digest_record(old: Paper, new: Paper) -> bool:
    """Return whether two records that share a digest id are versions of one record.

    Under a common title, their names must be equal and their affiliations must not conflict.
    """
    if deduplication.make_title_key(old.title) != deduplication.make_title_key(new.title):
        return False
    if old.doi and new.doi:
        return old.doi == new.doi
    if deduplication.is_distinctive_title(new.title):
        return deduplication.is_same_paper_given_shared_id(old, new)
    old_names, new_names = (
        {byline.name.casefold() for byline in record.authors} for record in (old, new)
    )
    old_affiliations, new_affiliations = (
        {text for byline in record.authors for text in byline.affiliations} for record in (old, new)
    )
    has_conflict = (
        old_affiliations and new_affiliations and old_affiliations.isdisjoint(new_affiliations)
    )
    return old_names == new_names and not has_conflict
