"""The optimisers that the Dung Beetle Optimizer is compared with.

PSO and GWO are niapy's, and DE is SciPy's. niapy has no ant colony, and its genetic algorithm
(2.7) overwrites the parent that it selects and crosses each individual with itself.
"""

from copy import deepcopy
from typing import Any
from unittest.mock import patch

import numpy as np
from scipy.optimize import differential_evolution

from slid_batch.selection.search import Positions, Search

# Importing niapy would otherwise add a handler to the root logger of the user's program.
with patch("logging.basicConfig"):
    from niapy.algorithms.basic import GreyWolfOptimizer, ParticleSwarmAlgorithm
    from niapy.task import Task

_TOURNAMENT = 3
_EVAPORATION = 0.2
_ELITE_SHARE = 0.2


def random_search(search: Search) -> None:
    for _ in range(1 + search.iterations):
        search.evaluate(search.uniform())


def differential(search: Search) -> None:
    """DE/rand/1/bin, with SciPy's dithered weight and its crossover rate."""
    differential_evolution(
        lambda columns: search.evaluate(columns.T),
        [(0, 1)] * search.dimensions,
        strategy="rand1bin",
        init=search.uniform(),
        maxiter=search.iterations,
        rng=search.random,
        vectorized=True,
        updating="deferred",
        polish=False,
        tol=0,
        atol=-1,  # Never stop early, even if the whole population has one cost.
    )


def genetic(search: Search) -> None:
    """Tournaments, uniform crossover and one mutation a child; the best always survives."""
    random, size = search.random, search.population
    positions = search.uniform()
    costs = search.evaluate(positions)
    for _ in range(search.iterations):
        positions[costs.argmax()], costs[costs.argmax()] = search.best, search.best_cost
        entrants = random.integers(size, size=(2, size, _TOURNAMENT))
        winners = np.take_along_axis(entrants, costs[entrants].argmin(axis=2, keepdims=True), 2)
        mothers, fathers = positions[winners[..., 0]]
        children = np.where(search.uniform() < 0.5, mothers, fathers)
        positions = np.where(search.uniform() < 1 / search.dimensions, search.uniform(), children)
        costs = search.evaluate(positions)


def ant_colony(search: Search) -> None:
    """A binary ant system: at each dimension an ant takes the upper or the lower half.

    The trail is the chance of the upper. The best ants of a generation and the best ever lay it,
    and it is bounded as in the MAX-MIN system, so that no way is ever closed.
    """
    trail, least = np.full(search.dimensions, 0.5), 1 / (search.dimensions + 2)
    elite = max(round(_ELITE_SHARE * search.population), 1)
    for _ in range(1 + search.iterations):
        positions = ((search.uniform() < trail) + search.uniform()) / 2
        order = np.argsort(search.evaluate(positions), kind="stable")
        laid = np.mean(np.vstack([positions[order[:elite]], search.best]) > 0.5, axis=0)
        trail = np.clip((1 - _EVAPORATION) * trail + _EVAPORATION * laid, least, 1 - least)


def particle_swarm(search: Search) -> None:
    """With Clerc and Kennedy's constriction coefficients; niapy's own make the swarm diverge."""

    class Synchronous(ParticleSwarmAlgorithm):  # type: ignore[misc]
        """All particles of a generation follow the best of the generations before."""

        def run_iteration(self, *state: Any, **params: Any) -> Any:
            self.leader = state[3].copy()
            return super().run_iteration(*state, **params)

        def update_velocity(self, v: Any, p: Any, pb: Any, _: Any, *others: Any) -> Any:
            return super().update_velocity(v, p, pb, self.leader, *others)

    _run_niapy(Synchronous(search.population, 1.49618, 1.49618, 0.7298, seed=search.random), search)


def grey_wolves(search: Search) -> None:
    _run_niapy(GreyWolfOptimizer(search.population, seed=search.random), search)


def _run_niapy(algorithm: Any, search: Search) -> None:
    """niapy scores one candidate at a time, so each step is taken twice from the same draws.

    The first time collects the candidates, and the second is handed their costs.
    """
    budget = search.population * (1 + search.iterations)
    task = Task("sphere", search.dimensions, 0, 1, max_evals=budget)  # Only its bounds are used.
    candidates: list[Positions] = []

    def collect(position: Positions) -> float:
        candidates.append(position.copy())
        return np.inf

    def step(state: Any) -> Any:
        if state is None:
            positions, costs, params = algorithm.init_population(task)
            return positions, costs, *algorithm.get_best(positions, costs), params
        return algorithm.run_iteration(task, *state[:-1], **state[-1])

    state = None
    for _ in range(1 + search.iterations):
        draws, task.eval = search.random.bit_generator.state, collect
        step(deepcopy(state))
        costs = iter(search.evaluate(np.array(candidates)))
        search.random.bit_generator.state, task.eval = draws, lambda _, costs=costs: next(costs)
        state = step(state)
        task.evals += len(candidates)
        candidates.clear()
