"""All repositories of one transaction. Code outside this package reaches SQL only through these."""

from collections.abc import Hashable
from contextlib import AbstractContextManager

from sqlalchemy import Connection as Connection

from kbfeedback.database.bulk import defer_indexes
from kbfeedback.kb.storage import tables
from kbfeedback.kb.storage.canopies import CanopyRepository
from kbfeedback.kb.storage.corrections import CorrectionRepository
from kbfeedback.kb.storage.log import LogRepository
from kbfeedback.kb.storage.mentions import MentionRepository
from kbfeedback.kb.storage.metadata import MetadataRepository
from kbfeedback.kb.storage.name_index import NameRepository
from kbfeedback.kb.storage.papers import PaperRepository
from kbfeedback.kb.storage.review import ReviewRepository

_BULK_LOADED_TABLES = (
    tables.mentions,
    tables.paper_keys,
    tables.name_keys,
    tables.author_ids,
    tables.stale_canopies,
)


class Repositories:
    """The repositories on `connection`. `generation` is the database's, which a restore changes."""

    def __init__(self, connection: Connection, generation: Hashable = None) -> None:
        self._connection = connection
        self.generation = generation
        self.metadata = MetadataRepository(connection)
        self.papers = PaperRepository(connection)
        self.mentions = MentionRepository(connection)
        self.names = NameRepository(connection)
        self.canopies = CanopyRepository(connection)
        self.corrections = CorrectionRepository(connection)
        self.log = LogRepository(connection)
        self.review = ReviewRepository(connection)

    def defer_indexes(self) -> AbstractContextManager[None]:
        """Return a context for a bulk load, which builds the large indexes when it exits."""
        return defer_indexes(self._connection, _BULK_LOADED_TABLES)

    def rollback(self) -> None:
        """Discard all writes of the transaction. The repositories must not be used afterwards."""
        self._connection.rollback()
