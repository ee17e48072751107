"""Detecting the ids that a file uses for other papers or people than earlier imports did."""

from collections.abc import Collection, Sequence
from pathlib import Path

from kbfeedback.errors import ConflictError
from kbfeedback.kb.ingestion.record_index import MENTION_PREFIX, IndexedRecord, RecordIndex
from kbfeedback.records.mention import get_paper_mentions
from kbfeedback.records.paper import Paper
from kbfeedback.records.revisions import has_export_key, is_revision
from kbfeedback.text.name_variants import is_clearly_different_name
from kbfeedback.text.names import is_compatible_name

type Collision = tuple[IndexedRecord, Paper]
"""An earlier record, and a new one that has one of its mention ids."""


def has_digest_ids(record: Paper) -> bool:
    """Return whether the mention ids of `record` are digests, because its file gave no id."""
    return not record.id and not any(byline.has_explicit_id for byline in record.authors)


def find_reused_records(
    index: RecordIndex, file_name: str, records: Sequence[Paper], *, replace: bool
) -> set[IndexedRecord]:
    """Return the records in `index` whose ids `records` use for something else.

    Unless `replace` is set, raise ConflictError if there are any.
    """
    id_by_collision = {
        (entry, record): mention.id
        for record in records
        if not has_digest_ids(record)
        for mention in get_paper_mentions(record)
        for entry in index.find_records([MENTION_PREFIX + mention.id])
    }
    reused = [(entry, new) for entry, new in id_by_collision if not _is_same_row(entry.record, new)]
    reused = reused or _find_renumbered(index, id_by_collision, records)
    if reused and not replace:
        entry, new = reused[0]
        id = id_by_collision[entry, new]
        raise ConflictError(
            f"{file_name}, row {new.row}: the id {id!r} already stands for "
            f"{_format_mention(id, entry.record)}, but here for {_format_mention(id, new)} "
            f"(ids reused: {len(reused)}). Give these rows ids of their own, or none; "
            "to overwrite the earlier rows, pass --replace"
        )
    return {entry for entry, _ in reused}


def _is_same_row(old: Paper, new: Paper) -> bool:
    """Return whether `new` revises `old`, and gives none of its mention ids to another person."""
    old_name_by_id = {byline.id: byline.name for byline in old.authors if byline.id}
    old_names = {byline.name for byline in old.authors}
    for byline in new.authors:
        old_name = old_name_by_id.get(byline.id)
        if (
            old_name is not None
            and (byline.has_explicit_id or new.focus_index is not None)
            and not is_compatible_name(byline.name, old_name)
            and (byline.name in old_names or is_clearly_different_name(byline.name, old_name))
        ):
            return False
    return is_revision(old, new)


def _find_renumbered(
    index: RecordIndex, collisions: Collection[Collision], records: Sequence[Paper]
) -> list[Collision]:
    """Return the `collisions` that look like revisions only because rows have changed their ids.

    An inserted row moves the old record to another id of `records`. A deleted row moves in a
    record that the same file had under another id.
    """
    edited, unchanged_old, unchanged_new = [], set(), set()
    for entry, new in collisions:
        if _describe_row(entry.record) == _describe_row(new):
            unchanged_old.add(entry)
            unchanged_new.add(new)
        elif not has_export_key(new) and entry.record.format == new.format:
            edited.append((entry, new))
    if not edited:
        return []
    added = {_describe_row(new) for new in records if new not in unchanged_new}
    vacated = {
        (Path(entry.record.source).name, _describe_row(entry.record))
        for group in index.groups
        for entry in group.entries
        if entry not in unchanged_old
    }
    return [
        (entry, new)
        for entry, new in edited
        if _describe_row(entry.record) in added
        or (Path(new.source).name, _describe_row(new)) in vacated
    ]


def _describe_row(record: Paper) -> tuple[object, ...]:
    """Return the values that tell `record` from a similar row of its file, without its ids."""
    authors = [(byline.name, byline.affiliations) for byline in record.authors]
    return tuple(authors), record.focus_index, record.title, record.venue, record.year


def _format_mention(id: str, record: Paper) -> str:
    """Return the values by which a user can tell the mention `id` of `record` from another."""
    byline = next(byline for byline in record.authors if byline.id == id)
    title = f"“{record.title}”" if record.title else "; ".join(byline.affiliations)
    values = (byline.name, title, record.venue, record.year, record.doi)
    return ", ".join(str(value) for value in values if value)
