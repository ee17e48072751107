"""Selection of the mentions that move with disowned ones, and assignment of later mentions."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import combinations

from kbfeedback.clustering.identifiers import get_author_identifiers
from kbfeedback.corrections.canopy_scorer import CanopyScorer, Groups
from kbfeedback.features.attributes import find_same_canopy_coauthors
from kbfeedback.records.deduplication import is_same_paper, make_title_key
from kbfeedback.records.mention import Mention

BASE_THRESHOLD_OFFSET = 1.75
"""The amount by which a follower's margin with the leaving mentions must exceed that with the rest.

The model has just been wrong on this entity, and each wrong move costs another correction.
"""
OFFSET_PER_LOG_PAPER = 0.25
"""The additional offset per unit of the logarithm of the entity's mention count."""
OFFSET_PER_LOG_NAMED_PAPER = 1.0
"""The additional offset per unit of the logarithm of the number of mentions that the user listed.
"""
DISOWNED_MERGE_MARGIN = -2.0
"""The minimum margin at which mentions disowned together form one entity."""
LARGEST_GROUP_BONUS = 1.0
"""The margin added in favour of the largest group of a cluster when a mention is assigned."""
EARLIER_DISOWNED_MERGE_MARGIN = 3.0
"""The minimum margin at which disowned mentions join mentions that were disowned earlier."""


def assign_to_groups(
    scorer: CanopyScorer, unassigned_ids: Sequence[str], groups: Groups
) -> list[list[str]]:
    """Return, for each of `groups`, the `unassigned_ids` that match it best.

    Every id is assigned. The first group, which should be the largest, gets `LARGEST_GROUP_BONUS`.
    """
    blocks = build_blocks(scorer, groups, unassigned_ids)
    merged_groups = scorer.merge_groups(blocks, list(combinations(range(len(groups)), 2)))
    unassigned_set, group_count = set(unassigned_ids), len(groups)
    new_groups = [
        new_ids
        for group in merged_groups
        if (new_ids := [mention_id for mention_id in group if mention_id in unassigned_set])
    ]
    pairs = [
        (group_index, group_count + new_index)
        for new_index in range(len(new_groups))
        for group_index in range(group_count)
    ]
    margins = dict(zip(pairs, scorer.score_pairs([*groups, *new_groups], pairs), strict=True))
    assigned_ids: list[list[str]] = [[] for _ in groups]
    group_by_mention = {
        mention_id: group_index
        for group_index in range(group_count)
        for mention_id in blocks[group_index]
    }
    for new_index, mention_ids in enumerate(new_groups, group_count):
        best_index = max(
            range(group_count),
            key=lambda group_index: (
                margins[group_index, new_index] + LARGEST_GROUP_BONUS * (group_index == 0)
            ),
        )
        for mention_id in mention_ids:
            assigned_ids[group_by_mention.get(mention_id, best_index)].append(mention_id)
    return assigned_ids


def find_leaving_mentions(
    scorer: CanopyScorer,
    member_ids: Sequence[str],
    kept_ids: Collection[str],
    leaving_ids: Sequence[str],
    *,
    cautious: bool,
) -> list[str]:
    """Return `leaving_ids` plus the largest enclosing subtree that is separated from the rest.

    The subtree is taken from `member_ids` and contains none of `kept_ids`. If `kept_ids` is empty,
    it is at most half of `member_ids`. `cautious` requires separation by the threshold offset.
    """
    threshold_offset = (
        BASE_THRESHOLD_OFFSET
        + OFFSET_PER_LOG_PAPER * math.log(len(member_ids))
        + OFFSET_PER_LOG_NAMED_PAPER * math.log(len(leaving_ids))
    )
    seed_ids = {*kept_ids, *leaving_ids}
    nodes = build_blocks(
        scorer,
        [*[[mention_id] for mention_id in kept_ids], leaving_ids],
        [mention_id for mention_id in member_ids if mention_id not in seed_ids],
    )
    # The kept mentions were the first seeds, so an identifier in both sets stays with the subject.
    nodes.insert(0, nodes.pop(len(kept_ids)))
    leaving_block, node_index, min_margin, candidates = nodes[0], 0, math.inf, []
    if not kept_ids and 2 * len(leaving_block) > len(member_ids):
        # An identifier on most of the entity belongs to the subject, so only duplicates follow.
        mentions_by_id, other_ids = scorer.mentions_by_id, leaving_block[len(leaving_ids) :]
        duplicate_ids = [
            mention_id
            for mention_id in other_ids
            if any(
                _is_same_byline(mentions_by_id[mention_id], mentions_by_id[leaving_id])
                for leaving_id in leaving_ids
            )
        ]
        return (
            [*leaving_ids, *duplicate_ids]
            if len(leaving_ids) + len(duplicate_ids) < len(member_ids)
            else list(leaving_ids)
        )
    for left, right, margin in scorer.build_tree(nodes):
        nodes.append(nodes[left] + nodes[right])
        if node_index in (left, right):
            if node_index > 0 and min_margin > margin:
                candidates.append((nodes[node_index], min_margin))
            node_index, min_margin = len(nodes) - 1, min(min_margin, margin)
            if not set(kept_ids).isdisjoint(nodes[node_index]) or (
                not kept_ids and 2 * len(nodes[node_index]) > len(member_ids)
            ):
                break
    for group, min_margin in reversed(candidates):
        remaining_ids = sorted(set(member_ids).difference(group))
        follower_ids = [mention_id for mention_id in group if mention_id not in leaving_block]
        # A low margin with the rest is weak evidence: the model or a curator merged them.
        outward_margin = max(
            *scorer.score_pairs([remaining_ids, group, follower_ids], [(0, 1), (0, 2)]),
            -0.5 if cautious else -math.inf,
        )
        if (
            min_margin - outward_margin > threshold_offset * cautious
            and min_margin > DISOWNED_MERGE_MARGIN
        ):
            return group
    return leaving_block


