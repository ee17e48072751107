"""Train the name transducer that ships with the package, and evaluate it on held-out pairs.

The training data is the people in the even documents of GUM, and a sample of OTT-QA's links that
excludes the entities of `us` and `city`. Fetch both datasets first.

    python -m scripts.train_transducer
"""

import random

import numpy as np
from rapidfuzz.distance import JaroWinkler

from kbfeedback.entity_linking.dirichlet.transducer import BUNDLED_MODEL_PATH, Transducer
from kbfeedback.entity_linking.names import extract_name_ngrams, make_name_key, tokenise_name
from kbfeedback.experiments.linking import datasets
from kbfeedback.experiments.linking.tables import load_linking_config

SAMPLE_SIZE = 2000
"""The number of OTT-QA pairs to train on, and the maximum number of pairs in each evaluation."""


def collect_name_pairs(mentions):
    """Return the distinct (page title, mention name) pairs of `mentions`, sorted."""
    return sorted({(mention.true_entity_id, mention.name) for mention in mentions})


def load_table_pairs(test_people):
    """Return OTT-QA's (title, name) pairs that share a token.

    Exclude the entities of the configured datasets and of the mentions `test_people`.
    """
    leads = datasets.load_lead_paragraphs()
    excluded_leads = {
        leads.get(title) for titles in load_linking_config().entities.values() for title in titles
    }
    excluded_titles = {mention.true_entity_id for mention in test_people}
    return [
        (title, name)
        for title, name in collect_name_pairs(datasets.load_table_cell_dataset().mentions)
        if title in leads
        and title not in excluded_titles
        and leads[title] not in excluded_leads
        and not set(tokenise_name(title)).isdisjoint(tokenise_name(name))
    ]


def compute_top_accuracy(scores, true_columns):
    """Return the fraction of rows of `scores` whose maximum is in the true column. Ties share credit."""
    is_best = scores == scores.max(axis=1, keepdims=True)
    return (is_best[np.arange(len(true_columns)), true_columns] / is_best.sum(axis=1)).mean()


def compute_ngram_jaccard(first_name, second_name):
    first_ngrams = set(extract_name_ngrams(first_name))
    second_ngrams = set(extract_name_ngrams(second_name))
    return len(first_ngrams & second_ngrams) / len(first_ngrams | second_ngrams)


def compute_similarity_matrix(compute_similarity, names, titles):
    """Return the similarities of the name keys, with shape (names, titles)."""
    title_keys = list(map(make_name_key, titles))
    rows = []
    for name_key in map(make_name_key, names):
        rows.append([compute_similarity(name_key, title_key) for title_key in title_keys])
    return np.array(rows)


def evaluate_rankers(transducer, pairs):
    """Rank all titles in `pairs` for each name that differs from its title.

    Return the top-1 accuracy of `transducer` and of two baselines, and the number of names ranked.
    """
    titles = sorted({title for title, _ in pairs})
    variant_pairs = [(title, name) for title, name in pairs if title != name]
    names = [name for _, name in variant_pairs]
    true_columns = [titles.index(title) for title, _ in variant_pairs]
    index_pairs = np.array(
        [(len(titles) + row, column) for row, column in np.ndindex(len(names), len(titles))]
    )
    log_probabilities = transducer.compute_log_probabilities(titles + names, index_pairs)
    scores_by_ranker = {
        "transducer": log_probabilities.reshape(len(names), -1),
        "Jaro-Winkler": compute_similarity_matrix(JaroWinkler.similarity, names, titles),
        "n-gram overlap": compute_similarity_matrix(compute_ngram_jaccard, names, titles),
    }
    accuracies = {
        ranker: round(float(compute_top_accuracy(scores, true_columns)), 3)
        for ranker, scores in scores_by_ranker.items()
    }
    return accuracies, len(names)


def main():
    test_people = datasets.load_gum_person_mentions(parity=1)
    table_pairs = load_table_pairs(test_people)
    training_pairs = collect_name_pairs(datasets.load_gum_person_mentions(parity=0))
    training_pairs += random.Random(0).sample(table_pairs, SAMPLE_SIZE)
    Transducer.fit(training_pairs).save(BUNDLED_MODEL_PATH)

    training_titles = {title for title, _ in training_pairs}
    for label, pairs in (("people", collect_name_pairs(test_people)), ("table cells", table_pairs)):
        held_out_pairs = [(title, name) for title, name in pairs if title not in training_titles]
        sample = random.Random(0).sample(held_out_pairs, min(len(held_out_pairs), SAMPLE_SIZE))
        accuracies, name_count = evaluate_rankers(Transducer.load(), sample)
        print(f"{label}: top-1 accuracy on {name_count} held-out pairs: {accuracies}")


if __name__ == "__main__":
    main()
