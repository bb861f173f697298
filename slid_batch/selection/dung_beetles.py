"""The Dung Beetle Optimizer of Xue and Shen (2022).

Each beetle moves from its own best position, and keeps a move only if it is better. All move at
once, from what the last generation found, so that a generation can be scored in parallel.
"""

import numpy as np
from numpy.random import Generator

from slid_batch.selection.search import Positions, Search

_ROLE_ENDS = np.array([6, 12, 19]) / 30  # Of rollers, breeders and foragers. The rest steal.
_UNOBSTRUCTED = 0.9
_ON_COURSE = 0.9
_DEFLECTION = 0.1
_LIGHT = 0.3
_THEFT = 0.5


def dung_beetles(search: Search) -> None:
    random = search.random
    ends = np.rint(_ROLE_ENDS * search.population).astype(int)
    rollers, breeders, foragers, thieves = np.split(np.arange(search.population), ends)
    current = own = earlier = search.uniform()
    costs = own_costs = search.evaluate(current)
    for iteration in range(1, search.iterations + 1):
        reach = 1 - iteration / search.iterations
        leader, worst = current[costs.argmin()], current[costs.argmax()]
        rolled = roll(own[rollers], earlier[rollers], worst, random)
        danced = dance(own[rollers], earlier[rollers], random)
        moves = (
            np.where(random.random((len(rollers), 1)) < _UNOBSTRUCTED, rolled, danced),
            breed(own[breeders], leader, reach, random),
            forage(own[foragers], search.best, reach, random),
            steal(own[thieves], search.best, worst, random),
        )
        current = np.clip(np.concatenate(moves), 0, 1)
        costs = search.evaluate(current)
        earlier, own = own, np.where((costs < own_costs)[:, None], current, own)
        own_costs = np.minimum(costs, own_costs)


def roll(own: Positions, earlier: Positions, worst: Positions, random: Generator) -> Positions:
    course = np.where(random.random((len(own), 1)) < _ON_COURSE, 1, -1)
    return np.asarray(own + course * _DEFLECTION * earlier + _LIGHT * np.abs(own - worst))


def dance(own: Positions, earlier: Positions, random: Generator) -> Positions:
    angles = random.uniform(0, np.pi, (len(own), 1))
    slopes = np.where(angles == np.pi / 2, 0, np.tan(angles))
    return np.asarray(own + slopes * np.abs(own - earlier))


def breed(own: Positions, leader: Positions, reach: float, random: Generator) -> Positions:
    low, high = _area(leader, reach)
    first, second = random.random((2, *own.shape))
    return np.asarray(np.clip(leader + first * (own - low) + second * (own - high), low, high))


def forage(own: Positions, best: Positions, reach: float, random: Generator) -> Positions:
    low, high = _area(best, reach)
    first, second = random.standard_normal((len(own), 1)), random.random(own.shape)
    return np.asarray(own + first * (own - low) + second * (own - high))


def steal(own: Positions, best: Positions, worst: Positions, random: Generator) -> Positions:
    """The language paper's move. Xue and Shen have the current leader in place of `worst`."""
    spread = np.abs(own - worst) + np.abs(own - best)
    return np.asarray(best + _THEFT * random.standard_normal(own.shape) * spread)


def _area(centre: Positions, reach: float) -> tuple[Positions, Positions]:
    return centre * (1 - reach), np.minimum(centre * (1 + reach), 1)