def find_nearest_group_mention(
    scorer: CanopyScorer, mention_ids: Sequence[str], groups: Groups
) -> str:
    """Return a mention id from the one of `groups` that matches `mention_ids` best.

    Return "" if the margin is below `EARLIER_DISOWNED_MERGE_MARGIN`.
    """
    margins = scorer.score_pairs(
        [mention_ids, *groups], [(0, index + 1) for index in range(len(groups))]
    )
    margin, nearest_group = max(zip(margins, groups, strict=True))
    return nearest_group[0] if margin >= EARLIER_DISOWNED_MERGE_MARGIN else ""


def partition_disowned_mentions(
    scorer: CanopyScorer, disowned_ids: Sequence[str], leaving_ids: Sequence[str]
) -> list[list[str]]:
    """Split `leaving_ids` into one group per predicted person, largest first.

    Each group contains at least one of `disowned_ids`, the mentions that the user listed.
    """
    groups = (
        scorer.merge_groups(
            build_blocks(scorer, [], leaving_ids), threshold_offset=DISOWNED_MERGE_MARGIN
        )
        if len(disowned_ids) > 1
        else []
    )
    disowned_set = set(disowned_ids)
    seed_groups = [group for group in groups if not disowned_set.isdisjoint(group)]
    if len(seed_groups) < 2:
        return [list(leaving_ids)]
    remaining_ids = [
        mention_id for group in groups if disowned_set.isdisjoint(group) for mention_id in group
    ]
    assigned_groups = assign_to_groups(scorer, remaining_ids, seed_groups)
    return sorted(
        (
            seed_ids + assigned_ids
            for seed_ids, assigned_ids in zip(seed_groups, assigned_groups, strict=True)
        ),
        key=len,
        reverse=True,
    )


def build_blocks(
    scorer: CanopyScorer, seeds: Groups, unassigned_ids: Sequence[str]
) -> list[list[str]]:
    """Return one block per seed, followed by new blocks for the remaining `unassigned_ids`.

    A mention joins a block that has a duplicate of it or shares an author identifier with it. An
    identifier that occurs in several `seeds` belongs to the first.
    """
    blocks = [list(seed) for seed in seeds]
    block_by_identifier: dict[str, int] = {}
    entries_by_title: dict[str, list[tuple[str, int]]] = defaultdict(list)

    def index_mention(mention_id: str, block_index: int) -> None:
        mention = scorer.mentions_by_id[mention_id]
        entries_by_title[make_title_key(mention.title)].append((mention_id, block_index))
        for identifier in get_author_identifiers(mention):
            block_by_identifier.setdefault(identifier, block_index)

    for block_index, seed in enumerate(seeds):
        for mention_id in seed:
            index_mention(mention_id, block_index)
    for mention_id in unassigned_ids:
        mention = scorer.mentions_by_id[mention_id]
        same_title_entries = entries_by_title[make_title_key(mention.title)]
        matching_blocks = [
            block_index
            for other_id, block_index in same_title_entries
            if _is_same_byline(mention, scorer.mentions_by_id[other_id])
        ]
        matching_blocks += [
            block_by_identifier[identifier]
            for identifier in get_author_identifiers(mention)
            if identifier in block_by_identifier
        ]
        if not matching_blocks:
            matching_blocks.append(len(blocks))
            blocks.append([])
        blocks[matching_blocks[0]].append(mention_id)
        index_mention(mention_id, matching_blocks[0])
    return blocks


def _is_same_byline(first: Mention, second: Mention) -> bool:
    """Return whether two mentions are the same byline, in one record or in duplicate records."""
    if first.paper is second.paper:
        return first.byline_index == second.byline_index
    return (
        bool(first.title)
        and not find_same_canopy_coauthors(first)
        and is_same_paper(first.paper, second.paper, strict=False)
    )
