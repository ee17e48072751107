"""Aggregates over one profile: its coauthors, its affiliations and its papers by year."""

from collections import Counter
from collections.abc import Iterable, Mapping

from kbfeedback.corrections.values import normalise_value
from kbfeedback.features.attributes import extract_affiliation_attributes
from kbfeedback.kb.schemas.entity_ids import format_entity_id
from kbfeedback.kb.schemas.profiles import Attribute, Coauthor, Profile
from kbfeedback.kb.snapshot import Snapshot
from kbfeedback.records.mention import MAX_COAUTHORS, Mention
from kbfeedback.text.names import has_fuller_first_name

MIN_AFFILIATION_OVERLAP = 0.7
"""Affiliations are grouped if the Jaccard similarity of their words reaches this."""
MAX_GROUPED_AFFILIATIONS = 200
MAX_YEAR_SPAN = 40


def find_coauthor_entities(snapshot: Snapshot, mentions: Iterable[Mention]) -> dict[str, str]:
    """Return the entity id of each coauthor's byline on the papers of `mentions`, by mention id."""
    coauthor_ids = {
        byline.id
        for mention in mentions
        for byline in mention.paper.authors[:MAX_COAUTHORS]
        if byline.id and byline.id != mention.id
    }
    rows = snapshot.storage.mentions.iter_entity_ids(coauthor_ids)
    return {mention_id: format_entity_id(entity_id) for mention_id, entity_id in rows}


def rank_coauthors(profile: Profile, entity_by_mention_id: Mapping[str, str]) -> list[Coauthor]:
    """Return each coauthor of `profile` that is not retracted, once, by falling paper count."""
    listed_names = {normalise_value("coauthor", name) for name in profile.values("coauthor")}
    paper_counts = Counter(
        (entity_by_mention_id.get(byline.id, ""), byline.name)
        for mention in profile.mentions
        for index, byline in enumerate(mention.paper.authors[:MAX_COAUTHORS])
        if index != mention.byline_index
    )
    coauthor_by_key: dict[str, Coauthor] = {}
    for (entity, name), paper_count in paper_counts.most_common():
        normalised_name = normalise_value("coauthor", name)
        if normalised_name in listed_names:
            key = entity or normalised_name
            earlier = coauthor_by_key.get(key, Coauthor(name, entity, 0))
            fullest_name = name if has_fuller_first_name(name, earlier.name) else earlier.name
            coauthor_by_key[key] = Coauthor(fullest_name, entity, earlier.paper_count + paper_count)
    return sorted(coauthor_by_key.values(), key=lambda coauthor: -coauthor.paper_count)


def group_affiliations(profile: Profile) -> list[list[Attribute]]:
    """Return the affiliations of `profile`, near-identical ones together, the most frequent first."""
    affiliations = [
        attribute for attribute in profile.attributes if attribute.kind == "affiliation"
    ]
    groups: list[tuple[set[str], list[Attribute]]] = []
    for affiliation in affiliations[:MAX_GROUPED_AFFILIATIONS]:
        words = set(extract_affiliation_attributes(affiliation.value))
        for group_words, group in groups:
            if words and len(group_words & words) >= MIN_AFFILIATION_OVERLAP * len(
                group_words | words
            ):
                group.append(affiliation)
                break
        else:
            groups.append((words, [affiliation]))
    return sorted(
        (group for _, group in groups),
        key=lambda group: -sum(len(attribute.mentions) for attribute in group),
    )


def count_papers_by_year(mentions: Iterable[Mention]) -> dict[int, int]:
    """Return the number of `mentions` in each year, zeros too, for the last `MAX_YEAR_SPAN` years."""
    counts = Counter(mention.year for mention in mentions if mention.year)
    if not counts:
        return {}
    last_year = max(counts)
    first_year = max(min(counts), last_year - MAX_YEAR_SPAN)
    return {year: counts[year] for year in range(first_year, last_year + 1)}
