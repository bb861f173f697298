import json
import signal
import threading
from dataclasses import replace
from pathlib import Path

import dask
import numpy as np
import pandas as pd
import pytest

import slid_batch
from slid_batch.storage import Location
from slid_batch.training import experiment, sampling, streaming, trainer
from slid_batch.training.model_folder import load_model
from slid_batch.training.tuning import search
from tests.training.tables import planted, recordings_of, speakers, write_features


def metrics_of(result):
    return json.loads((Path(result.folder) / "metrics.json").read_text())


def in_test(result, recordings):
    split = pd.read_parquet(Path(result.folder, "versions", str(result.version), "split.parquet"))
    return recordings["recording_id"].isin(split.query("side == 'test'")["recording_id"]).to_numpy()


def assert_scores_are_the_saved_model_s(result, recordings, values):
    model, test = load_model(Location.parse(result.folder)), in_test(result, recordings)
    means = model.probabilities(values).reshape(len(recordings), -1, len(model.labels)).mean(axis=1)
    assert means.sum(axis=1) == pytest.approx(1)
    right = np.array(model.labels)[means.argmax(axis=1)] == recordings["language"]
    assert metrics_of(result)["accuracy"] == pytest.approx(right[test].mean())
    assert not set(recordings["speaker"][test]) & set(recordings["speaker"][~test])
    return model, test, right


@pytest.fixture
def train(tmp_path, client):
    def run(recordings, values, *, per_part=10_000, **settings):
        if not (tmp_path / "features").exists():
            write_features(tmp_path, recordings, values, per_part=per_part)
        config = {"train": {"cross_gender": False, **settings}}
        return slid_batch.train(tmp_path, config=config, client=client)

    return run


def test_the_saved_models_give_the_reported_scores(trained):
    _, recordings, values, summary = trained
    assert len(summary.models) == 7
    for result in summary.models:
        model, test, right = assert_scores_are_the_saved_model_s(result, recordings, values)
        metrics = metrics_of(result)
        assert metrics["accuracy_interval"][0] < metrics["accuracy"] > 0.7
        women = test & (recordings["gender"] == "female")
        assert metrics["by_gender"]["female"]["accuracy"] == pytest.approx(right[women].mean())
        assert metrics["per_segment"]["count"] == 2 * metrics["count"] == 2 * test.sum()
        assert metrics["fitted"] == {"method": "in memory", "segments": 2 * (~test).sum()}
        # The scaler is the first to see data, and it saw no test row.
        assert model.estimator[0].mean_ == pytest.approx(values[~test.repeat(2)].mean(0), abs=1e-5)
    assert "near chance" not in str(summary)


def test_the_best_is_named_on_validation_whatever_the_test_says(trained):
    summary = trained[-1]
    knn, svm = (
        replace(
            result,
            validation=replace(result.validation, accuracy=validation),
            test=replace(result.test, accuracy=test),
        )
        for result, validation, test in zip(summary.models, (0.5, 0.6), (1.0, 0.1), strict=False)
    )
    assert "Best on validation: svm" in str(replace(summary, models=(knn, svm)))


def test_features_that_only_know_voices_score_well_only_under_a_warning(train):
    recordings = recordings_of(speakers(de=20, es=20, it=20), each=5)
    values = planted(recordings, language=0, voice=5)
    honest = train(recordings, values, model="svm")
    assert honest.best.validation.accuracy < 0.5
    assert "WARNING" not in str(honest)
    assert "--features encoder,mfcc44\n  slid train" in str(honest)
    model, test, _ = assert_scores_are_the_saved_model_s(honest.best, recordings, values)
    assert model.probabilities(values[test.repeat(2)]).max(axis=1).mean() < 0.5

    inflated = train(recordings, values, model="svm", group_by="recording")
    assert inflated.best.test.accuracy > 0.9
    assert str(inflated).startswith("WARNING: These scores are NOT on unseen speakers")
    assert metrics_of(inflated.best)["grouped_by"] == "recording"


def test_the_cross_gender_test_fails_features_that_differ_by_gender(train):
    recordings = recordings_of([*speakers(de=12, it=12), ("only a man", "ar")])
    recordings.loc[0, "gender"] = "female"  # Its speaker is now both, and must be left out.
    values = planted(recordings)
    values[:, 0] = 20 * (recordings["gender"] == "male").to_numpy().repeat(2)
    women = (recordings["gender"] == "female").to_numpy().repeat(2)
    values[women, 1:] = values[women, 1:][::-1]
    summary = train(recordings, values, model="lda", cross_gender=True)
    crossed = metrics_of(summary.best)["cross_gender"]
    assert {way: own["count"] for way, own in crossed.items()} == {
        "male_to_female": 24,
        "female_to_male": 22,
    }
    assert all(own["accuracy"] < 0.2 for own in crossed.values())
    assert "Across genders it is 50.0%" in str(summary)


