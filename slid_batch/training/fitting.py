"""Fitting on any number of rows: in memory, streamed, or on a sample."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from distributed import Client, Future
from sklearn.pipeline import Pipeline

from slid_batch.config.training import TrainSettings
from slid_batch.lstm.plan import Logits
from slid_batch.training.calibration import logits_of
from slid_batch.training.classical import Parameters, Recipe
from slid_batch.training.dataset import Dataset
from slid_batch.training.feature_files import Mask, Values
from slid_batch.training.sampling import Chunks, read_sample, stratified_quotas
from slid_batch.training.streaming import fit_streaming, shuffled_blocks


@dataclass(frozen=True)
class Fit:
    pipeline: Future[Pipeline]
    method: str
    segments: int


class TrainingRows:
    """The rows of some recordings, read once however many models are fitted on them."""

    def __init__(
        self, data: Dataset, chosen: Mask, settings: TrainSettings, client: Client
    ) -> None:
        self._data, self._chosen, self._client, self._seed = data, chosen, client, settings.seed
        self.count = int(data.recordings.segments[chosen].sum())
        quotas = stratified_quotas(data.recordings, data.codes, chosen, settings.rows_in_memory)
        self.sample = read_sample(data.recordings, quotas, client)
        self._blocks: list[Future[Values]] | None = None
        self._lock = threading.Lock()

    def fit(self, recipe: Recipe, parameters: Parameters, *, priority: int) -> Fit:
        sample, client = self.sample, self._client
        held = len(sample.owners)
        if recipe.streaming and self.count > min(held, recipe.most_rows):
            plan, labels = recipe.streaming(parameters, self.count), len(self._data.labels)
            pipeline = fit_streaming(
                plan, sample, self.shuffled(), client, labels=labels, seed=self._seed
            )
            return Fit(client.scatter([pipeline], hash=False)[0], plan.method, self.count)
        fit, codes = recipe.pipeline(parameters).fit, self._data.codes[sample.owners]
        future = client.submit(fit, sample.values, codes, pure=False, priority=priority)
        return Fit(future, "in memory" if held == self.count else "on a stratified sample", held)

    def shuffled(self) -> list[Future[Values]]:
        with self._lock:
            if self._blocks is None:
                self._blocks = shuffled_blocks(
                    self._data, self._chosen, self._client, seed=self._seed
                )
            return self._blocks


def predict(
    model: Future[Any],
    rows: Chunks,
    client: Client,
    *,
    priority: int = 0,
    logits: Callable[[Any, Values], Logits] = logits_of,
) -> Logits:
    futures = [
        client.submit(logits, model, values, pure=False, priority=priority)
        for values in rows.values
    ]
    return np.concatenate(client.gather(futures))
