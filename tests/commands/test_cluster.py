import json

import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import AgglomerativeClustering
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.preprocessing import StandardScaler

from slid_batch import UsageError, cluster
from slid_batch.training import sampling
from tests.helpers import slid
from tests.training.tables import planted, recordings_of, speakers, write_features


def segments_in(out, recordings):
    rows = pd.read_parquet(out / "clusters" / "mfcc44" / "segments.parquet")
    order = pd.Index(recordings["recording_id"]).get_indexer(rows["recording_id"])
    return rows.iloc[np.lexsort((rows["segment"], order))]


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(sampling, "CHUNK_BYTES", 5000)


def test_the_study_agrees_with_scikit_learn(tmp_path, client):
    # Names that a plot or a table could take for something else.
    recordings = recordings_of(speakers(**{"de": 20, "$\\no{$": 20, "_007": 20, "中文": 20}))
    values = planted(recordings, language=0.6)
    values[:, 0], values[:, 1] = 7, 1000 * values[:, 1] + 1e5
    study = cluster(write_features(tmp_path, recordings, values, per_part=30), client=client)

    rows, scaled = (
        segments_in(tmp_path, recordings),
        StandardScaler().fit_transform(values.astype(float)),
    )
    assert rows["language"].tolist() == recordings["language"].repeat(2).tolist()
    pca = PCA(0.9).fit(scaled)
    assert study.components == pca.n_components_
    plane = np.abs(pca.transform(scaled)[:, :2])
    assert rows[["pc1", "pc2"]].abs().to_numpy() == pytest.approx(plane, abs=1e-3)
    ward = AgglomerativeClustering(study.clusters).fit_predict(scaled)
    assert adjusted_rand_score(rows["ward"], ward) == 1
    for method, result in study.methods.items():
        assert result.silhouette == pytest.approx(silhouette_score(scaled, rows[method]), abs=2e-3)
        for label in ("language", "speaker"):
            commonest = pd.crosstab(rows[method], rows[label]).max(axis=1)
            assert result.purity(label) == pytest.approx(commonest.sum() / len(rows))
    folder = tmp_path / "clusters" / "mfcc44"
    assert len(list(folder.glob("*.png"))) == 5
    assert "_007" in set(pd.read_parquet(folder / "language_shares.parquet")["language"])
    assert study.elbow["clusters"].tolist() == list(range(2, 11))


def test_a_sample_finds_the_clusters_of_all_rows_without_labels(tmp_path, client):
    recordings = recordings_of(speakers(de=50, es=50, fr=50, it=50))
    unlabelled = recordings.assign(language=None, label=None, speaker=None, gender=None)
    out = write_features(tmp_path / "out", unlabelled, planted(recordings), per_part=70)
    (tmp_path / "small.toml").write_text("[clustering]\nrows_in_memory = 100")
    options = ["--config", tmp_path / "small.toml", "--scheduler", client.scheduler.address]
    assert "800 segments of 400 recordings" in slid("cluster", out, *options).stdout
    rows = segments_in(out, recordings)
    summary = json.loads((out / "clusters" / "mfcc44" / "summary.json").read_text())
    assert summary["clusters"] == 4
    for method in ("kmeans", "ward"):
        assert adjusted_rand_score(rows[method], recordings["language"].repeat(2)) > 0.99
        assert (summary[method]["fitted_segments"], summary[method]["language_purity"]) == (
            100,
            None,
        )


def test_the_count_of_clusters_is_limited_only_by_the_distinct_segments(tmp_path, client):
    recordings = recordings_of(speakers(de=3), each=1)
    values = np.tile(planted(recordings, segments=1), (2, 1))
    write_features(tmp_path, recordings, values)
    assert cluster(tmp_path, client=client).clusters == 2
    with pytest.raises(UsageError, match="more than 3 different segments, and there are 3"):
        cluster(tmp_path, clusters=3, client=client)


def test_segments_that_are_nearly_all_the_same_are_drawn(tmp_path, client):
    recordings = recordings_of(speakers(de=5, it=5))
    values = planted(recordings, segments=50)
    values[5:] = 0
    cluster(write_features(tmp_path, recordings, values), clusters=2, client=client)
    assert (tmp_path / "clusters" / "mfcc44" / "dendrogram.png").exists()
