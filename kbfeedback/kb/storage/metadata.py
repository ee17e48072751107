"""The tables of one row: the counters, the model and the corpus statistics."""

import sqlalchemy as sa

from kbfeedback.database.bulk import insert_rows
from kbfeedback.kb.storage import tables
from kbfeedback.kb.storage.rows import Counters

_COUNTERS = sa.select(
    tables.counters.c.import_count,
    tables.counters.c.last_entity_id,
    tables.counters.c.mention_count,
)


def build_header(fingerprint: str, model_json: str) -> dict[str, str]:
    """Return the header's values, other than the version, for a model."""
    return {"fingerprint": fingerprint, "model": model_json}


class MetadataRepository:
    """The counters, the model and the corpus statistics."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection

    def get_counters(self) -> Counters:
        """Return the counters, which are zero before the first change."""
        row = self._connection.execute(_COUNTERS).first()
        return Counters(*row) if row else Counters()

    def save_counters(self, counters: Counters) -> None:
        """Replace the stored counters with `counters`."""
        row = counters.import_count, counters.last_entity_id, counters.mention_count
        self._connection.execute(tables.counters.delete())
        insert_rows(self._connection, tables.counters, [row])

    def get_model_fingerprint(self) -> str:
        """Return the digest that identifies the stored model."""
        return str(self._connection.execute(sa.select(tables.header.c.fingerprint)).scalar_one())

    def get_model_json(self) -> str:
        """Return the content of the stored model's file, or `""` if the header lacks it."""
        return self._connection.scalar(sa.select(tables.header.c.model)) or ""

    def save_model(self, fingerprint: str, model_json: str) -> None:
        """Replace the stored model with the file content `model_json`."""
        self._connection.execute(tables.header.update(), [build_header(fingerprint, model_json)])

    def get_statistics(self) -> tuple[int, str]:
        """Return the mention count of the corpus statistics, and their encoded content."""
        query = sa.select(tables.statistics.c.mention_count, tables.statistics.c.content)
        mention_count, content = self._connection.execute(query).first() or (0, "")
        return mention_count, content

    def save_statistics(self, mention_count: int, content: str) -> None:
        """Replace the corpus statistics with `content`, counted over `mention_count` mentions."""
        self._connection.execute(tables.statistics.delete())
        insert_rows(self._connection, tables.statistics, [(mention_count, content)])
