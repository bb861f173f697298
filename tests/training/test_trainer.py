import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV

from slid_batch.evaluation.metrics import score_recordings
from slid_batch.storage import Location
from slid_batch.training.classical import recipe_for
from slid_batch.training.model_folder import load_model


def metrics_of(result):
    return json.loads((Path(result.folder) / "metrics.json").read_text())


def test_the_saved_models_give_the_reported_scores(trained):
    summary, data, split = trained
    assert [result.name for result in summary.models] == ["knn", "svm", "rf"]
    for result in summary.models:
        model = load_model(Location.parse(result.folder))
        probabilities = model.probabilities(data.values[split.test])
        assert probabilities.sum(axis=1) == pytest.approx(1)
        scores = score_recordings(
            data.codes[split.test], probabilities, data.recordings[split.test], model.labels
        )
        assert scores == result.test
        assert metrics_of(result)["accuracy"] == scores.accuracy > 0.7
        # The scaler is the first to see data, and it saw no test row.
        assert model.pipeline[0].n_samples_seen_ == len(split.train)
    assert "near chance" not in str(summary)


@pytest.mark.parametrize("kind", ["knn", "svm"])
def test_the_search_picks_the_same_setting_as_scikit_learn(trained, kind):
    summary, data, split = trained
    recipe = recipe_for(kind, fewest_rows=45, seed=42)
    grid = {f"classify__{name}": choices for name, choices in recipe.grid.items()}
    search = GridSearchCV(recipe.pipeline(), grid, cv=split.folds).fit(data.values, data.codes)
    result = next(result for result in summary.models if result.name == kind)
    assert list(result.parameters.values()) == list(search.best_params_.values())


def test_the_best_is_named_on_validation_whatever_the_test_says(trained):
    summary = trained[0]
    knn, svm = (
        replace(
            result,
            validation=replace(result.validation, accuracy=validation),
            test=replace(result.test, accuracy=test),
        )
        for result, validation, test in zip(summary.models, (0.5, 0.6), (1.0, 0.1), strict=False)
    )
    assert "Best on validation: svm" in str(replace(summary, models=(knn, svm)))


def test_features_that_only_know_voices_score_well_only_under_a_warning(
    run_training, make_rows, voices
):
    rows, values = make_rows(
        voices(de=20, es=20, it=20), language_strength=0, voice_strength=5, recordings=5
    )
    honest, _, split = run_training(rows, values, "svm")
    assert honest.best.validation.accuracy < 0.5
    assert "follow voices more than languages" in str(honest)
    assert "WARNING" not in str(honest)
    model = load_model(Location.parse(honest.best.folder))
    assert model.probabilities(values[split.test]).max(axis=1).mean() < 0.5

    inflated, _, _ = run_training(rows.assign(speaker=None), values, "svm")
    assert inflated.best.test.accuracy > 0.9
    assert str(inflated).startswith("WARNING: These scores are NOT on unseen speakers")
    assert metrics_of(inflated.best)["grouped_by"] == "recording"


def test_rare_languages_and_missing_labels_do_not_stop_the_rest(run_training, make_rows, voices):
    pairs = [*voices(de=6, es=6, fr=2, it=1), (None, "de"), ("X", None)]
    summary, data, _ = run_training(*make_rows(pairs, columns=768), "svm")
    metrics = metrics_of(summary.best)
    assert list(metrics["per_label"]) == ["de", "es", "fr"]
    assert metrics["accuracy"] == metrics["macro_f1"] == 1
    assert metrics["untested_labels"] == ["it"]
    assert metrics["unlabelled_recordings"] == metrics["speakerless_recordings"] == 2
    for line in ("test on: it.", "third speaker: fr.", "left out: 2.", "without a speaker (2)"):
        assert line in str(summary)
    model = load_model(Location.parse(summary.best.folder))
    assert np.array_equal(model.probabilities(data.values).argmax(axis=1), data.codes)


def test_two_speakers_a_language_are_tested_but_not_tuned(run_training, make_rows, voices):
    summary, _, _ = run_training(*make_rows(voices(de=2, it=2), recordings=1), "knn,svm")
    knn, svm = summary.models
    assert (knn.parameters, svm.parameters) == ({"n_neighbors": 4}, {"C": 1.0})
    assert svm.test.accuracy == 1
    assert summary.best is None
    assert metrics_of(svm)["validation"] is None
    assert "Nothing was tuned or calibrated" in str(summary)


def test_a_failing_fit_raises_instead_of_being_retried_for_ever(run_training, make_rows, voices):
    rows, values = make_rows(voices(de=3, it=3))
    values[:, 0] = np.inf
    with pytest.raises(ValueError, match="infinity"):
        run_training(rows, values, "knn")
