"""Expanding a mention's initial from its coauthor list, in sources that use that name format.

Some sources give `J Smith` and list all authors as coauthors, `J R Smith` among them. Occasionally
that is a real namesake, so it counts as the same byline only if the pattern is common in the
canopy, and the paper has no second mention under the expanded name.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from kbfeedback.features.attributes import find_same_canopy_coauthors
from kbfeedback.features.bags import build_bags, get_paper_key
from kbfeedback.records.mention import Mention
from kbfeedback.text.names import parse_name

MIN_EXPANDED_NAME_COUNT = 3
"""A canopy needs this many initial-only mentions, and this many distinct expanded names."""
MIN_EXPANDED_SHARE = 0.15
"""The minimum ratio of expandable mentions to initial-only mentions in a canopy."""


class InitialExpansion(NamedTuple):
    """The evidence of one mention about the name format, and its expanded form if it has one."""

    is_initial_only: bool = False
    """Whether its record has just this mention, and its given name is a single initial."""
    byline_key: str = ""
    """The paper key and the name, if a coauthor is in the same canopy."""
    expanded_name: str = ""
    expanded_byline_key: str = ""
    """The `byline_key` that a mention of the same paper under `expanded_name` would have."""
    expanded_bag: bytes = b""
    """The mention's bag with `expanded_name` as its name."""


INITIAL_ONLY_EXPANSION = InitialExpansion(is_initial_only=True)


@lru_cache(maxsize=1 << 15)
def has_initial_only(name: str) -> bool:
    """Return whether `name` has no first name, middle initial or suffix."""
    parsed = parse_name(name)
    return not (parsed.first or parsed.middle_initials or parsed.suffix)


@lru_cache(maxsize=1 << 12)  # a knowledge base encodes the same mentions at every change
def compute_initial_expansion(mention: Mention) -> InitialExpansion:
    """Return the `InitialExpansion` of `mention`.

    It has an `expanded_name` if `mention` has only an initial, and its only coauthor in the same
    canopy has more than that.
    """
    is_initial_only = mention.paper.focus_index is not None and has_initial_only(mention.name)
    namesakes = find_same_canopy_coauthors(mention)
    if not namesakes:
        return InitialExpansion(is_initial_only)
    paper_key = get_paper_key(mention)
    byline_key = f"{paper_key} {parse_name(mention.name)}" if mention.title else ""
    expanded_name = namesakes[0]
    if len(namesakes) > 1 or has_initial_only(expanded_name) or not has_initial_only(mention.name):
        return InitialExpansion(is_initial_only, byline_key)
    coauthors = tuple(name for name in mention.coauthors if name != expanded_name)
    (bag,) = build_bags([mention.replace_fields(name=expanded_name, coauthors=coauthors)]).bags
    expanded_byline_key = f"{paper_key} {parse_name(expanded_name)}"
    return InitialExpansion(is_initial_only, byline_key, expanded_name, expanded_byline_key, bag)


def select_initial_expansions(
    expansions: Mapping[int, InitialExpansion],
) -> dict[int, InitialExpansion]:
    """Return the items of `expansions`, one canopy's by row, whose `expanded_bag` is to be used.

    The result is empty unless the canopy reaches `MIN_EXPANDED_NAME_COUNT` and `MIN_EXPANDED_SHARE`.
    """
    initial_only_count = sum(expansion.is_initial_only for expansion in expansions.values())
    byline_keys = {expansion.byline_key for expansion in expansions.values()}
    expandable = {
        row: expansion
        for row, expansion in expansions.items()
        if expansion.expanded_name and expansion.expanded_byline_key not in byline_keys
    }
    expanded_names = {expansion.expanded_name for expansion in expandable.values()}
    is_common_format = (
        min(initial_only_count, len(expanded_names)) >= MIN_EXPANDED_NAME_COUNT
        and len(expandable) >= MIN_EXPANDED_SHARE * initial_only_count
    )
    return expandable if is_common_format else {}
