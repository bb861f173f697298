"""A trained model's weights as bytes, and back, without pickle."""

import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import skops.io
from sklearn.pipeline import Pipeline
from skops.io.exceptions import UntrustedTypesFoundException

from slid_batch.errors import UsageError
from slid_batch.evaluation.metrics import Probabilities
from slid_batch.storage import Location
from slid_batch.training.calibration import logits_of, to_probabilities
from slid_batch.training.card import ModelCard, read_card, read_weights
from slid_batch.training.feature_files import Values

# Beside skops' own list: scikit-learn's estimators, NumPy's arrays and plain containers.
_TRUSTED_TYPES = [
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.tree._tree.Tree",
    "slid_batch.training.svm.RbfSvm",
]


@dataclass(frozen=True)
class TrainedModel:
    card: ModelCard
    pipeline: Pipeline

    @property
    def labels(self) -> tuple[str, ...]:
        return self.card.labels

    def probabilities(
        self, values: Values, *, settings: Mapping[str, Any] | None = None
    ) -> Probabilities:
        """Return a row per row of `values` and a column per label; each row sums to one.

        Given the `settings` that the values were made with, it refuses any but its own.
        """
        features = self.card.features
        if settings is not None:
            features.require(settings)
        if values.ndim != 2 or values.shape[1] != len(features.columns):
            raise UsageError(
                f"this model takes rows of {len(features.columns)} {features.name} features, "
                f"not an array of shape {values.shape}."
            )
        if len(values) == 0:
            return np.empty((0, len(self.labels)))
        logits = logits_of(self.pipeline, np.asarray(values, np.float32))
        return to_probabilities(logits, self.card.temperature)


def dump_weights(pipeline: Pipeline) -> bytes:
    # A forest's leaves are mostly zeros.
    return bytes(skops.io.dumps(pipeline, compression=zipfile.ZIP_DEFLATED, compresslevel=1))


def load_model(folder: Location) -> TrainedModel:
    card = read_card(folder)
    weights = read_weights(folder, card)
    try:
        return TrainedModel(card, skops.io.loads(weights, trusted=_TRUSTED_TYPES))
    except UntrustedTypesFoundException:
        types = sorted(set(skops.io.get_untrusted_types(data=weights)) - set(_TRUSTED_TYPES))
        raise UsageError(
            f"{folder / card.weights} was not loaded: it holds {', '.join(types)}, which "
            "`slid train` never writes."
        ) from None
