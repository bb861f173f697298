import json
from pathlib import Path

import pandas as pd
import pytest

import slid_batch
from slid_batch.commands.sample import sample
from slid_batch.commands.train import train
from slid_batch.errors import UsageError
from slid_batch.storage import Location
from slid_batch.training.model_folder import load_model


@pytest.fixture(scope="module")
def extract_sample(tmp_path_factory, client):
    """Extract the bundled sample, with its manifest changed by `edit`."""

    def extract(edit):
        folder = tmp_path_factory.mktemp("job")
        manifest = sample(folder / "corpus")
        edit(pd.read_csv(manifest)).to_csv(manifest, index=False)
        slid_batch.extract(manifest, folder / "out", client=client)
        return folder / "out"

    return extract


@pytest.fixture(scope="module")
def out(extract_sample):
    """No speakers, and a dialect among the labels."""
    return extract_sample(lambda rows: rows.drop(columns="speaker").replace({"fr": "fr-CA"}))


def test_a_model_folder_describes_its_features_and_scores(out, client):
    summary = train(out, model="svm", client=client)
    assert "NOT on unseen speakers" in str(summary)
    assert summary.protocol.unlabelled_recordings == 4
    model = load_model(Location.parse(out / "models" / "svm"))
    assert model.labels == ("en", "es", "fr", "it", "ru")
    assert len(model.card.features.columns) == 44
    assert model.card.features.settings
    metrics = json.loads((out / "models" / "svm" / "metrics.json").read_text())
    assert metrics["grouped_by"] == "recording"
    assert metrics["accuracy"] == summary.best.test.accuracy > metrics["chance"] == 0.2


def test_name_target_and_configuration_are_followed(out, client):
    config = {"train": {"model": "knn", "test_share": 0.5}}
    summary = train(out, name="dialects", target="label", config=config, client=client)
    assert Path(summary.best.folder) == out / "models" / "dialects"
    assert summary.protocol.counts["test"].recordings == 15
    assert "fr-CA" in load_model(Location.parse(summary.best.folder)).labels


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "mine"}, "--name is for one model"),
        *(({"model": "svm", "name": name}, "bad model name") for name in ("..", "a/b", "/a", "")),
        ({"model": "tree"}, "train.model"),
        ({"target": "gender"}, "train.target"),
    ],
)
def test_bad_usage_is_refused_before_out_is_read(tmp_path, options, message):
    with pytest.raises(UsageError, match=message):
        train(tmp_path, **options)


def test_one_voice_a_language_is_refused_before_a_cluster_starts(extract_sample, monkeypatch):
    out = extract_sample(lambda rows: rows)
    monkeypatch.delattr("slid_batch.commands.train.connect")
    with pytest.raises(UsageError, match=r"too few speakers.*en has 1"):
        train(out)
    assert not (out / "models").exists()


def test_common_voice_scores_above_chance_and_far_below_the_study(corpora, client, tmp_path):
    slid_batch.extract(corpora / "commonvoice" / "manifest.csv", tmp_path / "out", client=client)
    summary = train(tmp_path / "out", model="svm", client=client)
    assert summary.protocol.grouped_by == "speaker"
    assert len(summary.best.test.per_label) == 17
    assert 0.08 < summary.best.test.accuracy < 0.25
    assert "near chance" in str(summary)
