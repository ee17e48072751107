"""The labelled data sets of the bundled model, and training on subsets of them.

Download each data set first with `kbfeedback fetch NAME`.
"""

from collections.abc import Callable, Mapping

from kbfeedback.experiments.config import load_config
from kbfeedback.features.frequency_table import FrequencyTable
from kbfeedback.readers.yaml_settings import CONFIG_DIRECTORY
from kbfeedback.scoring.booster import TrainedClassifier
from kbfeedback.scoring.model_file import Model
from kbfeedback.training.resolver import LabelledCollection, build_training_canopies, fit_boosters

type CollectionsByName = Mapping[str, LabelledCollection]

BIBLIOGRAPHY_WEIGHTS = {
    "vis": 2,
    "acl": 2,
    "wos-iot": 1,
    "scopus-china": 0.7,
    "scopus-denmark": 0.7,
    "scopus-india": 1,
    "scopus-indonesia": 1.3,
}
COMMON_NAME_WEIGHTS = {"pubmed": 1, "arnetminer": 1.5, "han-dblp": 1.5}
DATASET_WEIGHTS = BIBLIOGRAPHY_WEIGHTS | COMMON_NAME_WEIGHTS
"""The relative share of each data set in the training pairs."""
TRAINING_SETTINGS = load_config(path=CONFIG_DIRECTORY / "bundled-model.yaml").training


def merge_frequency_tables_excluding(
    collections: CollectionsByName, *excluded_names: str
) -> FrequencyTable:
    """Return the merged frequency table of all `collections` but those in `excluded_names`."""
    return FrequencyTable.merge(
        collection.frequency_table
        for name, collection in collections.items()
        if name not in excluded_names
    )


def train_classifier(
    collections: CollectionsByName, is_training_canopy: Callable[[str], bool] = lambda _: True
) -> TrainedClassifier:
    """Train on the canopies of `collections` whose names satisfy `is_training_canopy`.

    The threshold is 0, which is even odds. The background frequencies of each collection come from
    the other collections only, because a user's collection is not in the background either.
    """
    training_canopies = []
    for name, collection in collections.items():
        subset = LabelledCollection(
            collection.frequency_table,
            [sample for sample in collection.original_samples if is_training_canopy(sample.name)],
            [sample for sample in collection.augmented_samples if is_training_canopy(sample.name)],
        )
        background = merge_frequency_tables_excluding(collections, name)
        training_canopies += build_training_canopies(subset, background, DATASET_WEIGHTS[name])
    return TrainedClassifier(
        booster=fit_boosters(training_canopies, TRAINING_SETTINGS)[-1],
        threshold=0.0,
        first_names_clash=TRAINING_SETTINGS.batch.first_names_clash[0],
    )


def build_model(classifier: TrainedClassifier, background_frequencies: FrequencyTable) -> Model:
    """Return a model that records no training or tuning canopies."""
    return Model(background_frequencies, classifier, trained_on=(), tuned_on=())
