import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from slid_batch.selection.fitness import Fitness
from slid_batch.selection.neighbours import NeighbourError
from slid_batch.selection.selector import SubsetSelector

PLANTED = [2, 9, 13, 21]


def planted(rows=400, columns=24, seed=0):
    """Each planted column holds one bit of the label, so every one of them is needed."""
    random = np.random.default_rng(seed)
    values, labels = random.standard_normal((rows, columns)), random.integers(16, size=rows)
    values[:, PLANTED] += 4 * (labels[:, None] >> np.arange(4) & 1)
    return values, labels


@settings(max_examples=25)
@given(
    seed=st.integers(0, 999),
    rows=st.integers(25, 300),
    folds=st.integers(1, 4),
    labels=st.integers(2, 6),
)
def test_the_error_is_that_of_scikit_learn(seed, rows, folds, labels):
    random = np.random.default_rng(seed)
    values, codes = (
        random.standard_normal((rows, 20), np.float32),
        random.integers(labels, size=rows),
    )
    # The last part is in no fold, as is the only speaker of a language.
    *held, _ = np.array_split(random.permutation(rows), folds + 1)
    splits = [(np.setdiff1d(np.arange(rows), fold), fold) for fold in held]
    anchor = np.arange(20) < 12
    subsets = np.array([anchor, anchor ^ (random.random(20) < 0.15), ~anchor])
    model = KNeighborsClassifier()
    expected = [1 - cross_val_score(model, values[:, s], codes, cv=splits).mean() for s in subsets]
    np.testing.assert_allclose(NeighbourError(values, codes, held)(subsets, anchor), expected)


@pytest.mark.parametrize("seed", range(3))
def test_dbo_recovers_planted_features(seed):
    selector = SubsetSelector(random_state=seed).fit(*planted(seed=seed))
    found = set(selector.get_support(indices=True))
    assert found >= set(PLANTED)
    assert len(found) <= 6
    assert selector.fitness_ == pytest.approx(0.99 * selector.error_ + 0.01 * len(found) / 24)


def test_a_column_that_only_names_the_speaker_is_chosen_unless_groups_are_given():
    random = np.random.default_rng(0)
    speakers = np.tile(np.arange(30), 12)
    values, labels = random.standard_normal((360, 6)), speakers % 2
    values[:, 0] += 1.5 * labels
    values[:, 1] = speakers + 0.01 * values[:, 1]
    selector = SubsetSelector(iterations=10, random_state=0)
    assert list(selector.fit(values, labels).get_support(indices=True)) == [1]
    for count in (3, np.int64(3), None):
        assert selector.set_params(cv=count).fit(values, labels, speakers).support_[0]
        assert selector.error_ > 0.1


def test_a_cluster_gives_the_same_result(client):
    selectors = [SubsetSelector(iterations=5, random_state=1) for _ in range(2)]
    alone, shared = selectors[0].fit(*planted()), selectors[1].fit(*planted(), client=client)
    assert alone.convergence_ == shared.convergence_
    np.testing.assert_array_equal(alone.support_, shared.support_)


def test_no_subset_is_scored_twice_an_empty_one_costs_one_and_a_large_one_is_cut():
    scored = []
    fitness = Fitness(
        lambda subsets, _: [scored.append(s.tolist()) or 0.5 for s in subsets], 4, 0.5, None, None
    )
    positions = np.array([[0.5, 0.1, 0.2, 0.3], [0.6, 0.7, 0.9, 0.1], [0.1, 0.8, 0.8, 0.4]])
    for _ in range(2):
        np.testing.assert_allclose(fitness(positions), [1, 0.5, 0.5])
    assert scored == [[False, True, True, False]]


def test_something_is_selected_even_where_nothing_helps():
    values, labels = np.zeros((12, 1)), np.arange(12)
    for seed in range(40):
        selector = SubsetSelector("random", population=5, iterations=1, random_state=seed)
        assert selector.fit(values, labels, labels).support_.all()


def test_it_is_a_scikit_learn_selector():
    check_estimator(SubsetSelector(population=5, iterations=1, cv=2, random_state=0), on_skip=None)
    values, labels = planted()
    pipeline = make_pipeline(SubsetSelector(random_state=0), KNeighborsClassifier())
    assert pipeline.fit(values, labels).score(*planted(seed=1)) > 0.7
    with pytest.raises(ValueError, match="one of dbo, pso"):
        SubsetSelector("bees").fit(values, labels)
