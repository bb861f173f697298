"""The rows that all models of one run share: to tune, fit, calibrate and test on."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from distributed import Client

from slid_batch.config.training import TrainSettings
from slid_batch.training.classical import Size
from slid_batch.training.dataset import Dataset
from slid_batch.training.feature_files import Indices, Mask
from slid_batch.training.fitting import TrainingRows
from slid_batch.training.folds import Fold, deal_folds
from slid_batch.training.sampling import (
    Chunks,
    Sample,
    even_quotas,
    read_chunks,
    read_sample,
    stratified_quotas,
)
from slid_batch.training.splits import hold_out

SEARCH_ROWS = 12_000
_TEST_ROWS = 200_000
_VALIDATION_ROWS = 30_000
_LEAST_SCORED_SEGMENTS = 8
_VALIDATION_SHARE = 0.1
_SHARE_WORTH_A_SECOND_FIT = 0.15


@dataclass(frozen=True)
class Rehearsal:
    """A full-sized fit without some of the training groups, which validate and calibrate it.

    It is needed where the folds hold only a sample, and so say too little of the real model.
    """

    training: TrainingRows
    validation: Chunks


@dataclass(frozen=True)
class Experiment:
    data: Dataset
    search: Sample
    """The rows to tune on."""
    folds: list[Fold]
    """Splits of the rows of `search`."""
    rehearsal: Rehearsal | None
    training: TrainingRows
    """The rows of the saved model. They are the rehearsal's, if that leaves only a few out."""
    test: Chunks

    @classmethod
    def prepare(cls, data: Dataset, test: Mask, settings: TrainSettings, client: Client) -> Self:
        recordings, train = data.recordings, data.used & ~test
        total = recordings.segments[train].sum()
        budget = min(SEARCH_ROWS, settings.rows_in_memory)
        rehearsal, training = None, None
        if total > budget:
            held = hold_out(data, train, share=_VALIDATION_SHARE, salt=f"folds/{settings.seed}")
            if held.any():
                rest = TrainingRows(data, train & ~held, settings, client)
                rehearsal = Rehearsal(rest, _to_score(data, held, _VALIDATION_ROWS, client))
                if 1 - rest.count / total <= _SHARE_WORTH_A_SECOND_FIT:
                    training = rest
        training = training or TrainingRows(data, train, settings, client)
        search = training.sample
        if total > budget:
            quotas = stratified_quotas(recordings, data.codes, train, budget)
            search = read_sample(recordings, quotas, client)
        folds = deal_folds(data, search.owners, count=settings.folds, seed=settings.seed)
        return cls(
            data, search, folds, rehearsal, training, _to_score(data, test, _TEST_ROWS, client)
        )

    @property
    def validation_owners(self) -> Indices:
        """The recording of each validation row; none if there are too few groups."""
        if self.rehearsal:
            return self.rehearsal.validation.owners
        rows = np.concatenate([np.empty(0, np.intp), *(fold.validation for fold in self.folds)])
        return self.search.owners.take(rows)

    @property
    def size(self) -> Size:
        fits = [self.training, *([self.rehearsal.training] if self.rehearsal else [])]
        rows = [len(fit.sample.owners) for fit in fits] + [len(f.train) for f in self.folds]
        return Size(self.data.layout.width, len(self.data.labels), min(rows), max(rows))


def _to_score(data: Dataset, chosen: Mask, budget: int, client: Client) -> Chunks:
    """Read about `budget` rows. More would not narrow the interval, which depends on speakers."""
    segments, keys = data.recordings.segments[chosen], data.recordings.keys[chosen]
    quotas = np.zeros(len(chosen), np.intp)
    quotas[chosen] = even_quotas(segments, keys, budget, least=_LEAST_SCORED_SEGMENTS)
    return read_chunks(data.recordings, quotas, client)
