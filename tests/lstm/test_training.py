import json
import logging
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import slid_batch
from slid_batch.errors import UsageError
from slid_batch.storage import Location
from slid_batch.training import lstm_fitting, lstm_training, streaming
from slid_batch.training.model_folder import load_model
from tests.helpers import SAMPLE, table
from tests.lstm.sequences import QUICK, write_slopes
from tests.training.tables import planted, recordings_of, speakers, write_features

SELECTION = {"population": 10, "iterations": 4}


def train(out, client, *, lstm=(), train=(), **options):
    own = {"tune": False, "cross_gender": False, **dict(train)}
    config = {"train": own, "lstm": QUICK | {"folds": 2} | dict(lstm), "selection": SELECTION}
    return slid_batch.train(out, config=config, client=client, **{"model": "lstm", **options})


def metrics_of(result):
    return json.loads(Path(result.folder, "metrics.json").read_text())


def in_test(result, recordings):
    split = pd.read_parquet(Path(result.folder, "versions", str(result.version), "split.parquet"))
    return recordings.recording_id.isin(split.recording_id[split.side == "test"]).to_numpy()


def test_the_lstm_reads_steps_is_scored_like_any_model_and_keeps_its_curves(tmp_path, client):
    recordings, sequences = write_slopes(tmp_path, per_part=25)
    summary = train(tmp_path, client, model="lstm,lda", lstm={"folds": 5})
    lda, lstm = summary.models
    assert lda.test.accuracy < 0.9 < lstm.test.accuracy
    assert summary.best is lstm
    assert "Over 5 folds lstm scores" in str(summary)
    metrics, test = metrics_of(lstm), in_test(lstm, recordings)
    assert len(metrics["folds"]) == metrics["split"]["folds"] == 5
    curves = metrics["learning_curves"]
    assert len(curves["train_loss"]) == len(curves["validation_accuracy"]) >= curves["kept_epoch"]
    roc = metrics["roc_curves"]["de"]
    area = np.trapezoid(roc["true_positive_rate"], roc["false_positive_rate"])
    assert area == pytest.approx(metrics["per_label"]["de"]["roc_auc"], abs=1e-3)

    model = load_model(Location.parse(lstm.folder))
    assert model.card.weights.endswith(".safetensors")
    expected = np.nanmean(sequences[~test.repeat(3)], axis=(0, 1))
    np.testing.assert_allclose(model.estimator.mean, expected, atol=1e-6)
    shares = model.probabilities(sequences).reshape(-1, 3, 2).mean(axis=1)[test]
    right = shares[np.arange(len(shares)), (recordings.language == "it")[test].astype(int)]
    assert -np.log(right).mean() == pytest.approx(metrics["log_loss"], rel=1e-3)
    with pytest.raises(UsageError, match="sequences of steps"):
        model.probabilities(sequences[:, 0])


def test_rows_that_outgrow_memory_are_streamed(tmp_path, client, monkeypatch):
    monkeypatch.setattr(streaming, "CHUNK_BYTES", 10_000)  # Three blocks.
    write_slopes(tmp_path, each=30, per_part=20)
    lstm = {"epochs": 4, "scored_epochs": [2]}
    [result] = train(tmp_path, client, lstm=lstm, train={"rows_in_memory": 100}).models
    assert (result.method, list(result.details["by_epoch"])) == ("streamed", ["2"])
    assert result.fitted_segments > 200
    assert min(result.validation.accuracy, result.test.accuracy) > 0.9


