"""A knowledge base as one transaction sees it, with a cache of what only imports change."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from kbfeedback.blocking.canopies import get_name_canopy
from kbfeedback.corrections.assignments import Assignment, AssignmentIndex
from kbfeedback.corrections.types import Correction, CorrectionState
from kbfeedback.kb.schemas.changes import FeedbackStatus
from kbfeedback.kb.storage import codecs
from kbfeedback.kb.storage.papers import StoredPaper
from kbfeedback.kb.storage.repositories import Repositories
from kbfeedback.kb.storage.rows import BylineRow, Counters, MentionRow
from kbfeedback.records.mention import Mention
from kbfeedback.text.identifiers import qualify_orcid
lazy from kbfeedback.corrections.canopy_scorer import CanopyScorer
lazy from kbfeedback.corrections.followers import assign_to_groups
lazy from kbfeedback.features.frequency_table import FrequencyTable
lazy from kbfeedback.scoring.model_file import Model

MAX_CACHED_SCORERS = 32
MAX_CACHED_PAPERS = 100_000


class StoredStatistics(NamedTuple):
    """Corpus statistics from when there were `mention_count` mentions.

    They are recounted only rarely, so that an import does not recluster unrelated canopies.
    """

    frequency_table: FrequencyTable
    high_frequency_keys: frozenset[int]
    mention_count: int

    def to_json(self) -> str:
        """Return the stored content, which excludes `mention_count`."""
        return codecs.encode_statistics(self.frequency_table, self.high_frequency_keys)


class SnapshotCache:
    """Data that is valid for one `import_count`. Threads share it, and only add to it.

    `model` may be outdated: a snapshot checks its fingerprint.
    """

    def __init__(self, import_count: int = 0, model: Model | None = None) -> None:
        self.import_count = import_count
        self.model = model
        self.statistics: StoredStatistics | None = None
        self.papers: dict[int, StoredPaper] = {}
        self.mentions_by_canopy: dict[str, list[Mention]] = {}
        self.scorers: dict[frozenset[str], CanopyScorer] = {}
        self.entity_count_by_revision: dict[int, int] = {}

    def get_valid_cache(self, import_count: int) -> SnapshotCache:
        """Return this cache if it is valid for `import_count` and not full, or else a new one."""
        is_current = import_count == self.import_count
        if is_current and len(self.papers) < MAX_CACHED_PAPERS:
            return self
        cache = SnapshotCache(import_count, self.model)
        if is_current:
            cache.statistics = self.statistics
        return cache


class Snapshot:
    """Implements `KnowledgeBaseReader` and `ClusterScorer` on the repositories `storage`."""

    def __init__(self, storage: Repositories, cache: SnapshotCache) -> None:
        self.storage = storage
        self.counters = storage.metadata.get_counters()
        self.cache = cache.get_valid_cache(self.counters.import_count)
        self.assignment_index = AssignmentIndex(storage.mentions.load_assignments)

    @cached_property
    def revision(self) -> int:
        """The number of the last log entry."""
        return self.storage.log.get_last_entry_number()

    @cached_property
    def model(self) -> Model:
        """The stored model."""
        fingerprint = self.storage.metadata.get_model_fingerprint()
        model = self.cache.model
        if not model or model.fingerprint != fingerprint:
            model_json = self.storage.metadata.get_model_json()
            model = self.cache.model = Model.from_json(
                model_json, "the knowledge base", fingerprint
            )
        return model

    @property
    def corpus_statistics(self) -> StoredStatistics:
        """The stored frequencies of names and attributes."""
        if not self.cache.statistics:
            mention_count, content = self.storage.metadata.get_statistics()
            self.cache.statistics = StoredStatistics(
                *codecs.decode_statistics(content), mention_count
            )
        return self.cache.statistics

    def advance(
        self,
        counters: Counters,
        model: Model,
        statistics: StoredStatistics,
        written_papers: Mapping[int, StoredPaper],
        replaced_numbers: Iterable[int],
    ) -> None:
        """Move on to the state after an import. Other transactions keep the old cache."""
        cache = SnapshotCache(counters.import_count, model)
        cache.statistics = statistics
        cache.papers.update(self.cache.papers)
        for number in replaced_numbers:
            cache.papers.pop(number, None)
        cache.papers.update(written_papers)
        self.counters, self.cache, self.model = counters, cache, model

    # Mentions

    def load_papers(self, numbers: Iterable[int]) -> Mapping[int, StoredPaper]:
        """Return a mapping that includes each existing paper with one of `numbers`."""
        self.storage.papers.load_papers(numbers, self.cache.papers)
        return self.cache.papers

    def load_mentions(self, rows: Sequence[BylineRow | MentionRow]) -> list[Mention]:
        """Return the mention of each of `rows`, on its merged paper."""
        papers = self.load_papers([row.paper_number for row in rows])
        return [Mention(row.id, papers[row.paper_number].paper, row.byline_index) for row in rows]

    def get_mentions(self, ids: Sequence[str]) -> list[Mention]:
        """Return the mentions with `ids` that exist, removed ones too, in that order."""
        row_by_id = {row.id: row for row in self.storage.mentions.get_bylines(ids)}
        return self.load_mentions([row_by_id[id] for id in ids if id in row_by_id])

    def get_canopy_mentions(self, name: str) -> list[Mention]:
        """Return the active mentions of the canopy `name`, sorted by id."""
        return self.get_mentions_by_canopy([name])[name]

    def get_mentions_by_canopy(self, canopies: Collection[str]) -> dict[str, list[Mention]]:
        """Return the active mentions of each of `canopies`, sorted by id."""
        cached = self.cache.mentions_by_canopy
        loaded: dict[str, list[Mention]] = {name: [] for name in canopies if name not in cached}
        rows = sorted(self.storage.mentions.get_active_bylines("canopy", loaded))
        for row, mention in zip(rows, self.load_mentions(rows), strict=True):
            loaded[row.canopy].append(mention)
        cached |= loaded
        return {name: cached[name] for name in canopies}

    def get_mentions_with_orcid(self, orcid: str) -> list[Mention]:
        """Return the active mentions whose byline has `orcid`."""
        return self.get_mentions_with_identifier(qualify_orcid(orcid))

    def get_mentions_with_identifier(self, identifier: str) -> list[Mention]:
        """Return the active mentions whose byline has `identifier`, which is `scheme:value`."""
        canopies = sorted(self.storage.canopies.find_by_author_ids([identifier]))
        return [
            mention
            for mentions in self.get_mentions_by_canopy(canopies).values()
            for mention in mentions
            if identifier in (mention.byline.author_id, qualify_orcid(mention.byline.orcid))
        ]

    # Scoring

    def get_scorer(self, ids: Collection[str]) -> CanopyScorer:
        """Return the scorer on the canopies of the mentions `ids`."""
        self.assignment_index.prefetch("id", ids)
        return self.get_canopy_scorer(frozenset(self.assignment_index[id].canopy for id in ids))

    def get_canopy_scorer(self, canopies: frozenset[str]) -> CanopyScorer:
        """Return the scorer on the active mentions of `canopies`."""
        scorers = self.cache.scorers
        scorer = scorers.get(canopies)
        if not scorer:
            groups = self.get_mentions_by_canopy(sorted(canopies)).values()
            scorer = self._create_scorer([mention for group in groups for mention in group])
            if len(scorers) >= MAX_CACHED_SCORERS:
                scorers.clear()
            scorers[canopies] = scorer
        return scorer

    def make_scorer_with_mention(self, mention: Mention) -> CanopyScorer:
        """Return a scorer on the canopy of `mention`, which is not stored, as if it were."""
        return self._create_scorer([*self.get_canopy_mentions(get_name_canopy(mention)), mention])

    def _create_scorer(self, mentions: Sequence[Mention]) -> CanopyScorer:
        return CanopyScorer(mentions, self.model, self.corpus_statistics.frequency_table)

    def assign_to_groups(
        self, free: Sequence[str], parts: Sequence[Sequence[str]]
    ) -> list[list[str]]:
        """Return, for each of the groups `parts`, the mentions of `free` that score best with it."""
        scorer = self.get_scorer([*free, *(id for part in parts for id in part)])
        return assign_to_groups(scorer, free, parts)

    def score_margin(self, a: Sequence[str], b: Sequence[str]) -> float:
        """Return the model's margin for merging the groups of mention ids `a` and `b`."""
        return self.get_scorer([*a, *b]).score_pairs([a, b], [(0, 1)])[0]

    # Corrections

    def get_correction(self, number: int) -> Correction:
        """Return the correction `number`, or raise NotFoundError."""
        return self.storage.corrections.get_correction(number)

    def get_dependent_corrections(self, keys: Iterable[str]) -> list[Correction]:
        """Return the active corrections that have one of the dependency `keys`, oldest first."""
        return self.storage.corrections.find_dependents(keys)

    def get_entity_corrections(self, entities: Iterable[int]) -> list[Correction]:
        """Return the corrections that `entities` own, oldest first."""
        return self.storage.corrections.find_by_owners(entities)

    def get_state(self, correction: Correction) -> CorrectionState:
        """Return the state of `correction` as it was last evaluated."""
        return self.storage.corrections.get_state(correction)

    def get_status(self, correction: Correction) -> FeedbackStatus:
        """Return the state of `correction` as users see it."""
        return FeedbackStatus.from_state(correction, self.get_state(correction))

    # Assignments

    def allocate_entity_id(self) -> int:
        """Return an entity id that has never been used."""
        self.counters = self.counters._replace(last_entity_id=self.counters.last_entity_id + 1)
        return self.counters.last_entity_id

    def save_assignments(self) -> dict[str, Assignment]:
        """Store the assignments that have changed, and return their old values by mention id."""
        assignments = self.assignment_index.assignments
        originals = sorted(self.assignment_index.original_assignments.items())
        changed = {id: original for id, original in originals if original != assignments[id]}
        self.storage.mentions.update_assignments({id: assignments[id] for id in changed})
        return changed
