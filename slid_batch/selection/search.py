"""What every optimiser shares: a budget, a box from 0 to 1, and a record of the best."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Positions = NDArray[np.float64]
"""A row for each candidate, and a column from 0 to 1 for each dimension."""
Costs = NDArray[np.float64]


class Search:
    """A minimisation of `objective`, which is given a whole generation at a time.

    An optimiser calls `evaluate` once for its first population and once for each iteration, so
    that all spend the same budget. It draws from `random` alone.
    """

    def __init__(
        self,
        objective: Callable[[Positions], Costs],
        dimensions: int,
        *,
        population: int = 30,
        iterations: int = 50,
        seed: int | None = None,
    ) -> None:
        self._objective = objective
        self.dimensions, self.population, self.iterations = dimensions, population, iterations
        self.random = np.random.default_rng(seed)
        self.best, self.best_cost = np.zeros(dimensions), np.inf
        self.convergence: list[float] = []
        """The least cost so far, after each generation."""

    def uniform(self) -> Positions:
        return self.random.random((self.population, self.dimensions))

    def evaluate(self, positions: Positions) -> Costs:
        costs = np.array(self._objective(positions), np.float64)
        if costs.min() < self.best_cost:
            self.best, self.best_cost = positions[costs.argmin()].copy(), float(costs.min())
        self.convergence.append(self.best_cost)
        return costs


Optimiser = Callable[[Search], None]