def test_an_interrupted_fit_goes_on_from_its_checkpoint(tmp_path, client, monkeypatch, caplog):
    write_slopes(tmp_path)
    lstm = {"epochs": 4, "early_stopping": False, "scored_epochs": [2, 4]}
    [unbroken] = train(tmp_path, client, lstm=lstm, name="unbroken").models
    stint, started = lstm_fitting.InMemory.stint, []

    def interrupted(self, progress, done, until):
        started.append(done)
        if started == [0, 0, 0, 2]:  # The folds, then the last fit's two halves.
            raise KeyboardInterrupt
        return stint(self, progress, done, until)

    monkeypatch.setattr(lstm_fitting.InMemory, "stint", interrupted)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, client, lstm=lstm)
    with caplog.at_level(logging.INFO, "slid_batch"):
        [resumed] = train(tmp_path, client, lstm=lstm).models
    assert started[4:] == [2]
    assert "last fit goes on from its checkpoint" in caplog.text
    assert metrics_of(resumed) == metrics_of(unbroken)
    assert not list(tmp_path.rglob("checkpoints/*"))


def test_work_is_taken_up_only_for_the_same_features_speakers_and_settings(
    tmp_path, client, monkeypatch
):
    def stop(job, journal):
        raise KeyboardInterrupt(journal.name)

    def journal(name, recordings, sequences, **lstm):
        out = write_features(tmp_path / name, recordings, sequences, name="prosody")
        with pytest.raises(KeyboardInterrupt) as stopped:
            train(out, client, lstm=lstm, train={"tune": True})
        return str(stopped.value)

    monkeypatch.setattr(lstm_training, "search", stop)
    recordings, sequences = write_slopes(tmp_path, each=6)
    first = journal("first", recordings, sequences)
    assert first == journal("longer", recordings, sequences, trials=30)
    assert first != journal("values", recordings, 2 * sequences)
    assert first != journal("names", recordings.assign(speaker=recordings.speaker + "x"), sequences)
    assert first != journal("folds", recordings, sequences, folds=3)


def test_selection_serves_every_model_and_never_sees_the_test(tmp_path, client):
    recordings = recordings_of(speakers(de=12, es=12, it=12))
    values = planted(recordings, language=0.7)
    out = write_features(tmp_path / "first", recordings, values)
    results = train(out, client, model="nb,lstm", select="DBO").models
    selection = metrics_of(results[0])["selection"]
    assert 0 < len(selection["selected"]) <= 6
    assert len(selection["convergence"]) == 5
    unselected = [n for n in range(12) if f"value_{n:03}" not in selection["selected"]]
    spoiled = values.copy()
    spoiled[:, unselected] = 99
    for result in results:
        model = load_model(Location.parse(result.folder))
        assert list(model.card.selected) == selection["selected"]
        np.testing.assert_array_equal(model.probabilities(spoiled), model.probabilities(values))
        assert result.test.accuracy > 0.6

    values[in_test(results[0], recordings).repeat(2)] *= -5
    out = write_features(tmp_path / "second", recordings, values)
    assert train(out, client, model="nb", select="dbo").models[0].details["selection"] == selection


def test_with_two_speakers_a_language_it_trains_unvalidated_and_cannot_select(tmp_path, client):
    write_slopes(tmp_path, each=2)
    [result] = train(tmp_path, client, train={"tune": True}).models
    assert (result.validation, result.trials, result.parameters["epochs"]) == (None, [], 10)
    with pytest.raises(UsageError, match="--select needs two languages with three speakers"):
        train(tmp_path, client, select="dbo")


def test_identify_runs_the_lstm_on_stored_features_and_on_new_audio_without_ray(tmp_path, client):
    clips = [clip for code in ("en", "it") for clip in sorted((SAMPLE / code).iterdir())]
    rows = [f"{clip},{clip.parent.name},{number}" for number, clip in enumerate(clips)]
    (manifest := tmp_path / "list.csv").write_text("\n".join(["path,language,speaker", *rows]))
    slid_batch.extract(manifest, tmp_path / "out", features="prosody", client=client)
    lstm = {"epochs": 25, "early_stopping": False}
    [result] = train(tmp_path / "out", client, select="dbo", lstm=lstm).models
    for out in (tmp_path / "out", tmp_path / "other"):
        slid_batch.identify(manifest, out, model=result.folder, client=client)
        found = table(out, "languages")
        assert (found.language == found.declared_language).sum() >= 11
    assert not any(client.run(lambda: "ray" in sys.modules).values())
