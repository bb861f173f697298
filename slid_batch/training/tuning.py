"""dask-ml's grid search over grouped folds, keeping what the winner said of each held-out row."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from dask.delayed import delayed
from dask_ml.model_selection import GridSearchCV
from distributed import Client, Future
from sklearn.pipeline import Pipeline

from slid_batch.lstm.plan import Logits
from slid_batch.training.calibration import logits_of
from slid_batch.training.classical import Parameters, Recipe
from slid_batch.training.feature_files import Indices, Values
from slid_batch.training.folds import Fold
from slid_batch.training.results import Trial

_STEP = "classify__"


@dataclass(frozen=True)
class Search:
    trials: list[Trial]
    best: Parameters
    logits: Logits
    """The best setting's, for the validation rows of all folds, fold after fold."""


def search(
    recipe: Recipe,
    values: Future[Values],
    codes: Indices,
    folds: list[Fold],
    client: Client,
    *,
    priority: int = 0,
) -> Search:
    fold_logits: list[Logits] = []

    def run(graph: dict[Any, Any], keys: list[Any], **_: object) -> list[tuple[float, ...]]:
        """Compute dask-ml's graph, and keep the logits that `_score_and_logits` sent with it.

        Calibration then need not fit the folds again. Also, dask-ml would retry a failing task for
        ever if it were given the client itself.
        """
        results = client.gather(client.get(graph, keys, sync=False, priority=priority))
        fold_logits.extend(logits for _, (_, logits), _ in results)
        return [(fitting, accuracy, scoring) for fitting, (accuracy, _), scoring in results]

    searcher = GridSearchCV(
        recipe.pipeline({}),
        [{_STEP + name: choices for name, choices in grid.items()} for grid in recipe.grid],
        scoring=_score_and_logits,
        cv=[tuple(fold) for fold in folds],
        iid=False,
        refit=False,
        cache_cv=False,
        return_train_score=False,
        scheduler=run,
    )
    results = searcher.fit(delayed(values), codes).cv_results_
    trials = [
        Trial({name.removeprefix(_STEP): value for name, value in setting.items()}, float(accuracy))
        for setting, accuracy in zip(results["params"], results["mean_test_score"], strict=True)
    ]
    best = int(np.argmax(results["mean_test_score"]))
    return Search(trials, trials[best].parameters, np.concatenate(fold_logits[best :: len(trials)]))


def _score_and_logits(pipeline: Pipeline, values: Values, codes: Indices) -> tuple[float, Logits]:
    logits = logits_of(pipeline, values)
    return float(np.mean(logits.argmax(axis=1) == codes)), logits
