from typing import get_args

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.svm import SVC

from slid_batch.config.training import ClassicalKind, TrainSettings
from slid_batch.training import svm
from slid_batch.training.classical import recipe_for
from slid_batch.training.experiment import Experiment
from slid_batch.training.splits import choose_test
from slid_batch.training.tuning import search
from tests.training.tables import dataset_in


@pytest.fixture(scope="module")
def experiment(trained, client):
    data = dataset_in(trained[0], client)
    return Experiment.prepare(data, choose_test(data, share=0.2, seed=42), TrainSettings(), client)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", get_args(ClassicalKind))
def test_the_search_gives_scikit_learn_s_scores_winner_and_predictions(experiment, client, kind):
    sample, folds = experiment.search, experiment.folds
    values, codes = sample.values.result(), experiment.data.codes[sample.owners]
    recipe = recipe_for(kind, experiment.size, seed=42)
    found = search(recipe, sample.values, codes, folds, client)

    pipeline = recipe.pipeline({})
    if kind == "svm":
        pipeline.set_params(classify=SVC())
    grids = [{f"classify__{name}": own for name, own in grid.items()} for grid in recipe.grid]
    peer = GridSearchCV(pipeline, grids, cv=folds).fit(values, codes)
    assert [t.accuracy for t in found.trials] == pytest.approx(peer.cv_results_["mean_test_score"])
    assert {f"classify__{name}": own for name, own in found.best.items()} == peer.best_params_
    held_out = cross_val_predict(peer.best_estimator_, values, codes, cv=folds)
    rows = np.concatenate([fold.validation for fold in folds])
    assert np.array_equal(found.logits.argmax(axis=1), held_out[rows])


def test_a_failing_fit_raises_instead_of_being_retried_for_ever(experiment, client):
    codes = experiment.data.codes[experiment.search.owners]
    values = client.submit(np.full, (len(codes), 3), np.inf)
    with pytest.raises(ValueError, match="infinity"):
        search(recipe_for("knn", experiment.size, 0), values, codes, experiment.folds, client)


@pytest.mark.parametrize("most_kernel_rows", [10, 1000])
@pytest.mark.parametrize("labels", [2, 3, 9])
def test_the_svm_answers_as_svc_does_even_on_noise(labels, most_kernel_rows, monkeypatch):
    monkeypatch.setattr(svm, "_MOST_KERNEL_ROWS", most_kernel_rows)
    random = np.random.default_rng(labels)
    values = random.normal(2, 3, (900, 5)).astype(np.float32)
    codes = 2 * random.integers(labels, size=300)
    ours, peer = (model(C=3).fit(values[:300], codes) for model in (svm.RbfSvm, SVC))
    assert np.mean(ours.predict(values) == peer.predict(values)) > 0.995
