"""Loading of the data sets and files that `--data` can name.

To add a benchmark, add its reader to `READERS_BY_DATASET` and its files to `sources.json`.
"""

import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import Any

from kbfeedback.blocking.canopies import Canopy, get_name_canopy, group_mentions
from kbfeedback.datasets import benchmarks, bibliographies
from kbfeedback.datasets.rexa import parse_mention_files, read_rexa
from kbfeedback.datasets.sources import is_fetched, require_dataset_directory
from kbfeedback.datasets.synthetic import generate_mention_files
from kbfeedback.errors import InputError, make_unknown_value_error
from kbfeedback.readers.sources import read_source_mentions
from kbfeedback.records.mention import Mention
from kbfeedback.text.words import extract_words

REXA_NAME = "rexa"
SYNTHETIC_NAME = "rexa-synthetic"
READERS_BY_DATASET: dict[str, Callable[[Path], list[Mention]]] = {
    REXA_NAME: lambda directory: read_rexa(directory / "rexa_author_coref.tgz"),
    "pubmed": benchmarks.read_pubmed,
    "han-dblp": benchmarks.read_han_dblp,
    "arnetminer": benchmarks.read_arnetminer,
    "vis": bibliographies.read_vis,
    "acl": bibliographies.read_acl,
    "wos-iot": bibliographies.read_wos,
    "scopus-china": bibliographies.read_scopus,
    "scopus-denmark": bibliographies.read_scopus,
    "scopus-india": bibliographies.read_scopus,
    "scopus-indonesia": bibliographies.read_scopus,
}
DATASET_NAMES = (SYNTHETIC_NAME, *READERS_BY_DATASET)
LABEL_FIELDS = ("entity", "orcid", "author_id")
_ARCHIVE_SUFFIXES = (".tgz", ".tar.gz", ".tar")


@dataclass
class Dataset:
    """A named list of labelled mentions."""

    name: str
    mentions: list[Mention]

    @cached_property
    def canopies(self) -> dict[str, Canopy]:
        """The canopies by name. A mention without a `true_canopy` is grouped by its name."""
        groups = group_mentions(
            lambda mention: mention.true_canopy or get_name_canopy(mention), self.mentions
        )
        return {name: Canopy(name, members) for name, members in groups.items()}

    def count_ambiguous_titles(self) -> int:
        """Count the titles that belong to more than one true entity within a canopy.

        Such a title can make the true clustering unreachable by title feedback.
        """
        entities_by_canopy_and_title = defaultdict(set)
        for name, canopy in self.canopies.items():
            for mention in canopy.mentions:
                if title_words := tuple(extract_words(mention.title)):
                    entities_by_canopy_and_title[name, title_words].add(mention.true_entity_id)
        return sum(len(entities) > 1 for entities in entities_by_canopy_and_title.values())


def get_dataset_name(data: str | None) -> str:
    """Return the name under which the results for `data` are stored, without reading the data.

    `data` is a data set's name or a path. None means `rexa` if fetched, else `rexa-synthetic`.
    """
    if data is None:
        return REXA_NAME if is_fetched(REXA_NAME) else SYNTHETIC_NAME
    if _is_dataset_name(data):
        return data.lower()
    path = Path(data)
    if not path.exists():
        if path.suffix or len(path.parts) > 1:
            raise InputError(f"{data}: no such file or directory")
        raise make_unknown_value_error("data set", data, DATASET_NAMES)
    return REXA_NAME if _is_rexa_path(path) else path.stem


def _is_dataset_name(data: str) -> bool:
    """Return whether `data` is in `DATASET_NAMES`, ignoring case unless such a path exists."""
    return data in DATASET_NAMES or (data.lower() in DATASET_NAMES and not Path(data).exists())


def _is_archive(path: Path) -> bool:
    return path.name.lower().endswith(_ARCHIVE_SUFFIXES)


def _is_rexa_path(path: Path) -> bool:
    """Return whether `path` is a directory or a tar archive, both of which are read as Rexa."""
    return path.is_dir() or _is_archive(path)


def load_dataset(data: str | None, synthetic_seed: int = 0) -> Dataset:
    """Load `data` as `load_mentions` does. Raise InputError unless every mention is labelled."""
    return build_labelled_dataset(get_dataset_name(data), load_mentions(data, synthetic_seed))


def load_mentions(data: str | None, synthetic_seed: int = 0) -> list[Mention]:
    """Load the mentions of `data`: a data set's name, a file, or a Rexa directory or archive.

    None selects the default data set. `synthetic_seed` only affects `rexa-synthetic`.
    """
    name = get_dataset_name(data)
    if data and not _is_dataset_name(data):
        path = Path(data)
        # A directory as `fetch` leaves it contains the archive, not the extracted files.
        archives = list(filter(_is_archive, path.glob("*")))
        if len(archives) == 1 and not any(path.rglob("*.txt")):
            path = archives[0]
        return read_rexa(path) if _is_rexa_path(path) else read_source_mentions(path)
    if name == SYNTHETIC_NAME:
        return parse_mention_files(generate_mention_files(synthetic_seed))
    return READERS_BY_DATASET[name](require_dataset_directory(name))


def load_labelled_mentions(
    data: Any, label_field: str = "entity", synthetic_seed: int = 0
) -> list[Mention]:
    """Load training mentions, with the field `label_field` as their true entity id.

    `data` is a data set's name, a path, a data frame or dicts. Some mentions may be unlabelled;
    raise InputError if all are.
    """
    if label_field not in LABEL_FIELDS:
        raise make_unknown_value_error("label field", label_field, LABEL_FIELDS)
    is_name_or_path = isinstance(data, str | os.PathLike)
    mentions = (
        load_mentions(os.fspath(data), synthetic_seed)
        if is_name_or_path
        else read_source_mentions(data)
    )
    if label_field != "entity":
        papers = list({id(mention.paper): mention.paper for mention in mentions}.values())
        mentions = bibliographies.label_mentions(attrgetter(label_field), papers)
    if not any(mention.true_entity_id for mention in mentions):
        raise InputError(
            f"{data if is_name_or_path else 'the table'}: no author has an {label_field}; "
            f"the label field can be any of {', '.join(LABEL_FIELDS)}"
        )
    return mentions


def build_labelled_dataset(name: str, mentions: list[Mention]) -> Dataset:
    """Return a Dataset, or raise InputError if `mentions` is empty or has an unlabelled mention."""
    if not mentions:
        raise InputError(f"{name}: contains no mentions")
    for mention in mentions:
        if not mention.true_entity_id:
            raise InputError(
                f"{name}: mention {mention.id!r} ({mention.name}) has no entity; "
                "a simulation needs the true entity of every mention"
            )
    return Dataset(name, mentions)
