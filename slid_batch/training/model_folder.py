"""Loading a trained model from its folder, and saving its weights, without pickle."""

from __future__ import annotations

import sys
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.pipeline import Pipeline

from slid_batch.errors import UsageError
from slid_batch.evaluation.metrics import Probabilities
from slid_batch.storage import Location
from slid_batch.training.calibration import logits_of, to_probabilities
from slid_batch.training.card import ModelCard, read_card, read_weights
from slid_batch.training.feature_files import Values

if TYPE_CHECKING:
    from slid_batch.lstm.network import Network

# Beside skops' own list: scikit-learn's estimators, NumPy's arrays and plain containers.
_TRUSTED_TYPES = [
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.tree._tree.Tree",
    "slid_batch.training.svm.RbfSvm",
]
_TORCH_ADAPTER = "sklearn.externals.array_api_compat.torch"


@dataclass(frozen=True)
class TrainedModel:
    card: ModelCard
    estimator: Pipeline | Network

    @property
    def labels(self) -> tuple[str, ...]:
        return self.card.labels

    def probabilities(
        self, values: Values, *, settings: Mapping[str, Any] | None = None
    ) -> Probabilities:
        """Return a row per row of `values` and a column per label; each row sums to one.

        `values` have all the columns of the feature set, whichever were selected. For a model that
        `reads_steps` their shape is (rows, steps, columns), with NaN after a row's last step.
        Given the `settings` that the values were made with, it refuses any but its own.
        """
        features = self.card.features
        if settings is not None:
            features.require(settings)
        if values.ndim != 2 + self.card.reads_steps or values.shape[-1] != len(features.columns):
            unit = "sequences of steps" if self.card.reads_steps else "rows"
            raise UsageError(
                f"this model takes {unit} of {len(features.columns)} {features.name} features, "
                f"not an array of shape {values.shape}."
            )
        if len(values) == 0:
            return np.empty((0, len(self.labels)))
        inputs = np.asarray(values, np.float32)[..., self._selected]
        if isinstance(self.estimator, Pipeline):
            logits = logits_of(self.estimator, inputs)
        else:
            logits = self.estimator.logits(inputs.reshape(len(inputs), -1, inputs.shape[-1]))
        return to_probabilities(logits, self.card.temperature)

    @cached_property
    def _selected(self) -> list[int] | slice:
        columns, selected = self.card.features.columns, self.card.selected
        return slice(None) if selected is None else list(map(columns.index, selected))


def _skops() -> ModuleType:
    """Import `skops.io` without torch, which would take longer than training a small model.

    skops lists the estimators by importing every package of scikit-learn, and one of those imports
    torch. The search skips a package whose import fails, as it does when it is set to None here.
    """
    sys.modules.setdefault(_TORCH_ADAPTER, None)  # type: ignore[arg-type]
    try:
        return import_module("skops.io")
    finally:
        if sys.modules.get(_TORCH_ADAPTER) is None:
            sys.modules.pop(_TORCH_ADAPTER, None)


def dump_weights(pipeline: Pipeline) -> bytes:
    # Compression pays for a forest, whose leaves are mostly zeros.
    return bytes(_skops().dumps(pipeline, compression=zipfile.ZIP_DEFLATED, compresslevel=1))


def load_model(folder: Location) -> TrainedModel:
    card = read_card(folder)
    weights = read_weights(folder, card)
    if card.kind == "lstm":
        from slid_batch.lstm.network import Network

        return TrainedModel(card, Network.from_bytes(weights))
    skops = _skops()
    try:
        return TrainedModel(card, skops.loads(weights, trusted=_TRUSTED_TYPES))
    except skops.exceptions.UntrustedTypesFoundException:
        types = sorted(set(skops.get_untrusted_types(data=weights)) - set(_TRUSTED_TYPES))
        raise UsageError(
            f"{folder / card.weights} was not loaded: it holds {', '.join(types)}, which "
            "`slid train` never writes."
        ) from None
