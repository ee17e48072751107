"""Tune one linking method on the development sets, and print its section of `configs/linking.yaml`.

Every method gets the same search and the same objective: pairwise F1 and linking accuracy on the
development sets, on `states` and `java` without pages, and on `java` with two pages. Scores are noisy,
so each generation moves to the mean of its best candidates. A candidate is a vector of log settings.

    python -m scripts.tune_linking METHOD [GENERATIONS]
"""

import random
import sys

import numpy as np
import yaml

from kbfeedback.entity_linking.methods import Linker
from kbfeedback.entity_linking.records import LinkingRecord
from kbfeedback.entity_linking.settings import load_method_settings
from kbfeedback.experiments.linking.tables import evaluate_links, load_linking_config

SAMPLE_SIZE = 3000
POPULATION_SIZE = 12
ELITE_COUNT = POPULATION_SIZE // 4
DEFAULT_GENERATION_COUNT = 8
INITIAL_STEP_SIZE = 0.45
STEP_SIZE_DECAY = 0.92
FIXED_KEYS = ("sweeps", "steps")
OBJECTIVE_WEIGHTS = np.outer([1, 4, 1, 2, 1, 1, 1], [3, 1])
"""Rows follow `iter_development_linkers`. Columns are pairwise F1 and linking accuracy."""


def iter_development_linkers():
    """Yield a linker for a sample of each development set, and for each variant of its pages."""
    config = load_linking_config()
    for name in config.development:
        mentions, pages = config.load_dataset(name)
        shuffled_mentions = random.Random(0).sample(mentions, len(mentions))
        sample = shuffled_mentions[:SAMPLE_SIZE]
        yield Linker(sample, pages)
        if name != "city":
            yield Linker(sample, [])
        if name == "java":
            unused_mentions = shuffled_mentions[SAMPLE_SIZE:]
            yield from iter_two_page_linkers(sample[: SAMPLE_SIZE // 2], pages[0], unused_mentions)


def iter_two_page_linkers(mentions, language_page, unused_mentions):
    """Yield two `java` linkers with a page for the island, made of contexts in `unused_mentions`.

    The title `Java` belongs to the island in the first, and to the language in the second.
    """
    island_contexts = [
        mention.context for mention in unused_mentions if mention.true_entity_id == "java"
    ]
    for language_title, island_title in (("Java Platform", "Java"), ("Java", "Java Island")):
        island_page = LinkingRecord("java", island_title, " ".join(island_contexts[:12]))
        yield Linker(mentions, [language_page._replace(name=language_title), island_page])


def tune_method(method, generation_count):
    """Return the settings section of `method` after `generation_count` generations of search."""
    linkers = list(iter_development_linkers())
    default_settings = load_method_settings()
    default_section = getattr(default_settings, method)
    tuned_keys = [key for key in default_section.model_dump() if key not in FIXED_KEYS]

    def build_section(candidate):
        """Return the settings section for `candidate`, rounded to two significant digits."""
        values = [float(f"{value:.2g}") for value in np.exp(candidate)]
        return default_section.model_copy(update=dict(zip(tuned_keys, values, strict=True)))

    def evaluate_candidate(candidate, seed):
        """Return the scores of `candidate` on each linker."""
        settings = default_settings.model_copy(update={method: build_section(candidate)})
        scores = []
        for linker in linkers:
            links = linker.link_mentions(method, settings, seed, passes=4)
            scores.append(evaluate_links(links, linker.input_mentions, linker.pages))
        return scores

    rng = np.random.default_rng(0)
    centre = np.log([getattr(default_section, key) for key in tuned_keys])
    for generation in range(generation_count):
        step_size = INITIAL_STEP_SIZE * STEP_SIZE_DECAY**generation
        steps = rng.normal(0, step_size, (POPULATION_SIZE // 2, len(tuned_keys)))
        candidates = centre + np.concatenate([steps, -steps])
        scores = np.array([evaluate_candidate(candidate, generation) for candidate in candidates])
        elite_indices = np.argsort(-(scores * OBJECTIVE_WEIGHTS).sum(axis=(1, 2)))[:ELITE_COUNT]
        centre = candidates[elite_indices].mean(axis=0)
        elite_scores = scores[elite_indices].mean(axis=0).round(3).tolist()
        print(elite_scores, build_section(centre), file=sys.stderr, flush=True)
    return build_section(centre)


def main():
    method = sys.argv[1]
    generation_count = int(sys.argv[2]) if len(sys.argv) > 2 else DEFAULT_GENERATION_COUNT
    section = tune_method(method, generation_count)
    print(yaml.safe_dump({method: section.model_dump()}, sort_keys=False))


if __name__ == "__main__":
    main()
