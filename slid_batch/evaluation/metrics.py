"""Classification scores. Labels are given as positions in a list of names."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import betaincinv, stdtrit

Codes = NDArray[np.intp]
Probabilities = NDArray[np.float64]

_RESAMPLES = 1000
_MOST_RESAMPLED_GROUPS = 1000
_TAIL = 0.025
_CONFIDENCE_BINS = 10


@dataclass(frozen=True)
class LabelScores:
    precision: float
    recall: float
    f1: float
    count: int
    roc_auc: float | None = None
    """One against the rest. It needs probabilities, and a second label in the truth."""


@dataclass(frozen=True)
class Scores:
    accuracy: float
    macro_f1: float
    count: int
    per_label: dict[str, LabelScores]
    """Only the labels that occur in the truth; `macro_f1` is the mean over these."""
    confusion_matrix: list[list[int]]
    """A row for each true label and a column for each predicted one, over all labels."""
    accuracy_interval: tuple[float, float] | None = None
    log_loss: float | None = None
    calibration_error: float | None = None
    """How far confidence is from accuracy, on average over bins of confidence."""


def score(
    truth: Codes, predicted: Codes, labels: Sequence[str], groups: Codes | None = None
) -> Scores:
    """Score predictions; with each row's speaker in `groups`, give a 95% interval too.

    A label with no true example gets no score, and predicting it is an error.
    """
    size = len(labels)
    cells = truth.astype(np.intp) * size + predicted
    confusion = np.bincount(cells, minlength=size * size).reshape(size, size)
    counts, hits, calls = np.bincount(truth, minlength=size), confusion.diagonal(), confusion.sum(0)
    per_label = {
        labels[code]: LabelScores(
            precision=float(hits[code] / max(calls[code], 1)),
            recall=float(hits[code] / counts[code]),
            f1=float(2 * hits[code] / (calls[code] + counts[code])),
            count=int(counts[code]),
        )
        for code in np.flatnonzero(counts).tolist()
    }
    return Scores(
        accuracy=float(hits.sum() / len(truth)),
        macro_f1=float(np.mean([own.f1 for own in per_label.values()])),
        count=len(truth),
        per_label=per_label,
        confusion_matrix=confusion.tolist(),
        accuracy_interval=None if groups is None else accuracy_interval(truth == predicted, groups),
    )


def score_probabilities(
    truth: Codes, probabilities: Probabilities, labels: Sequence[str], groups: Codes | None = None
) -> Scores:
    predicted = probabilities.argmax(axis=1)
    scores = score(truth, predicted, labels, groups)
    per_label = {
        label: replace(own, roc_auc=_roc_auc(truth == code, probabilities[:, code]))
        for code, label in enumerate(labels)
        if (own := scores.per_label.get(label))
    }
    rows = np.arange(len(truth))
    confidence = probabilities[rows, predicted]
    bins = np.minimum(confidence * _CONFIDENCE_BINS, _CONFIDENCE_BINS - 1).astype(np.intp)
    gaps = np.bincount(bins, confidence - (predicted == truth))
    return replace(
        scores,
        per_label=per_label,
        log_loss=float(-np.log(np.maximum(probabilities[rows, truth], 1e-15)).mean()),
        calibration_error=float(np.abs(gaps).sum() / len(truth)),
    )


def recording_means(probabilities: Probabilities, recordings: Codes) -> Probabilities:
    """Return the mean of each recording's rows, in rising order of the recordings."""
    _, owners, sizes = np.unique(recordings, return_inverse=True, return_counts=True)
    shares = csr_array((1 / sizes[owners], (owners, np.arange(len(owners)))))
    return np.asarray(shares @ probabilities)


def accuracy_interval(correct: NDArray[np.bool_], groups: Codes) -> tuple[float, float]:
    """Return a 95% interval, from resampling whole groups.

    The resamples' percentiles would be far too narrow for a few speakers, and empty for a perfect
    score. So their variance sets how many independent trials the test is worth, and the interval
    is the exact binomial one for that many (the method of Korn and Graubard).
    """
    # Sums of independent groups are independent too, so pooling them only saves time.
    pools = np.unique(groups, return_inverse=True)[1] % _MOST_RESAMPLED_GROUPS
    hits, sizes = np.bincount(pools, correct), np.bincount(pools)
    if len(sizes) < 2:
        return 0.0, 1.0
    picks = np.random.default_rng(0).integers(len(sizes), size=(_RESAMPLES, len(sizes)))
    variance = np.var(hits[picks].sum(axis=1) / sizes[picks].sum(axis=1), ddof=1)
    accuracy = float(correct.mean())
    trials = float(len(np.unique(groups)))
    if variance > 1e-12:
        trials = min(accuracy * (1 - accuracy) / variance * (1 - 1 / len(sizes)), len(correct))
        trials *= (stdtrit(len(correct) - 1, _TAIL) / stdtrit(len(sizes) - 1, _TAIL)) ** 2
    right, wrong = accuracy * trials, (1 - accuracy) * trials
    low = betaincinv(right, wrong + 1, _TAIL) if right else 0
    high = betaincinv(right + 1, wrong, 1 - _TAIL) if wrong else 1
    return float(low), float(high)


def _roc_auc(positive: NDArray[np.bool_], values: NDArray[np.float64]) -> float | None:
    """The share of pairs of a positive and a negative that are in order; a tie counts half."""
    if positive.all():
        return None
    negatives, positives = np.sort(values[~positive]), np.sort(values[positive])
    below, up_to = (np.searchsorted(negatives, positives, side) for side in ("left", "right"))
    return float((below + up_to).mean() / 2 / len(negatives))
