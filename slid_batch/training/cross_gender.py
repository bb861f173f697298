"""The cross-gender test: train on the voices of one gender and test on the other's, both ways.

It tests on all speakers, so it uses each model's first setting: tuning has seen some of them.
"""

from dataclasses import dataclass
from itertools import permutations
from typing import Self

import numpy as np
from distributed import Client

from slid_batch.config.training import ClassicalKind, TrainSettings
from slid_batch.evaluation.metrics import Scores
from slid_batch.training.calibration import to_probabilities
from slid_batch.training.classical import Size, recipe_for
from slid_batch.training.dataset import Dataset
from slid_batch.training.experiment import SEARCH_ROWS
from slid_batch.training.fitting import predict
from slid_batch.training.sampling import Sample, read_sample, stratified_quotas
from slid_batch.training.scoring import Answers

_GENDERS = ("male", "female")


@dataclass(frozen=True)
class CrossGender:
    data: Dataset
    labels: list[int]
    """The codes of the labels that both genders have."""
    samples: dict[str, Sample]

    @classmethod
    def prepare(cls, data: Dataset, settings: TrainSettings, client: Client) -> Self | None:
        """Return None unless two labels have both genders."""
        groups = data.groups.codes
        men, women = (data.used & (data.recordings.labels["gender"] == g) for g in _GENDERS)
        # A group that is declared as both would be on both sides.
        single = ~np.isin(groups, np.intersect1d(groups[men], groups[women]))
        labels = np.intersect1d(data.codes[men & single], data.codes[women & single])
        if len(labels) < 2:
            return None
        kept = single & np.isin(data.codes, labels)
        budget = min(SEARCH_ROWS, settings.rows_in_memory)
        samples = {}
        for gender, rows in zip(_GENDERS, (men, women), strict=True):
            quotas = stratified_quotas(data.recordings, data.codes, rows & kept, budget)
            samples[gender] = read_sample(data.recordings, quotas, client)
        return cls(data, labels.tolist(), samples)

    def run(self, kind: ClassicalKind, client: Client, *, seed: int) -> dict[str, Scores]:
        """Return scores per recording, for `male_to_female` and `female_to_male`."""
        data, fits = self.data, {}
        columns = len(data.recordings.features.description.columns)
        for gender, sample in self.samples.items():
            rows = len(sample.owners)
            recipe = recipe_for(kind, Size(columns, len(self.labels), rows, rows), seed)
            fit = recipe.pipeline(recipe.first_setting).fit
            fits[gender] = client.submit(fit, sample.values, data.codes[sample.owners], pure=False)
        scores = {}
        for trained, tested in permutations(_GENDERS):
            test = self.samples[tested]
            logits = predict(fits[trained], test.as_chunks(), client, priority=1)
            answers = Answers(to_probabilities(logits, 1), test.owners).per_recording()
            scores[f"{trained}_to_{tested}"] = answers.score(data, self.labels)
        return scores
