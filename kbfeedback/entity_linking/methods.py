"""`Linker`, the common entry point of the five linking methods."""

import logging
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import count
from typing import NamedTuple

import numpy as np

from kbfeedback.entity_linking import postprocessing
from kbfeedback.entity_linking.corpus import Corpus, build_corpus
from kbfeedback.entity_linking.dirichlet import gibbs
from kbfeedback.entity_linking.dirichlet.model import compute_name_log_probabilities
from kbfeedback.entity_linking.dirichlet.transducer import Transducer
from kbfeedback.entity_linking.hierarchical import sweeps
from kbfeedback.entity_linking.names import (
    extract_name_ngrams,
    make_name_key,
    normalise_mention_names,
)
from kbfeedback.entity_linking.records import LinkingRecord
from kbfeedback.entity_linking.settings import MethodSettings
from kbfeedback.errors import InputError, make_unknown_value_error
from kbfeedback.utilities.parallel import WorkerConfig
lazy from kbfeedback.entity_linking.distributed.workers import infer_labels_distributed

LINKING_METHODS = ("joint", "linking", "streaming", "string-match", "dirichlet")
LINK_COLUMNS = ("id", "entity", "page")
SINGLE_PROCESS = WorkerConfig(1)

log = logging.getLogger(__name__)


class Link(NamedTuple):
    """The result for one mention."""

    mention_id: str
    entity_id: str
    page_id: str
    """Empty for a discovered entity."""


def encode_links(links: Iterable[Link]) -> list[tuple[str, str, str]]:
    """Return a row for each link, with values in the order of `LINK_COLUMNS`."""
    return [(link.mention_id, link.entity_id, link.page_id) for link in links]


class Linker:
    """Links a fixed set of mentions to pages, and caches the corpus between runs.

    The records are sorted, so the result does not depend on their input order.
    """

    def __init__(self, mentions: Sequence[LinkingRecord], pages: Sequence[LinkingRecord]) -> None:
        self.input_mentions = mentions
        self.sorted_mentions = sorted(mentions)
        self.pages = sorted(pages)

    @cached_property
    def _normalised_mentions(self) -> list[LinkingRecord]:
        return normalise_mention_names(self.sorted_mentions, self.pages)

    @cached_property
    def corpus(self) -> Corpus:
        """The corpus of the hierarchical model, whose canopies are based on name tokens."""
        corpus, _ = build_corpus(self._normalised_mentions, self.pages)
        return corpus

    @cached_property
    def ngram_corpus_and_scores(self) -> tuple[Corpus, np.ndarray]:
        """The corpus with n-gram canopies, and the name log probability of each canopy entry."""
        corpus, spellings = build_corpus(self._normalised_mentions, self.pages, extract_name_ngrams)
        return corpus, compute_name_log_probabilities(corpus, spellings, Transducer.load())

    def link_mentions(
        self,
        method: str,
        settings: MethodSettings,
        seed: int = 0,
        passes: int = 1,
        store: str | None = None,
        workers: WorkerConfig = SINGLE_PROCESS,
    ) -> list[Link]:
        """Run `method`, one of `LINKING_METHODS`, and return a link per mention in input order.

        `passes` applies only to `streaming`. `store` (an SQLite path or a PostgreSQL URL) and
        `workers` apply only to `joint`.
        """
        _validate_options(method, store, workers)
        if not self.sorted_mentions:
            return []
        if method == "string-match":
            return self.build_links(self._infer_labels_by_string_match())
        if not any(mention.context or mention.mentions for mention in self.sorted_mentions):
            log.warning("No mention has a context, so only names are compared.")
        if method == "dirichlet":
            corpus, name_scores = self.ngram_corpus_and_scores
            labels = gibbs.infer_labels_by_gibbs(corpus, name_scores, settings.dirichlet, seed)
            return self.build_links(labels)

        corpus = self.corpus
        if method == "streaming":
            labels = sweeps.infer_labels_by_streaming(corpus, settings.streaming, seed, passes)
        elif method == "linking":
            labels = sweeps.infer_labels_by_mcmc(corpus, settings.linking, seed, discover=False)
        elif store or workers != SINGLE_PROCESS:
            labels = infer_labels_distributed(corpus, settings.joint, seed, store, workers)
        else:
            labels = sweeps.infer_labels_by_mcmc(corpus, settings.joint, seed, discover=True)

        records = [*self.pages, *self._normalised_mentions]
        if method == "joint":
            labels = postprocessing.merge_singletons_by_name(labels, records, len(self.pages))
            labels = postprocessing.split_entities_by_topic(labels, records, corpus, seed)
        return self.build_links(postprocessing.remove_unsupported_links(labels, records, corpus))

    def build_links(self, labels: np.ndarray) -> list[Link]:
        """Convert `labels`, one per leaf, to a link per mention in input order.

        An entity with a page has that page's id. Others get `new-1`, `new-2`, ..., skipping page ids.
        """
        page_id_by_label = dict(
            zip(labels.tolist(), (page.id for page in self.pages), strict=False)
        )
        page_ids = set(page_id_by_label.values())
        new_ids = (f"new-{number}" for number in count(1) if f"new-{number}" not in page_ids)
        entity_id_by_label = dict(page_id_by_label)
        links_by_mention_id = {}
        mention_labels = labels[len(self.pages) :].tolist()
        for mention, label in zip(self.sorted_mentions, mention_labels, strict=True):
            if label not in entity_id_by_label:
                entity_id_by_label[label] = next(new_ids)
            links_by_mention_id[mention.id] = Link(
                mention.id, entity_id_by_label[label], page_id_by_label.get(label, "")
            )
        return [links_by_mention_id[mention.id] for mention in self.input_mentions]

    def _infer_labels_by_string_match(self) -> np.ndarray:
        """Return a label per leaf: the first leaf with the same name key. Titles precede aliases."""
        label_by_key: dict[str, int] = {}
        for leaf, page in enumerate(self.pages):
            label_by_key.setdefault(make_name_key(page.name), leaf)
        for leaf, page in enumerate(self.pages):
            for alias in page.aliases:
                label_by_key.setdefault(make_name_key(alias), leaf)
        labels = list(range(len(self.pages)))
        for leaf, mention in enumerate(self.sorted_mentions, len(self.pages)):
            labels.append(label_by_key.setdefault(make_name_key(mention.name), leaf))
        return np.array(labels)


def _validate_options(method: str, store: str | None, workers: WorkerConfig) -> None:
    """Raise InputError if `method` is unknown, or cannot run with `store` and `workers`."""
    if method not in LINKING_METHODS:
        raise make_unknown_value_error("method", method, LINKING_METHODS)
    if method != "joint" and (store or workers.scheduler_address):
        raise InputError(f"--store and --scheduler require --method joint; got {method}")
    if workers.scheduler_address and not store:
        raise InputError(
            "--scheduler requires a --store that all workers can reach, such as postgresql://..."
        )
