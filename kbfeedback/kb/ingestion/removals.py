"""What the log records about a removal, so that a restore can invert it."""

from collections.abc import Iterable, Mapping, Sequence

from kbfeedback.kb.storage.repositories import Repositories
from kbfeedback.kb.storage.rows import LogDetails, MentionRow

type Removals = Mapping[int, LogDetails]
"""The details of some removals by log entry number, newest first."""


def load_removals(storage: Repositories, mention_ids: Iterable[str]) -> Removals:
    """Return the latest removal of each of `mention_ids`."""
    entry_numbers = {number for number, _ in storage.log.find_latest_removals(mention_ids).values()}
    return dict(sorted(storage.log.get_details(entry_numbers).items(), reverse=True))


def revert_clusters(rows: Sequence[MentionRow], removals: Removals) -> list[MentionRow]:
    """Return `rows` with their clusters before `removals`, except those reclustered or pinned since."""
    row_by_id = {row.id: row for row in rows}
    for details in removals.values():
        for id, reclustering in details.reclustered.items():
            row = row_by_id.get(id)
            if (
                row
                and row.cluster_id == reclustering.new_cluster_id
                and row.pinned_cluster_id == reclustering.pinned_cluster_id
            ):
                row_by_id[id] = row._replace(cluster_id=reclustering.old_cluster_id)
    return list(row_by_id.values())


def has_later_changes(storage: Repositories, removals: Removals) -> bool:
    """Return whether the log has an entry other than a removal or restore after any of `removals`."""
    return storage.log.has_entry_after(min(removals, default=0), ["remove", "restore"])
