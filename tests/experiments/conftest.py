import pytest

from kbfeedback.experiments.config import Deviations, load_config
from kbfeedback.experiments.grafting.attributes import CanopyEncoder
from kbfeedback.experiments.simulation.training import GraftingTrainer
from kbfeedback.training.loop import split_canopies

DEFAULT_DEVIATIONS = load_config("rexa-synthetic").deviations
NO_DEVIATIONS = Deviations(**dict.fromkeys(Deviations.model_fields, False))
HELD_OUT_CANOPIES = ("lee_l", "young_s", "robinson_h")


@pytest.fixture(scope="session")
def grafting_model(synthetic_dataset):
    """A model trained without the rule deviations, on the canopies outside `HELD_OUT_CANOPIES`."""
    deviations = DEFAULT_DEVIATIONS.model_copy(update={"title_rules": False, "keyword_term": False})
    canopies = [
        canopy
        for canopy in synthetic_dataset.canopies.values()
        if canopy.name not in HELD_OUT_CANOPIES
    ]
    encoder = CanopyEncoder(synthetic_dataset.canopies.values(), deviations)
    settings = load_config("rexa-synthetic").training
    trainer = GraftingTrainer(split_canopies(canopies, 3), encoder, settings, deviations)
    return trainer.train_model().model
