"""From an optimiser's positions to subsets, and their fitness: cached, and shared among workers."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from slid_batch.selection.neighbours import NeighbourError, Subsets
from slid_batch.selection.search import Costs, Positions

if TYPE_CHECKING:
    from distributed import Client

_ERROR_WEIGHT = 0.99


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
        self._most = max(int(most_share * columns), 1)
        self._client, self._progress = client, progress
        self._error: Any = client.scatter([error], hash=False)[0] if client else error
        self.best, self.best_cost, self._generation = np.zeros(columns, bool), np.inf, 0
        self.errors = {self.best.tobytes(): 1.0}

    def __call__(self, positions: Positions) -> Costs:
        ranks = np.argsort(-positions, axis=1, kind="stable").argsort(axis=1)
        subsets = (positions > 0.5) & (ranks < self._most)
        keys = [subset.tobytes() for subset in subsets]
        if fresh := {key: row for row, key in enumerate(keys) if key not in self.errors}:
            self.errors.update(zip(fresh, self._score(subsets[list(fresh.values())]), strict=True))
        errors, shares = np.array([self.errors[key] for key in keys]), subsets.mean(axis=1)
        costs = np.where(shares > 0, _ERROR_WEIGHT * errors + (1 - _ERROR_WEIGHT) * shares, 1)
        usable = np.where(shares > 0, costs, np.inf)
        if usable.min() < self.best_cost:
            self.best, self.best_cost = subsets[usable.argmin()], float(usable.min())
        if self._progress:
            self._progress(self._generation, self.best_cost)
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
