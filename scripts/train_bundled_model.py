"""Retrain the model that ships with the package, and overwrite its file.

python -m scripts.train_bundled_model
"""

from kbfeedback.datasets.catalogue import load_mentions
from kbfeedback.scoring.model_file import BUNDLED_MODEL_PATH
from kbfeedback.training.resolver import LabelledCollection
from scripts.labelled import (
    DATASET_WEIGHTS,
    TRAINING_SETTINGS,
    build_model,
    merge_frequency_tables_excluding,
    train_classifier,
)


def main() -> None:
    collections = {
        name: LabelledCollection.from_mentions(load_mentions(name), TRAINING_SETTINGS)
        for name in DATASET_WEIGHTS
    }
    classifier = train_classifier(collections)
    model = build_model(classifier, merge_frequency_tables_excluding(collections))
    model.save(BUNDLED_MODEL_PATH)


if __name__ == "__main__":
    main()
