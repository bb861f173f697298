"""From a model's probabilities for held-out segments to its scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import precision_recall_curve, roc_curve

from slid_batch.evaluation.metrics import (
    Probabilities,
    Scores,
    recording_means,
    score_probabilities,
)
from slid_batch.training.dataset import Dataset
from slid_batch.training.feature_files import Indices

_MOST_POINTS = 100


@dataclass(frozen=True)
class Answers:
    """A row of probabilities for each segment or recording, and the recording that owns it."""

    probabilities: Probabilities
    owners: Indices

    def per_recording(self) -> "Answers":
        return Answers(recording_means(self.probabilities, self.owners), np.unique(self.owners))

    def score(self, data: Dataset, labels: Sequence[int] | None = None) -> Scores:
        """`labels` are the codes that the columns stand for, where those are not all."""
        truth, names = data.codes[self.owners], data.labels
        if labels is not None:
            truth, names = np.searchsorted(labels, truth), tuple(names[code] for code in labels)
        return score_probabilities(truth, self.probabilities, names, data.groups.codes[self.owners])

    def score_by_gender(self, data: Dataset) -> dict[str, Scores]:
        genders = data.recordings.labels["gender"][self.owners].remove_unused_categories()
        masks = {name: np.asarray(genders == name) for name in genders.categories}
        return {
            name: Answers(self.probabilities[rows], self.owners[rows]).score(data)
            for name, rows in masks.items()
        }

    def curves(self, data: Dataset) -> dict[str, Any]:
        """Return each tested label's ROC and precision-recall curves, against the rest."""
        truth, rocs, others = data.codes[self.owners], {}, {}
        for code in np.unique(truth).tolist():
            judged, label = (truth == code, self.probabilities[:, code]), data.labels[code]
            alarms, hits, _ = roc_curve(*judged)
            precision, recall, _ = precision_recall_curve(*judged, drop_intermediate=True)
            rocs[label] = _thinned(false_positive_rate=alarms, true_positive_rate=hits)
            others[label] = _thinned(recall=recall[::-1], precision=precision[::-1])
        return {"roc_curves": rocs, "precision_recall_curves": others}


def _thinned(**axes: Probabilities) -> dict[str, list[float]]:
    count = min(map(len, axes.values()))
    kept = np.linspace(0, count - 1, min(count, _MOST_POINTS)).round().astype(int)
    return {name: values[kept].round(4).tolist() for name, values in axes.items()}
