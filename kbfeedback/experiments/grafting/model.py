"""The trained linkage function of one fold, and its file format. `resolve` uses another model."""

import hashlib
import json
from pathlib import Path
from typing import NamedTuple

from kbfeedback.errors import InputError
from kbfeedback.experiments.config import Deviations
from kbfeedback.experiments.grafting.attributes import EncodedCanopy
from kbfeedback.experiments.grafting.features import FEATURE_DIRECTIONS
from kbfeedback.experiments.grafting.linkage import LinkageFunction, create_linkage_function
from kbfeedback.scoring.boosted_trees import Ensemble
from kbfeedback.scoring.booster import TrainedClassifier, flatten_booster
from kbfeedback.utilities.files import write_atomically

FORMAT_NAME = "kbfeedback OG model"
FORMAT_VERSION = 1


class GraftingModel(NamedTuple):
    """A classifier for online grafting, with the names of its training and development canopies."""

    classifier: TrainedClassifier
    trained_on: tuple[str, ...]
    tuned_on: tuple[str, ...]

    def build_ensemble(self) -> Ensemble:
        """Return the classifier's boosted trees as arrays for compiled code."""
        return flatten_booster(self.classifier.booster, FEATURE_DIRECTIONS)

    def create_linkage(self, canopy: EncodedCanopy, deviations: Deviations) -> LinkageFunction:
        """Return this model's linkage function for `canopy`."""
        return create_linkage_function(
            self.build_ensemble(),
            self.classifier.threshold,
            self.classifier.first_names_clash,
            canopy.attribute_table,
            deviations,
        )

    def to_json(self) -> str:
        """Return the text of the model file."""
        header = {
            "format": FORMAT_NAME,
            "version": FORMAT_VERSION,
            "trained_on": self.trained_on,
            "tuned_on": self.tuned_on,
        }
        return json.dumps(header | self.classifier.to_json(), indent=1) + "\n"

    @property
    def fingerprint(self) -> str:
        """A short digest of the model file, which identifies the model in the results."""
        return hashlib.sha256(self.to_json().encode()).hexdigest()[:12]

    def save(self, path: Path) -> None:
        """Write the model file to `path` atomically."""
        write_atomically(path, self.to_json())


def load_grafting_model(path: Path) -> GraftingModel:
    """Read the model file at `path`. Raise `InputError` if its content is invalid."""
    try:
        content = json.loads(path.read_bytes())
        if (content["format"], content["version"]) != (FORMAT_NAME, FORMAT_VERSION):
            raise ValueError(
                f"expected format {FORMAT_NAME!r}, version {FORMAT_VERSION}; "
                f"got {content['format']!r}, version {content['version']!r}"
            )
        model = GraftingModel(
            TrainedClassifier.from_json(content),
            tuple(content["trained_on"]),
            tuple(content["tuned_on"]),
        )
        model.build_ensemble()  # validates the boosted trees
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{path}: invalid model file ({error}); delete it to retrain") from None
    return model
