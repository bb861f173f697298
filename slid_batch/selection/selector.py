"""A scikit-learn selector that searches for the columns with which neighbours agree best."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.model_selection import GroupKFold, check_cv
from sklearn.preprocessing import StandardScaler
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from slid_batch.selection.dung_beetles import dung_beetles
from slid_batch.selection.neighbours import NeighbourError, Subsets
from slid_batch.selection.search import Costs, Optimiser, Positions, Search

if TYPE_CHECKING:
    from distributed import Client

METHODS = ("dbo", "pso", "aco", "ga", "gwo", "de", "random")

_ERROR_WEIGHT = 0.99
_SMALLEST_POPULATION = 5


class SubsetSelector(SelectorMixin, BaseEstimator):  # type: ignore[misc]
    """Minimise 0.99 · error + 0.01 · the share of the columns selected.

    The error is that of five nearest neighbours on standardised columns, over the folds of `cv`:
    a count, a splitter, or pairs of rows. With a count, `groups` stay on one side of every fold.
    Each fold is judged by all the rows outside it.

    `method` is one of `METHODS`, and proposes `population * (1 + iterations)` subsets, of at most
    `most_share` of the columns. They are scored on `client`'s workers, or else in this process,
    with the same result. `progress` is given the search after every generation.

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
        is_grouped = groups is not None and isinstance(self.cv, int)
        cv = GroupKFold(self.cv) if is_grouped else check_cv(self.cv, labels, classifier=True)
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
        self.support_, self.fitness_ = fitness.best, search.best_cost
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


class Fitness:
    """The cost of positions. A column is selected above 0.5, and no subset is scored twice."""

    def __init__(
        self,
        error: NeighbourError,
        columns: int,
        most_share: float,
        client: Client | None,
        progress: Callable[[int, float], None] | None,
    ) -> None:
        self._most, self._client, self._progress = (
            max(int(most_share * columns), 1),
            client,
            progress,
        )
        self._error: Any = client.scatter([error], hash=False)[0] if client else error
        self.best, self._best_cost, self._generation = np.zeros(columns, bool), np.inf, 0
        self.errors = {self.best.tobytes(): 1.0}

    def __call__(self, positions: Positions) -> Costs:
        ranks = np.argsort(-positions, axis=1, kind="stable").argsort(axis=1)
        subsets = (positions > 0.5) & (ranks < self._most)
        keys = [subset.tobytes() for subset in subsets]
        if fresh := {key: row for row, key in enumerate(keys) if key not in self.errors}:
            self.errors.update(zip(fresh, self._score(subsets[list(fresh.values())]), strict=True))
        errors, shares = np.array([self.errors[key] for key in keys]), subsets.mean(axis=1)
        costs = np.where(shares > 0, _ERROR_WEIGHT * errors + (1 - _ERROR_WEIGHT) * shares, 1)
        if costs.min() < self._best_cost:
            self.best, self._best_cost = subsets[costs.argmin()], costs.min()
        if self._progress:
            self._progress(self._generation, self._best_cost)
        self._generation += 1
        return costs

    def _score(self, subsets: Subsets) -> Costs:
        if (client := self._client) is None:
            return np.array(self._error(subsets, self.best))
        hands = min(max(sum(client.nthreads().values()), 1), len(subsets))
        futures = [
            client.submit(
                NeighbourError.__call__, self._error, subsets[hand::hands], self.best, pure=False
            )
            for hand in range(hands)
        ]
        errors = np.empty(len(subsets))
        for hand, found in enumerate(client.gather(futures)):
            errors[hand::hands] = found
        return errors
