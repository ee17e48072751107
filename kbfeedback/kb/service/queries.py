"""The services that search, explain and export."""

from collections.abc import Iterator, Sequence

from kbfeedback.errors import check_non_negative
from kbfeedback.kb.queries import history, profiles, search
from kbfeedback.kb.queries.explain import explain_pair
from kbfeedback.kb.schemas.actor import Actor
from kbfeedback.kb.schemas.changes import LogEntry
from kbfeedback.kb.schemas.entity_ids import format_entity_id
from kbfeedback.kb.schemas.explanations import Explanation
from kbfeedback.kb.schemas.profiles import Profile, SearchResult
from kbfeedback.kb.service.context import ServiceContext
from kbfeedback.records.mention import Mention
from kbfeedback.writers.tables import ASSIGNMENT_COLUMNS, OutputTable


def search_profiles(
    context: ServiceContext, actor: Actor, query: str, limit: int, offset: int
) -> SearchResult:
    """Return `limit` profiles from `offset` on that match `query`.

    The query is an id of any kind or a name, or failing those, a paper's title or DOI.
    """
    check_non_negative(limit=limit, offset=offset)
    with context.begin_read(actor) as snapshot:
        entity_ids = search.search_entities(snapshot, query)
        if not entity_ids:
            mention_ids = search.search_paper_mentions(snapshot, query)
            entity_ids = list(
                dict.fromkeys(snapshot.assignment_index[id].entity_id for id in mention_ids)
            )
        return SearchResult(
            len(entity_ids), profiles.get_profiles(snapshot, entity_ids[offset : offset + limit])
        )


def get_mentions(context: ServiceContext, actor: Actor, ids: Sequence[str]) -> list[Mention]:
    """Return the mentions with `ids` that exist, in that order."""
    with context.begin_read(actor) as snapshot:
        return snapshot.get_mentions(ids)


def explain_ids(context: ServiceContext, actor: Actor, a: str, b: str) -> Explanation:
    """Return why the mentions or entities with the ids `a` and `b` are together or apart."""
    with context.begin_read(actor) as snapshot:
        return explain_pair(snapshot, a, b)


def list_log_entries(
    context: ServiceContext, actor: Actor, limit: int | None, before: int | None, about: str | None
) -> list[LogEntry]:
    """Return the last `limit` entries before number `before`, or only those about the id `about`."""
    check_non_negative(limit=limit)
    with context.begin_read(actor) as snapshot:
        return history.list_entries(snapshot, limit, before, about)


def get_assignments(context: ServiceContext, actor: Actor) -> list[tuple[str, str]]:
    """Return the id and entity id of each active mention, sorted by id."""
    with context.begin_read(actor) as snapshot:
        rows = snapshot.storage.mentions.iter_entity_ids()
        return sorted((mention_id, format_entity_id(entity_id)) for mention_id, entity_id in rows)


def export_table(
    context: ServiceContext, actor: Actor, table_name: str, *, details: bool
) -> OutputTable:
    """Return the output table `table_name`. `details` adds the further columns of `mentions`."""
    if table_name == "mentions" and not details:
        return OutputTable(ASSIGNMENT_COLUMNS, get_assignments(context, actor))
    with context.begin_read(actor) as snapshot:
        return profiles.build_table(snapshot, table_name)


def iter_profiles(context: ServiceContext, actor: Actor) -> Iterator[Profile]:
    """Yield every profile, in the order of the entity ids, from one snapshot."""
    with context.begin_read(actor) as snapshot:
        yield from profiles.iter_profiles(snapshot)