def test_rare_languages_and_missing_labels_do_not_stop_the_rest(train):
    recordings = recordings_of([*speakers(de=6, es=6, fr=2, it=1), (None, "de"), ("X", None)])
    summary = train(recordings, planted(recordings), model="svm", group_by="speaker")
    metrics = metrics_of(summary.best)
    assert list(metrics["per_label"]) == ["de", "es", "fr"]
    assert metrics["untested_labels"] == ["it"]
    assert metrics["unlabelled_recordings"] == metrics["ungrouped_recordings"] == 2
    for line in ("test on: it.", "third speaker: fr.", "no known speaker left out: 2."):
        assert line in str(summary)


def test_the_smallest_corpus_is_tested_but_not_tuned(train):
    recordings = recordings_of(speakers(de=2, it=2), each=1)
    summary = train(recordings, planted(recordings, segments=1), model="knn,svm,lda")
    knn, svm = summary.models
    assert (knn.parameters, svm.parameters) == ({"n_neighbors": 2}, {"C": 1.0, "gamma": "scale"})
    assert summary.best is None
    assert not metrics_of(svm)["calibrated"]
    assert "Nothing was tuned or calibrated" in str(summary)
    assert "lda cannot be fitted" in str(summary)


def test_the_result_does_not_depend_on_how_the_rows_are_stored(trained, train):
    _, recordings, values, summary = trained
    backwards = values.reshape(len(recordings), 2, -1)[::-1].reshape(values.shape)
    again = train(recordings[::-1], backwards, per_part=7, model="rf").best
    first = summary.models[2]
    assert again.test.per_label == first.test.per_label
    assert again.test.log_loss == pytest.approx(first.test.log_loss, rel=1e-12)
    cards = [load_model(Location.parse(result.folder)).card for result in (first, again)]
    assert cards[0].data_fingerprint == cards[1].data_fingerprint


@pytest.fixture
def small_chunks(monkeypatch):
    for module in (sampling, streaming):
        monkeypatch.setattr(module, "CHUNK_BYTES", 200_000)


def test_many_rows_are_streamed_or_sampled_and_score_as_well(train, small_chunks):
    recordings = recordings_of(speakers(de=100, es=100, it=100), each=10)
    values = planted(recordings, segments=5, language=0.3)
    exact = train(recordings, values, per_part=200, model="lda", tune=False).best
    summary = train(
        recordings, values, model="svm,mlp,nb,lda,linear", tune=False, rows_in_memory=1000
    )
    assert [result.method.split()[0] for result in summary.models] == [
        *("streamed", "streamed", "streamed", "on", "streamed")
    ]
    assert dask.config.get("scheduler", None) is None
    assert "svm: streamed through a kernel approximation" in str(summary)
    for result in summary.models:
        assert_scores_are_the_saved_model_s(result, recordings, values)
        assert result.test.accuracy > exact.test.accuracy - 0.06
    counts, bayes = summary.protocol.counts, load_model(Location.parse(summary.models[2].folder))
    seen = bayes.estimator[-1].class_count_.sum()
    assert seen == counts["train"].segments - counts["validation"].segments


def test_few_speakers_with_many_rows_are_all_trained_on(train, monkeypatch):
    monkeypatch.setattr(experiment, "_TEST_ROWS", 100)
    recordings = recordings_of(speakers(de=3, it=3))
    summary = train(recordings, planted(recordings, segments=100), model="nb", rows_in_memory=100)
    assert summary.best.fitted_segments == summary.protocol.counts["train"].segments == 800
    assert summary.best.validation.count == 4
    assert "Scored on a sample of the test: 100 segments of 4 recordings" in str(summary)


def test_nothing_is_saved_after_an_interrupt_on_the_user_s_client(train, tmp_path, monkeypatch):
    def interrupt_and_search(*arguments, **options):
        threads.append(threading.current_thread())
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return search(*arguments, **options)

    threads, recordings = [], recordings_of(speakers(de=5, it=5))
    monkeypatch.setattr(trainer, "search", interrupt_and_search)
    with pytest.raises(KeyboardInterrupt):
        train(recordings, planted(recordings), model="nb")
    threads[0].join()
    assert not (tmp_path / "models").exists()
