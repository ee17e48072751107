"""The canopies whose clusters a change set can affect: its own, and those connected by ids or names.

Resolving these together gives them the clusters that resolving the whole knowledge base would.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cache

from kbfeedback.blocking.canopies import group_mentions
from kbfeedback.clustering.cross_canopy import get_coauthor_and_email_codes
from kbfeedback.clustering.identifiers import get_author_identifiers
from kbfeedback.features.bags import build_bags
from kbfeedback.kb.ingestion.change_sets import PaperChangeSet
from kbfeedback.kb.snapshot import Snapshot
from kbfeedback.kb.storage.rows import MentionRow
from kbfeedback.records.mention import Mention
from kbfeedback.text.name_variants import WEAK_NAME_SIMILARITY, score_name_similarity
from kbfeedback.text.names import parse_name


class AffectedCanopies:
    """A growing set of `canopies`, with their active `rows` and `mentions` as they are after `changes`."""

    def __init__(self, snapshot: Snapshot, changes: PaperChangeSet) -> None:
        self._snapshot, self._storage, self._changes = snapshot, snapshot.storage, changes
        self.canopies: set[str] = set()
        self.rows: list[MentionRow] = []
        self.mentions: list[Mention] = []

    def add_all_canopies(self) -> None:
        """Fill the empty set with every canopy."""
        stored_rows, new_rows = (
            self._storage.mentions.get_all_rows(),
            self._changes.new_rows.values(),
        )
        self.canopies = {row.canopy for row in (*stored_rows, *new_rows)}
        self._add_rows(stored_rows, new_rows)

    def add_affected_canopies(self) -> None:
        """Fill the empty set with the canopies that the changes can affect."""
        new_rows, old_rows = self._changes.new_rows, self._changes.old_rows
        restored_cluster_ids = [
            row.cluster_id for id, row in old_rows.items() if new_rows[id].active and not row.active
        ]
        former_neighbours = self._storage.mentions.get_rows("cluster_id", restored_cluster_ids)
        self._add_canopies(
            {row.canopy for row in (*new_rows.values(), *old_rows.values(), *former_neighbours)}
        )
        author_ids = {
            author_id
            for mention in self.mentions
            if mention.id in new_rows
            for author_id in get_author_identifiers(mention)
        }
        self._add_canopies(self._storage.canopies.find_by_author_ids(author_ids))

        # Inherited clusters change as soon as they are resolved, so their canopies are seeds too.
        seeds = self._find_connected(self.canopies, follow_links=False)
        visited: set[str] = set()
        while seeds:
            visited |= seeds
            self._add_canopies(seeds)
            pairs = zip(self.rows, self.mentions, strict=True)
            related = self._find_related([mention for row, mention in pairs if row.canopy in seeds])
            self._add_canopies(self._find_connected(self.canopies | related, follow_links=True))
            seeds = self._storage.canopies.find_inherited(self.canopies) - visited

    def _add_canopies(self, canopies: set[str]) -> None:
        if added := canopies - self.canopies:
            self.canopies |= added
            new_rows = (row for row in self._changes.new_rows.values() if row.canopy in added)
            self._add_rows(self._storage.mentions.get_rows("canopy", added), new_rows)

    def _add_rows(self, stored_rows: Iterable[MentionRow], new_rows: Iterable[MentionRow]) -> None:
        """Append the active ones of `new_rows`, and of the `stored_rows` that do not change."""
        written = self._changes.written_papers
        unchanged = sorted(row for row in stored_rows if row.id not in self._changes.new_rows)
        rows = [row for row in (*unchanged, *new_rows) if row.active]
        stored = self._snapshot.load_papers(
            row.paper_number for row in rows if row.paper_number not in written
        )
        self.rows += rows
        for row in rows:
            paper = written.get(row.paper_number) or stored[row.paper_number]
            self.mentions.append(Mention(row.id, paper.paper, row.byline_index))

    def _find_connected(self, canopies: Collection[str], *, follow_links: bool) -> set[str]:
        """Return the closure of `canopies` under shared author ids, and optionally stored links."""
        repository = self._storage.canopies
        connected, frontier = set(canopies), set(canopies)
        while frontier:
            neighbours = {other for _, other in repository.iter_author_id_neighbours(frontier)}
            if follow_links:
                neighbours |= repository.find_linked(frontier)
            frontier = neighbours - connected
            connected |= frontier
        return connected

    def _find_related(self, mentions: Iterable[Mention]) -> set[str]:
        """Return the canopies outside the set in which `cross_canopy` would pair one of `mentions`."""
        mentions_by_name = group_mentions(lambda mention: mention.name, mentions)
        pairs = self._storage.names.find_candidate_pairs(
            mentions_by_name, self._snapshot.corpus_statistics.high_frequency_keys
        )
        related, weak_matches = set(), defaultdict(list)
        for name, stored_name in pairs:
            canopy = parse_name(stored_name).canopy
            if canopy in self.canopies:
                continue
            similarity = max(
                score_name_similarity(name, stored_name), score_name_similarity(stored_name, name)
            )
            if similarity > WEAK_NAME_SIMILARITY:
                related.add(canopy)
            elif similarity:
                weak_matches[stored_name].append(name)

        @cache
        def get_codes(name: str) -> set[bytes]:
            return get_coauthor_and_email_codes(build_bags(mentions_by_name[name]).bags)

        # Names that are only weakly alike also need a coauthor or an e-mail address in common.
        weak_canopies = {parse_name(stored_name).canopy for stored_name in weak_matches} - related
        rows = self._storage.mentions.get_active_bylines("canopy", weak_canopies)
        rows = [row for row in rows if row.name in weak_matches]
        for row, mention in zip(rows, self._snapshot.load_mentions(rows), strict=True):
            codes = get_coauthor_and_email_codes(build_bags([mention]).bags)
            if any(not codes.isdisjoint(get_codes(name)) for name in weak_matches[row.name]):
                related.add(row.canopy)
        return related
