"""The stored and imported records of one import, grouped into papers and indexed by key."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from kbfeedback.kb.storage.papers import StoredPaper, iter_lookup_keys
from kbfeedback.kb.storage.repositories import Repositories
from kbfeedback.records.deduplication import find_group
from kbfeedback.records.mention import get_paper_mentions
from kbfeedback.records.paper import Paper

MENTION_PREFIX = "mention:"
"""Followed by a mention id, it makes the key of the records that have that mention."""


@dataclass(eq=False)
class RecordGroup:
    """The records of one paper."""

    entries: list[IndexedRecord] = field(default_factory=list)
    paper_numbers: list[int] = field(default_factory=list)
    """The stored papers that this group replaces if it `is_changed`."""
    is_changed: bool = False

    def to_stored_paper(self) -> StoredPaper:
        """Return the paper that the records merge into."""
        return StoredPaper([entry.record for entry in self.entries])


@dataclass(eq=False)
class IndexedRecord:
    """A record in a `RecordIndex`. It is active until it is replaced."""

    record: Paper
    group: RecordGroup
    is_active: bool = True


def iter_index_keys(record: Paper) -> Iterator[str]:
    """Yield the keys under which `record` is indexed."""
    yield from iter_lookup_keys(record)
    for mention in get_paper_mentions(record):
        yield MENTION_PREFIX + mention.id


class RecordIndex:
    """Records by key. It loads stored ones from `storage`, which is None if there are none."""

    def __init__(self, storage: Repositories | None) -> None:
        self._storage = storage
        self.stored_papers: dict[int, StoredPaper] = {}
        """The papers loaded so far, as they are stored, by number."""
        self.groups: list[RecordGroup] = []
        self._entries_by_key: dict[str, list[IndexedRecord]] = defaultdict(list)

    def load_stored(self, keys: Iterable[str]) -> None:
        """Add the stored papers that have one of `keys`."""
        if not self._storage:
            return
        mention_ids, paper_keys = set(), []
        for key in keys:
            if key.startswith(MENTION_PREFIX):
                mention_ids.add(key.removeprefix(MENTION_PREFIX))
            else:
                paper_keys.append(key)
        numbers = self._storage.mentions.find_paper_numbers(mention_ids)
        numbers |= self._storage.papers.find_numbers(paper_keys)
        new_numbers = sorted(numbers - self.stored_papers.keys())
        self._storage.papers.load_papers(new_numbers, self.stored_papers)
        for number in new_numbers:
            if number in self.stored_papers:  # a lookup key can outlive its paper
                group = RecordGroup(paper_numbers=[number])
                self.groups.append(group)
                for record in self.stored_papers[number].records:
                    self.add_record(record, group)

    def find_records(self, keys: Sequence[str]) -> list[IndexedRecord]:
        """Return the distinct active records under `keys`, among those loaded or added."""
        entries = (entry for key in keys for entry in self._entries_by_key.get(key, ()))
        return list(dict.fromkeys(entry for entry in entries if entry.is_active))

    def add_record(self, record: Paper, group: RecordGroup) -> IndexedRecord:
        """Add `record` to `group` and to the index, and return its entry."""
        entry = IndexedRecord(record, group)
        group.entries.append(entry)
        for key in iter_index_keys(record):
            self._entries_by_key[key].append(entry)
        return entry

    def remove_record(self, entry: IndexedRecord) -> None:
        """Deactivate `entry`, and take it out of its group."""
        entry.is_active = False
        entry.group.is_changed = True
        entry.group.entries.remove(entry)

    def choose_group(self, record: Paper, matches: Sequence[IndexedRecord]) -> RecordGroup:
        """Return the group that `record` joins, marked as changed.

        That is the merge of the groups of `matches`, else the group of a duplicate, else a new one.
        """
        groups = list(dict.fromkeys(entry.group for entry in matches))
        target, *others = groups or [self._find_or_create_group(record)]
        for other in others:
            for entry in other.entries:
                entry.group = target
            target.entries += other.entries
            target.paper_numbers += other.paper_numbers
            other.entries, other.paper_numbers = [], []
        target.is_changed = True
        return target

    def _find_or_create_group(self, record: Paper) -> RecordGroup:
        group = find_group(
            record,
            lambda key: (entry.group for entry in self._entries_by_key.get(key, ())),
            lambda group: (entry.record for entry in group.entries),
        )
        if group is None:
            group = RecordGroup()
            self.groups.append(group)
        return group
