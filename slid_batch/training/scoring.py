"""From a model's probabilities for held-out segments to its scores."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from slid_batch.evaluation.metrics import (
    Probabilities,
    Scores,
    recording_means,
    score_probabilities,
)
from slid_batch.training.dataset import Dataset
from slid_batch.training.feature_files import Indices


@dataclass(frozen=True)
class Answers:
    """A row of probabilities for each segment or recording, and the recording that it is of."""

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
        return {
            name: Answers(self.probabilities[rows], self.owners[rows]).score(data)
            for name in genders.categories
            for rows in [np.asarray(genders == name)]
        }
