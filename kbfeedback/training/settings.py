"""The settings under the key `training` of a configuration file."""

from typing import Literal

from pydantic import Field, NonNegativeFloat

from kbfeedback.readers.yaml_settings import Settings


class BoostingSettings(Settings):
    """The hyperparameters for training one linkage function."""

    max_mentions: int = Field(ge=10)
    """Larger canopies are downsampled to this size."""
    namesakes: float = Field(ge=0, le=1)
    """The share of a canopy's augmented copies in which all mentions get the same full name."""
    iterations: int = Field(ge=1, le=20)
    examples: int = Field(ge=100, le=10_000_000)
    """The number of pairs sampled per iteration, over all canopies."""
    trees: int = Field(ge=1, le=2000)
    leaves: int = Field(ge=2, le=128)
    learning_rate: float = Field(gt=0, le=1)
    min_examples_in_leaf: int = Field(ge=1)
    l2: float = Field(ge=0)
    feature_fraction: float = Field(gt=0, le=1)
    metric: Literal["pairwise", "b3"]
    thresholds: tuple[float, ...] = Field(min_length=1)
    """The candidate thresholds, as margins."""
    first_names_clash: tuple[NonNegativeFloat, ...] = Field(min_length=1)
    """The candidate penalties for conflicting first names. The first is kept unless clearly worse."""


class TrainingSettings(Settings):
    """The settings for online grafting (`online`) and for best-first merging (`batch`)."""

    seed: int = Field(ge=0)
    development_parts: int = Field(ge=2, le=20)
    """The number of parts into which the canopies are divided for validation."""
    feedback_rounds: int = Field(ge=0, le=1000)
    """The maximum number of rounds in a feedback episode that generates training examples."""
    online: BoostingSettings
    batch: BoostingSettings
