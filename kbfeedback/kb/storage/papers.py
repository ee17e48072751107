"""The stored papers. Each keeps the records that it was imported as, and merges them when read."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import sqlalchemy as sa

from kbfeedback.database.bulk import delete_where_in, insert_rows, select_where_in
from kbfeedback.kb.storage import codecs, tables
from kbfeedback.records.deduplication import get_deduplication_keys
from kbfeedback.records.mention import Mention
from kbfeedback.records.merging import merge_records
from kbfeedback.records.paper import Paper
from kbfeedback.text.words import STOP_WORDS, extract_words

MAX_INDEXED_WORD_LENGTH = 60

_papers, _keys = tables.papers.c, tables.paper_keys.c
_CONTENTS = sa.select(_papers.number, _papers.content)
_ROWS = sa.select(_papers.number, _papers.entry_number, _papers.content)
_KEYS = sa.select(_keys.key, _keys.paper_number)


class StoredPaper:
    """The `records` of one paper, and the `paper` that is merged from them."""

    def __init__(self, records: Sequence[Paper]) -> None:
        self.records = records
        self.paper, self._byline_indices = merge_records(records)

    @cached_property
    def bylines(self) -> dict[str, tuple[Mention, int]]:
        """By mention id: the mention in the first record that has it, and its index in `paper`."""
        bylines: dict[str, tuple[Mention, int]] = {}
        for record, merged_indices in zip(self.records, self._byline_indices, strict=True):
            for index, byline in enumerate(record.authors):
                if byline.id and byline.id not in bylines:
                    bylines[byline.id] = Mention(byline.id, record, index), merged_indices[index]
        return bylines

    def get_mention(self, mention_id: str) -> Mention:
        """Return the mention `mention_id` on the merged paper."""
        _, byline_index = self.bylines[mention_id]
        return Mention(mention_id, self.paper, byline_index)


class PaperRows(NamedTuple):
    """Encoded papers. They are built before the write lock is taken."""

    contents: list[tuple[int, str]]
    """Each paper's number and encoded records."""
    keys: list[tuple[str, int]]
    """Each lookup key's digest and paper number."""
    titles: list[tuple[int, str]]
    """Each paper's number and title words."""


def build_paper_rows(papers: Mapping[int, StoredPaper]) -> PaperRows:
    """Encode `papers`, which are keyed by number."""
    keys = (
        (compute_key_digest(key), number)
        for number, stored in papers.items()
        for key in {key for record in stored.records for key in iter_lookup_keys(record)}
    )
    contents = [(number, codecs.encode_papers(stored.records)) for number, stored in papers.items()]
    titles = [
        (number, " ".join(extract_title_words(stored.paper.title)))
        for number, stored in papers.items()
    ]
    return PaperRows(contents, sorted(keys), titles)


def make_paper_id_key(paper_id: str) -> str:
    """Return the lookup key of the records that a file gave `paper_id`."""
    return f"id:{paper_id}"


def iter_lookup_keys(record: Paper) -> Iterator[str]:
    """Yield the keys, other than mention ids, by which a later record can find `record`."""
    yield from get_deduplication_keys(record)
    if record.id:
        yield make_paper_id_key(record.id)


def compute_key_digest(key: str) -> str:
    """Return a digest of `key`, which may hold a whole title, that is short enough to index."""
    return hashlib.blake2b(key.encode(), digest_size=12).hexdigest()


def extract_title_words(title: str) -> list[str]:
    """Return the distinct words of `title` as the full-text index holds them."""
    words = dict.fromkeys(extract_words(title))
    return [word[:MAX_INDEXED_WORD_LENGTH] for word in words if word not in STOP_WORDS]


class PaperRepository:
    """The stored papers, with their lookup keys and title index."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection

    def load_papers(self, numbers: Iterable[int], cache: dict[int, StoredPaper]) -> None:
        """Add to `cache` the papers with `numbers` that exist and that it lacks."""
        missing = {number for number in numbers if number not in cache}
        for number, content in select_where_in(
            self._connection, _CONTENTS, _papers.number, missing
        ):
            cache.setdefault(number, StoredPaper(codecs.decode_papers(content)))

    def get_last_number(self) -> int:
        """Return the highest paper number, or 0 if there is no paper."""
        return self._connection.scalar(sa.select(sa.func.max(_papers.number))) or 0

    def find_numbers(self, keys: Iterable[str]) -> set[int]:
        """Return the numbers of the papers that have, or once had, one of the lookup `keys`."""
        digests = set(map(compute_key_digest, keys))
        return {
            number for _, number in select_where_in(self._connection, _KEYS, _keys.key, digests)
        }

    def find_existing_ids(self, paper_ids: Iterable[str]) -> set[str]:
        """Return those of `paper_ids` that a stored record has, or once had."""
        id_by_digest = {compute_key_digest(make_paper_id_key(id)): id for id in paper_ids}
        rows = select_where_in(self._connection, _KEYS, _keys.key, id_by_digest)
        return {id_by_digest[digest] for digest, _ in rows}

    def search_titles(self, words: Sequence[str], limit: int) -> set[int]:
        """Return the numbers of up to `limit` papers whose title has, or once had, all `words`."""
        condition: sa.ColumnElement[bool]
        if self._connection.dialect.name == "sqlite":
            condition = sa.column(tables.titles.name).match(" ".join(f'"{word}"' for word in words))
        else:
            text_query = sa.func.plainto_tsquery(sa.literal_column("'simple'"), " ".join(words))
            condition = tables.TITLE_VECTOR.bool_op("@@")(text_query)
        query = sa.select(tables.titles.c.paper_number).where(condition).limit(limit)
        return set(self._connection.scalars(query))

    def insert_papers(self, entry_number: int, rows: PaperRows) -> None:
        """Insert `rows`, whose numbers must be unused, as part of the log entry `entry_number`."""
        contents = ((number, entry_number, content) for number, content in rows.contents)
        insert_rows(self._connection, tables.papers, contents)
        insert_rows(self._connection, tables.paper_keys, rows.keys)
        insert_rows(self._connection, tables.titles, rows.titles)

    def delete_all(self) -> None:
        """Delete all papers, without keeping their contents."""
        self._connection.execute(tables.papers.delete())

    def supersede_papers(self, numbers: Sequence[int]) -> None:
        """Move the papers with `numbers` to the table of earlier contents. Their keys remain."""
        rows = [
            (f"paper:{number}", entry_number, content)
            for number, entry_number, content in select_where_in(
                self._connection, _ROWS, _papers.number, numbers
            )
        ]
        insert_rows(self._connection, tables.superseded, rows)
        delete_where_in(self._connection, _papers.number, numbers)
