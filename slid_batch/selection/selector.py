"""A scikit-learn selector that searches for the columns with which neighbours agree best."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self, get_args

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.model_selection import GroupKFold, check_cv
from sklearn.preprocessing import StandardScaler
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from slid_batch.config.training import SelectionMethod
from slid_batch.selection.dung_beetles import dung_beetles
from slid_batch.selection.fitness import Fitness
from slid_batch.selection.neighbours import NeighbourError, Subsets
from slid_batch.selection.search import Optimiser, Search

if TYPE_CHECKING:
    from distributed import Client

METHODS = get_args(SelectionMethod)

_SMALLEST_POPULATION = 5


class SubsetSelector(SelectorMixin, BaseEstimator):  # type: ignore[misc]
    """Minimise 0.99 · error + 0.01 · the share of the columns selected.

    The error is that of five nearest neighbours on standardised columns, over the folds of `cv`:
    a count, a splitter, or pairs of rows. With a count, `groups` stay on one side of every fold.
    Each fold is judged by all the rows outside it.

    `method` is one of `METHODS`, and proposes `population * (1 + iterations)` subsets, of at most
    `most_share` of the columns. They are scored on `client`'s workers, or else in this process,
    with the same result. `progress` is given each generation's number and the best fitness.

    Fitted, it has `support_`, `fitness_`, `error_`, `convergence_` (the best fitness after each
    generation) and `n_scored_` (the distinct subsets).
    """

    def __init__(
        self,
        method: str = "dbo",
        *,
        population: int = 30,
        iterations: int = 50,
        most_share: float = 1.0,
        cv: Any = 3,
        random_state: int | None = None,
    ) -> None:
        self.method, self.population, self.iterations = method, population, iterations
        self.most_share, self.cv, self.random_state = most_share, cv, random_state

    def fit(
        self,
        X: ArrayLike,  # noqa: N803
        y: ArrayLike,
        groups: ArrayLike | None = None,
        *,
        client: Client | None = None,
        progress: Callable[[int, float], None] | None = None,
    ) -> Self:
        optimise = self._optimiser()
        values, labels = validate_data(self, X, y, ensure_min_samples=2)
        check_classification_targets(labels)
        cv = check_cv(self.cv, labels, classifier=True)
        if groups is not None and isinstance(self.cv, Integral | None):
            cv = GroupKFold(cv.n_splits)
        error = NeighbourError(
            StandardScaler().fit_transform(values).astype(np.float32),
            np.unique(labels, return_inverse=True)[1],
            [validation for _, validation in cv.split(values, labels, groups)],
        )
        fitness = Fitness(error, values.shape[1], self.most_share, client, progress)
        search = Search(
            fitness,
            values.shape[1],
            population=self.population,
            iterations=self.iterations,
            seed=self.random_state,
        )
        optimise(search)
        if not fitness.best.any():  # With a column or two, every candidate may have been empty.
            fitness(np.ones((1, values.shape[1])))
        self.support_, self.fitness_ = fitness.best, fitness.best_cost
        self.error_ = fitness.errors[fitness.best.tobytes()]
        self.convergence_, self.n_scored_ = search.convergence, len(fitness.errors) - 1
        return self

    def _optimiser(self) -> Optimiser:
        if self.method not in METHODS:
            raise ValueError(f"method must be one of {', '.join(METHODS)}, not {self.method!r}")
        if self.population < _SMALLEST_POPULATION or self.iterations < 1:
            raise ValueError(
                f"a search needs a population of {_SMALLEST_POPULATION}, and an iteration"
            )
        if not 0 < self.most_share <= 1:
            raise ValueError(f"most_share must be above 0 and at most 1, not {self.most_share}")
        return optimiser_named(self.method)

    def _get_support_mask(self) -> Subsets:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def optimiser_named(method: str) -> Optimiser:
    if method == "dbo":
        return dung_beetles
    from slid_batch.selection import rivals  # niapy takes a second to import.

    return {
        "pso": rivals.particle_swarm,
        "aco": rivals.ant_colony,
        "ga": rivals.genetic,
        "gwo": rivals.grey_wolves,
        "de": rivals.differential,
        "random": rivals.random_search,
    }[method]
