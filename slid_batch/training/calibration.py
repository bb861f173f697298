"""Probabilities from any classifier, by temperature scaling on speakers that it never heard.

CalibratedClassifierCV would calibrate each segment. Users see a recording's mean over its
segments, and a mean of calibrated probabilities is less confident than it should be.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import softmax
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline

from slid_batch.evaluation.metrics import Probabilities, recording_means
from slid_batch.lstm.plan import Logits
from slid_batch.training.feature_files import Indices, Values

_BATCH = 8192
_DOUBT_OF_VOTES = 0.02  # That no tree or neighbour chose a label does not rule it out.
_LOG_TEMPERATURES = np.linspace(-5, 9, 15)


def logits_of(pipeline: Pipeline, values: Values) -> Logits:
    batches = (values[start : start + _BATCH] for start in range(0, len(values), _BATCH))
    return np.concatenate([_logits(pipeline, batch) for batch in batches], dtype=np.float32)


def _logits(pipeline: Pipeline, values: Values) -> NDArray[np.floating]:
    classifier, inputs = pipeline[-1], pipeline[:-1].transform(values)
    if hasattr(classifier, "decision_function"):
        margins = np.asarray(classifier.decision_function(inputs))
        # With two labels there is one value a row, positive for the second label.
        return np.column_stack([-margins, margins]) / 2 if margins.ndim == 1 else margins
    if hasattr(classifier, "predict_joint_log_proba"):
        return np.asarray(classifier.predict_log_proba(inputs))
    doubt = 1e-12 if isinstance(classifier, MLPClassifier) else _DOUBT_OF_VOTES
    return np.asarray(np.log(classifier.predict_proba(inputs) + doubt))


def to_probabilities(logits: Logits, temperature: float) -> Probabilities:
    return np.asarray(softmax(logits.astype(np.float64) / temperature, axis=1))


def fit_temperature(logits: Logits, truth: Indices, owners: Indices) -> float:
    """Return the temperature with the least log loss per recording. Arrays are per segment."""
    firsts = np.unique(owners, return_index=True)[1]
    answers = np.arange(len(firsts)), truth[firsts]
    # Label smoothing: a few recordings that are all right would drive the temperature to zero.
    doubt = 1 / (len(firsts) + 1)

    def log_loss(log_temperature: float) -> float:
        means = recording_means(to_probabilities(logits, np.exp(log_temperature)), owners)
        logs = np.log(means + 1e-300)
        return -float((1 - doubt) * logs[answers].mean() + doubt * logs.mean())

    # The loss is flat at both ends, where a bracketing search alone would get lost.
    rough = min(_LOG_TEMPERATURES, key=log_loss)
    fine = minimize_scalar(log_loss, bounds=(rough - 1, rough + 1), options={"xatol": 0.01})
    return float(np.exp(fine.x))
