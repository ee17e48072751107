"""A trained model, and its file: JSON that contains LightGBM's model text."""

import hashlib
import json
import math
import zlib
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path

from kbfeedback.errors import InputError
from kbfeedback.features.attribute_weights import FrequencyTablePair
from kbfeedback.features.frequency_table import FrequencyTable
from kbfeedback.features.pair_features import FEATURES
from kbfeedback.readers.containers.files import read_text
from kbfeedback.scoring.boosted_trees import Ensemble
from kbfeedback.scoring.booster import TrainedClassifier, flatten_booster
from kbfeedback.scoring.linkage import CollectionScorer
from kbfeedback.utilities.files import select_output_format, write_atomically

FORMAT_NAME = "kbfeedback model"
FORMAT_VERSION = 3
"""Versions 1 and 2 also contain a linkage function for online grafting, which is ignored."""
BUNDLED_MODEL_PATH = Path(__file__).with_name("bundled.json")


@dataclass(frozen=True)
class Model:
    """A trained pair classifier, with the attribute frequencies of its training data."""

    background_frequencies: FrequencyTable
    classifier: TrainedClassifier
    trained_on: tuple[str, ...]
    """The names of the canopies on which the trees were fitted."""
    tuned_on: tuple[str, ...]
    """The names of the canopies on which the threshold was selected."""
    stored_fingerprint: str = field(default="", compare=False)
    """Overrides `fingerprint`, since `to_json` does not reproduce a model of an older format."""

    @cached_property
    def ensemble(self) -> Ensemble:
        """The classifier's trees, flattened for compiled code."""
        return flatten_booster(self.classifier.booster, FEATURES)

    def create_scorer(self, collection_frequencies: FrequencyTable) -> CollectionScorer:
        """Return the scorer for the collection that has `collection_frequencies`."""
        return CollectionScorer(
            self.ensemble,
            float(self.classifier.threshold),
            float(self.classifier.first_names_clash),
            FrequencyTablePair.from_tables(self.background_frequencies, collection_frequencies),
        )

    def replace_threshold(self, probability: float | None) -> Model:
        """Return a copy that merges two entities if their match probability reaches `probability`.

        For None, return this model.
        """
        if probability is None:
            return self
        if not 0 < probability < 1:
            raise InputError(
                f"`threshold` must be a probability between 0 and 1; got {probability}"
            )
        margin = math.log(probability / (1 - probability))
        return replace(
            self, classifier=self.classifier._replace(threshold=margin), stored_fingerprint=""
        )

    def to_json(self) -> str:
        """Return the text of the model file."""
        content = {
            "format": FORMAT_NAME,
            "version": FORMAT_VERSION,
            "trained_on": self.trained_on,
            "tuned_on": self.tuned_on,
            **self.background_frequencies.to_json(),
            "batch": self.classifier.to_json(),
        }
        return json.dumps(content, indent=1) + "\n"

    @classmethod
    def from_json(cls, text: str, source: str, fingerprint: str = "") -> Model:
        """Parse the model file `text`, or raise an InputError that starts with `source`.

        A non-empty `fingerprint` overrides the computed one.
        """
        try:
            content = json.loads(text)
            if content["format"] != FORMAT_NAME:
                raise ValueError(f"`format` must be {FORMAT_NAME!r}; got {content['format']!r}")
            if content["version"] > FORMAT_VERSION:
                raise ValueError(f"format version {content['version']} needs a newer release")
            background = FrequencyTable.from_json(content)
            trained_on = tuple(content["trained_on"])
            tuned_on = tuple(content["tuned_on"])
            classifier = TrainedClassifier.from_json(content["batch"])
            model = cls(background, classifier, trained_on, tuned_on, fingerprint)
            _ = model.ensemble  # validates the trees
            return model
        except (ValueError, LookupError, TypeError, AttributeError, zlib.error) as error:
            raise InputError(f"{source}: not a valid kbfeedback model ({error})") from None

    @cached_property
    def fingerprint(self) -> str:
        """A digest of 12 hexadecimal digits that identifies the model."""
        return self.stored_fingerprint or hashlib.sha256(self.to_json().encode()).hexdigest()[:12]

    def save(self, path: str | Path) -> None:
        """Write the model atomically to the JSON file `path`."""
        select_output_format(path, "json")
        write_atomically(Path(path), self.to_json())


def load_model(path: Path | None = None) -> Model:
    """Return the model in the file `path`, or for None, the one bundled with the package."""
    if path is None:
        return _load_bundled_model()
    return Model.from_json(read_text(path), str(path))


@cache
def _load_bundled_model() -> Model:
    return load_model(BUNDLED_MODEL_PATH)
