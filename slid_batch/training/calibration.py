"""Probabilities from a fitted pipeline, by temperature scaling where it has none of its own.

CalibratedClassifierCV cannot do this with one model: it needs folds that validate every row, and
ours never validate an unknown speaker or the only speaker of a language.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.pipeline import Pipeline

Outputs = NDArray[np.float64]
"""A row per segment and a column per label: probabilities, or else decision values."""


def gives_probabilities(pipeline: Pipeline) -> bool:
    return hasattr(pipeline, "predict_proba")


def outputs_of(pipeline: Pipeline, values: NDArray[np.float32]) -> Outputs:
    if gives_probabilities(pipeline):
        return np.asarray(pipeline.predict_proba(values), np.float64)
    decisions = np.asarray(pipeline.decision_function(values), np.float64)
    # With two labels there is one value a row, positive for the second label.
    return np.column_stack([-decisions, decisions]) if decisions.ndim == 1 else decisions


def to_probabilities(outputs: Outputs, temperature: float | None) -> Outputs:
    """`temperature` is None for outputs that are probabilities already."""
    return outputs if temperature is None else np.asarray(softmax(outputs / temperature, axis=1))


def fit_temperature(decisions: Outputs, truth: NDArray[np.intp]) -> float:
    """Return the temperature with the least log loss on held-out decision values."""
    rows = np.arange(len(truth))
    # Without some doubt, a few rows that are all right would drive the temperature to zero.
    doubt = 1 / (len(truth) + 1)

    def log_loss(log_temperature: float) -> float:
        logs = log_softmax(decisions / np.exp(log_temperature), axis=1)
        return -float((1 - doubt) * logs[rows, truth].mean() + doubt * logs.mean())

    return float(np.exp(minimize_scalar(log_loss, bounds=(-6, 6), method="bounded").x))
