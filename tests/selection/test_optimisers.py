import subprocess
import sys

import numpy as np
import pytest

from slid_batch.selection import dung_beetles as moves
from slid_batch.selection.search import Search
from slid_batch.selection.selector import METHODS, optimiser_named


def sphere(x):
    return np.sum(x**2, axis=1)


def rastrigin(x):
    return np.sum(x**2 + 10 - 10 * np.cos(2 * np.pi * x), axis=1)


def ackley(x):
    waves = np.exp(np.cos(2 * np.pi * x).mean(axis=1))
    return 20 + np.e - 20 * np.exp(-0.2 * np.sqrt((x**2).mean(axis=1))) - waves


def rosenbrock(x):
    return np.sum(100 * (x[:, 1:] - x[:, :-1] ** 2) ** 2 + (1 - x[:, :-1]) ** 2, axis=1)


def run(method, function, dimensions, **options):
    """The box is lopsided, so that no optimum lies at its centre or in a corner."""
    search = Search(lambda positions: function(8 * positions - 3), dimensions, **options)
    optimiser_named(method)(search)
    return search


@pytest.mark.parametrize(
    ("function", "dimensions", "optimum"),
    [(sphere, 10, 0), (ackley, 5, 0), (rastrigin, 2, 0), (rosenbrock, 2, 1)],
)
def test_dung_beetles_find_the_optimum(function, dimensions, optimum):
    searches = [run("dbo", function, dimensions, iterations=500, seed=seed) for seed in range(5)]
    assert np.median([search.best_cost for search in searches]) < 0.05
    best = min(searches, key=lambda search: search.best_cost).best
    np.testing.assert_allclose(8 * best - 3, optimum, atol=0.025)  # 0.3% of the box.


@pytest.mark.parametrize("method", METHODS)
def test_every_optimiser_is_seeded_stays_in_the_box_and_spends_the_same_budget(method):
    def generations(seed, cost=sphere):
        seen = []
        search = Search(
            lambda x: seen.append(x.copy()) or cost(x), 7, population=9, iterations=6, seed=seed
        )
        optimiser_named(method)(search)
        assert search.convergence == list(np.minimum.accumulate([cost(x).min() for x in seen]))
        return np.array(seen)

    first = generations(1)
    assert first.shape == generations(1, lambda x: np.ones(len(x))).shape == (7, 9, 7)
    assert 0 <= first.min() <= first.max() <= 1
    np.testing.assert_array_equal(first, generations(1))
    assert not np.array_equal(first, generations(2))


@pytest.mark.parametrize("method", [method for method in METHODS if method != "random"])
def test_every_optimiser_beats_random_search_at_matching_a_pattern(method):
    def mismatches(x):
        return np.sum((x > 1) != (np.arange(40) % 3 == 0), axis=1)

    def cost(method):
        return np.mean([run(method, mismatches, 40, seed=seed).best_cost for seed in range(3)])

    assert cost(method) < cost("random") - 2


def test_niapy_is_handed_the_cost_of_the_very_candidate_that_it_proposes():
    from niapy.algorithms.basic import GreyWolfOptimizer
    from niapy.task import Task

    ours = Search(sphere, 4, population=6, iterations=1, seed=3)
    optimiser_named("gwo")(ours)
    task = Task("sphere", 4, 0, 1, max_evals=12)
    position, cost = GreyWolfOptimizer(6, seed=3).run(task)
    np.testing.assert_allclose([*ours.best, ours.best_cost], [*position, cost])


def test_the_rivals_leave_a_programs_logging_alone():
    script = "import logging, slid_batch.selection.rivals; print(logging.root.handlers)"
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b"[]"


def test_the_five_moves_are_the_published_ones():
    own, earlier, random = (
        np.full((20_000, 1), 0.4),
        np.full((20_000, 1), 0.2),
        np.random.default_rng(0),
    )
    best, worst = np.array([0.5]), np.array([0.9])
    places, counts = np.unique(moves.roll(own, earlier, worst, random), return_counts=True)
    np.testing.assert_allclose(places, [0.4 - 0.02 + 0.15, 0.4 + 0.02 + 0.15])
    np.testing.assert_allclose(counts / 20_000, [0.1, 0.9], atol=0.01)
    # A tangent of a uniform angle has its quartiles at -1 and 1.
    danced = moves.dance(own, earlier, random)
    np.testing.assert_allclose(np.quantile(danced, [0.25, 0.75]), [0.2, 0.6], atol=0.01)
    # With a reach of 0.4 the area is from 0.3 to 0.7.
    bred = moves.breed(own, best, 0.4, random)
    np.testing.assert_allclose(
        [bred.min(), np.median(bred), bred.max()], [0.3, 0.4, 0.6], atol=0.01
    )
    foraged = moves.forage(own, best, 0.4, random)
    np.testing.assert_allclose([foraged.mean(), foraged.var()], [0.25, 0.01 + 0.09 / 12], rtol=0.03)
    stolen = moves.steal(own, best, worst, random)
    np.testing.assert_allclose([stolen.mean(), stolen.std()], [0.5, 0.3], atol=0.01)
