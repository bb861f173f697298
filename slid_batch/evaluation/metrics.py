"""Classification scores. Labels are given as positions in a list of names."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

Codes = NDArray[np.intp]
Probabilities = NDArray[np.float64]


@dataclass(frozen=True)
class LabelScores:
    precision: float
    recall: float
    f1: float
    count: int


@dataclass(frozen=True)
class Scores:
    accuracy: float
    macro_f1: float
    count: int
    per_label: dict[str, LabelScores]
    """Only the labels that occur in the truth; `macro_f1` is the mean over these."""
    confusion_matrix: list[list[int]]
    """A row for each true label and a column for each predicted one, over all labels."""


def score(truth: Codes, predicted: Codes, labels: Sequence[str]) -> Scores:
    """Score predictions. A label with no true example gets no score; predicting it is an error."""
    present = np.unique(truth)
    precision, recall, f1, counts = precision_recall_fscore_support(
        truth, predicted, labels=present, zero_division=0
    )
    return Scores(
        accuracy=float(np.mean(truth == predicted)),
        macro_f1=float(f1.mean()),
        count=len(truth),
        per_label={
            labels[code]: LabelScores(
                float(precision[row]), float(recall[row]), float(f1[row]), int(counts[row])
            )
            for row, code in enumerate(present)
        },
        confusion_matrix=confusion_matrix(truth, predicted, labels=range(len(labels))).tolist(),
    )


def score_recordings(
    truth: Codes, probabilities: Probabilities, recordings: Codes, labels: Sequence[str]
) -> Scores:
    """Score each recording by its segments' mean probabilities. Arrays have a row per segment."""
    means = pd.DataFrame(probabilities).groupby(recordings).mean().to_numpy()
    recording_truth = pd.Series(truth).groupby(recordings).first().to_numpy()
    return score(recording_truth, means.argmax(axis=1), labels)
