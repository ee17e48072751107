"""The services behind the pages of people: search, a profile, its groups and its tree."""

from collections.abc import Sequence

from kbfeedback.errors import NotFoundError
from kbfeedback.kb.queries import profile_details, search
from kbfeedback.kb.queries.ids import resolve_entity_id
from kbfeedback.kb.queries.profiles import (
    build_profile,
    get_display_names,
    get_entity_summaries,
    get_profiles,
)
from kbfeedback.kb.queries.trees import build_entity_tree
from kbfeedback.kb.schemas.actor import Actor
from kbfeedback.kb.schemas.entity_ids import format_entity_id, parse_entity_id
from kbfeedback.kb.schemas.views import ProfileView, SearchView, SplitView, TreeView
from kbfeedback.kb.service.context import ServiceContext
from kbfeedback.kb.snapshot import Snapshot
from kbfeedback.records.mention import Mention
lazy from kbfeedback.kb.review.candidates import suggest_groups

MAX_NAMESAKES = 5
MAX_PAPERS_BESIDE_PEOPLE = 3
"""A search that finds people lists only this many papers."""


def _require_entity_id(snapshot: Snapshot, entity: str) -> int:
    """Return the entity that the id `entity` denotes or redirects to, or raise NotFoundError."""
    entity_id = resolve_entity_id(snapshot, parse_entity_id(entity))
    if not entity_id:
        raise NotFoundError("there is no such person")
    return entity_id


def get_search_view(
    context: ServiceContext,
    actor: Actor,
    query: str,
    *,
    subject_entity: str,
    selected_ids: Sequence[str],
    page_index: int,
    page_size: int,
) -> SearchView:
    """Return one page of the people, and the papers, that match `query`.

    `subject_entity`, if not empty, is the person to merge or claim for. They are not listed, and
    their name is the default query. `selected_ids` are mentions that they give to someone else.
    """
    with context.begin_read(actor) as snapshot:
        subject, subject_id = None, 0
        if subject_entity:
            subject_id = _require_entity_id(snapshot, subject_entity)
            (subject,) = get_entity_summaries(snapshot, [subject_id])
            query = query or subject.name
        entity_ids = [id for id in search.search_entities(snapshot, query) if id != subject_id]
        selected_mentions = snapshot.get_mentions(selected_ids)
        papers = [] if page_index or selected_mentions else _search_papers(snapshot, query)
        offset = page_index * page_size
        return SearchView(
            revision=snapshot.revision,
            query=query,
            subject=subject,
            selected_mentions=selected_mentions,
            people=get_entity_summaries(snapshot, entity_ids[offset : offset + page_size]),
            total=len(entity_ids),
            papers=papers[: MAX_PAPERS_BESIDE_PEOPLE if entity_ids else page_size],
        )


def _search_papers(snapshot: Snapshot, query: str) -> list[list[tuple[Mention, str]]]:
    """Return, for each paper that matches `query`, its mentions with their entity ids."""
    mentions_by_paper: dict[int, list[tuple[Mention, str]]] = {}
    for mention in snapshot.get_mentions(search.search_paper_mentions(snapshot, query)):
        entity = format_entity_id(snapshot.assignment_index[mention.id].entity_id)
        mentions_by_paper.setdefault(id(mention.paper), []).append((mention, entity))
    return list(mentions_by_paper.values())


def get_profile_view(
    context: ServiceContext, actor: Actor, entity: str, *, page_index: int, page_size: int
) -> ProfileView:
    """Return the profile that the id `entity` leads to, with the given page of mentions or the last."""
    with context.begin_read(actor) as snapshot:
        entity_id, index = _require_entity_id(snapshot, entity), snapshot.assignment_index
        (profile,) = get_profiles(snapshot, [entity_id])
        matching_ids = search.search_entities(snapshot, profile.name) if profile.name else []
        namesake_ids = [id for id in matching_ids if id != entity_id]
        other_entities_by_orcid = {}
        for orcid in profile.values("orcid")[:MAX_NAMESAKES]:
            other_ids = [id for id in search.find_by_identifier(snapshot, orcid) if id != entity_id]
            other_entities_by_orcid[orcid] = list(map(format_entity_id, other_ids[:MAX_NAMESAKES]))
        page_index = min(page_index, max(len(profile.mentions) - 1, 0) // page_size)
        mentions = profile.mentions[page_index * page_size : (page_index + 1) * page_size]
        active_ids = index.filter_active([mention.id for mention in mentions])
        entity_by_mention_id = profile_details.find_coauthor_entities(snapshot, profile.mentions)
        return ProfileView(
            revision=snapshot.revision,
            profile=profile,
            page_index=page_index,
            mentions=mentions,
            confirmed_ids={id for id in active_ids if index[id].last_action == "claimed"},
            entity_by_mention_id=entity_by_mention_id,
            coauthors=profile_details.rank_coauthors(profile, entity_by_mention_id),
            affiliation_groups=profile_details.group_affiliations(profile),
            paper_counts_by_year=profile_details.count_papers_by_year(profile.mentions),
            other_entities_by_orcid=other_entities_by_orcid,
            namesakes=get_entity_summaries(snapshot, namesake_ids[:MAX_NAMESAKES]),
            namesake_count=len(namesake_ids),
            names=get_display_names(
                snapshot, (other for others in other_entities_by_orcid.values() for other in others)
            ),
        )


def get_split_view(context: ServiceContext, actor: Actor, entity: str) -> SplitView:
    """Return the groups into which the profile `entity` could be split. This needs the model."""
    with context.begin_read(actor) as snapshot:
        entity_id = _require_entity_id(snapshot, entity)
        groups = [
            build_profile(entity_id, snapshot.get_mentions(ids))
            for ids in suggest_groups(snapshot, entity_id)
        ]
        return SplitView(groups, snapshot.assignment_index.count_members(entity_id))


def get_tree_view(context: ServiceContext, actor: Actor, entity: str) -> TreeView:
    """Return the merge tree of the profile `entity`, with its corrections."""
    with context.begin_read(actor) as snapshot:
        entity_id = _require_entity_id(snapshot, entity)
        (person,) = get_entity_summaries(snapshot, [entity_id])
        return TreeView(
            person, build_entity_tree(snapshot, entity_id) if person.mention_count else None
        )
