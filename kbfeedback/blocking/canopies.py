"""Canopies: the sets of mentions that share a family name and first initial."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from kbfeedback.records.mention import Mention, get_content_sort_key
from kbfeedback.text.names import parse_name
from kbfeedback.utilities.labels import encode_labels


def get_name_canopy(mention: Mention) -> str:
    """Return the canopy of the name of `mention`, such as `allen_d`."""
    return parse_name(mention.name).canopy


def group_mentions(
    key: Callable[[Mention], str], mentions: Iterable[Mention]
) -> dict[str, list[Mention]]:
    """Group `mentions` by the result of `key`, and return the groups in sorted key order."""
    groups = defaultdict(list)
    for mention in mentions:
        groups[key(mention)].append(mention)
    return dict(sorted(groups.items()))


class Canopy:
    """The labelled mentions of one canopy, for training and simulation.

    `mentions` is sorted by content, and `true_labels` has an integer entity label for each.
    """

    def __init__(self, name: str, mentions: Iterable[Mention]) -> None:
        self.name = name
        self.mentions = sorted(mentions, key=get_content_sort_key)
        self.true_labels = encode_labels([mention.true_entity_id for mention in self.mentions])

    def __len__(self) -> int:
        return len(self.mentions)
