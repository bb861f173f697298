"""Tune and fit classical models on a Dask cluster."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from dask.delayed import delayed
from dask_ml.model_selection import GridSearchCV
from distributed import Client, Future
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from slid_batch.config.training import ModelKind
from slid_batch.training.calibration import Outputs, outputs_of
from slid_batch.training.classical import Recipe, recipe_for
from slid_batch.training.dataset import Dataset
from slid_batch.training.splits import Rows, Split

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Fitted:
    """A pipeline fitted on a split's training rows."""

    kind: ModelKind
    parameters: dict[str, Any]
    pipeline: Pipeline
    test_outputs: Outputs
    validation_outputs: Outputs | None
    """For `Split.validation`, each row from a fit that never saw its group."""


def tune_and_fit(
    kinds: Sequence[ModelKind], data: Dataset, split: Split, client: Client, *, seed: int
) -> Iterator[Fitted]:
    """Yield each kind with its best setting, or with the study's if the split has no folds."""
    # Scattering gives up on a cluster whose workers are still queued; a task waits for them.
    client.submit(int, pure=False).result()
    values, codes = client.scatter([data.values, data.codes], hash=False)
    fewest_rows = min((len(fold.train) for fold in split.folds), default=len(split.train))
    submitted = []
    for kind in kinds:
        log.info("training %s", kind)
        recipe = recipe_for(kind, fewest_rows=fewest_rows, seed=seed)
        parameters = _search(recipe, values, codes, split, client)
        recipe.classifier.set_params(**parameters)
        # These run while the next kind is being tuned.
        fit = partial(client.submit, _fit, recipe.pipeline(), values, codes, pure=False)
        predict = partial(client.submit, _predict, pure=False)
        pipeline = fit(split.train)
        test = predict(pipeline, values, split.test)
        folds = [predict(fit(fold.train), values, fold.validation) for fold in split.folds]
        submitted.append((kind, parameters, pipeline, test, folds))
    for kind, parameters, pipeline, test, folds in submitted:
        validation = np.concatenate([fold.result() for fold in folds]) if folds else None
        yield Fitted(kind, parameters, pipeline.result(), test.result(), validation)


def _search(
    recipe: Recipe, values: Future[Any], codes: Future[Any], split: Split, client: Client
) -> dict[str, Any]:
    if not split.folds:
        return {name: choices[0] for name, choices in recipe.grid.items()}
    search = GridSearchCV(
        recipe.pipeline(),
        {f"classify__{name}": choices for name, choices in recipe.grid.items()},
        cv=[tuple(fold) for fold in split.folds],
        iid=False,
        refit=False,
        return_train_score=False,
        # Given the client itself, dask-ml retries a failing task for ever instead of raising.
        scheduler=partial(client.get),
    )
    results = search.fit(delayed(values), delayed(codes)).cv_results_
    best = results["params"][np.argmax(results["mean_test_score"])]
    return {name.removeprefix("classify__"): value for name, value in best.items()}


def _fit(
    pipeline: Pipeline, values: NDArray[np.float32], codes: NDArray[np.intp], rows: Rows
) -> Pipeline:
    return clone(pipeline).fit(values[rows], codes[rows])


def _predict(pipeline: Pipeline, values: NDArray[np.float32], rows: Rows) -> Outputs:
    return outputs_of(pipeline, values[rows])
