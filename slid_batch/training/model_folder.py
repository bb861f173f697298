"""Save and load trained models, without pickle."""

import hashlib
import json
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import skops.io
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline
from skops.io.exceptions import UntrustedTypesFoundException

from slid_batch.errors import UsageError
from slid_batch.storage import Location
from slid_batch.training.calibration import outputs_of, to_probabilities
from slid_batch.training.card import CARD_FILE, ModelCard, read_card

METRICS_FILE = "metrics.json"

# Beside skops' own list: scikit-learn's estimators, NumPy's arrays and plain containers.
_TRUSTED_TYPES = ["sklearn.tree._tree.Tree"]


@dataclass(frozen=True)
class TrainedModel:
    card: ModelCard
    pipeline: Pipeline

    @property
    def labels(self) -> tuple[str, ...]:
        return self.card.labels

    def probabilities(self, values: NDArray[np.float32]) -> NDArray[np.float64]:
        """Return a row per row of `values` and a column per label; each row sums to one."""
        features = self.card.features
        if values.ndim != 2 or values.shape[1] != len(features.columns):
            raise UsageError(
                f"this model takes rows of {len(features.columns)} {features.name} features, "
                f"not an array of shape {values.shape}."
            )
        if len(values) == 0:
            return np.empty((0, len(self.labels)))
        return to_probabilities(outputs_of(self.pipeline, values), self.card.temperature)


def dump_weights(pipeline: Pipeline) -> bytes:
    # A forest's leaves are mostly zeros.
    return bytes(skops.io.dumps(pipeline, compression=zipfile.ZIP_DEFLATED, compresslevel=1))


def weights_name(weights: bytes) -> str:
    return f"weights-{hashlib.sha256(weights).hexdigest()[:16]}.skops"


def save_model(
    folder: Location, card: ModelCard, weights: bytes, metrics: Mapping[str, Any]
) -> None:
    """Replace the model in `folder`.

    Writing the card switches from the old model to the new. Killed at any step, the folder holds
    one of them whole, with its own metrics or with none.
    """
    try:
        old_weights = read_card(folder).weights
    except UsageError:
        old_weights = None
    (folder / card.weights).write_bytes(weights)
    (folder / METRICS_FILE).remove()
    (folder / CARD_FILE).write_bytes(_json(card.model_dump(mode="json")))
    (folder / METRICS_FILE).write_bytes(_json(metrics))
    if old_weights and old_weights != card.weights:
        (folder / old_weights).remove()


def load_model(folder: Location) -> TrainedModel:
    card = read_card(folder)
    file = folder / card.weights
    weights = file.read_bytes() if file.exists() else b""
    if weights_name(weights) != card.weights:
        raise UsageError(f"{file} is missing or damaged. Copy the whole folder, or train again.")
    try:
        return TrainedModel(card, skops.io.loads(weights, trusted=_TRUSTED_TYPES))
    except UntrustedTypesFoundException:
        types = sorted(set(skops.io.get_untrusted_types(data=weights)) - set(_TRUSTED_TYPES))
        raise UsageError(
            f"{file} was not loaded: it holds {', '.join(types)}, which `slid train` never writes."
        ) from None


def _json(content: Mapping[str, Any]) -> bytes:
    return (json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n").encode()
