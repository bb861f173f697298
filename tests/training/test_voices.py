import numpy as np
import pytest

from slid_batch.training import voices
from slid_batch.training.voices import cluster_voices


def embeddings_of(speakers, *, channel=0.0, columns=128):
    """Unit rows whose cosine is about 0.7 within a speaker, if there is no `channel`."""
    random = np.random.default_rng(0)
    rows = random.normal(size=(speakers.max() + 1, columns))[speakers]
    rows += 0.65 * random.normal(size=rows.shape) + channel * random.normal(size=columns)
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


def share_kept_whole(speakers, clusters):
    pairs = np.unique(np.column_stack([speakers, clusters]), axis=0)
    return np.mean(np.bincount(pairs[:, 0]) == 1)


@pytest.mark.parametrize("channel", [0, 1.2])
@pytest.mark.parametrize("sizes", [[60], [30, 30], [200, 3, 3], [20] * 8])
def test_each_voice_is_one_cluster_whatever_the_channel(sizes, channel):
    speakers = np.repeat(np.arange(len(sizes)), sizes)
    embeddings = embeddings_of(speakers, channel=channel)
    clusters = cluster_voices(embeddings, np.arange(len(speakers)), 0.6)
    assert share_kept_whole(speakers, clusters) == 1
    if len(set(sizes)) == 1:
        assert clusters.max() + 1 == len(sizes)


def test_no_point_meets_more_centres_as_the_corpus_grows(monkeypatch):
    for name, value in (("_MOST_CENTRES", 8), ("_USUAL_CELL", 100), ("_LARGEST_CELL", 400)):
        monkeypatch.setattr(voices, name, value)
    nearest, counts = voices._nearest, []
    monkeypatch.setattr(voices, "_nearest", lambda p, c: counts.append(len(c)) or nearest(p, c))
    speakers = np.repeat(np.arange(400), 10)
    clusters = cluster_voices(embeddings_of(speakers), np.arange(len(speakers)), 0.6)
    assert max(counts) == 8
    assert share_kept_whole(speakers, clusters) > 0.9
    copies = np.repeat(embeddings_of(speakers[:1]), 1000, axis=0)
    assert not cluster_voices(copies, np.arange(1000), 0.6).any()


def test_a_corpus_of_many_cells_keeps_its_voices_whole_and_apart():
    speakers = np.concatenate([np.zeros(3000, int), np.repeat(np.arange(1, 901), 10)])
    clusters = cluster_voices(embeddings_of(speakers), np.arange(len(speakers)), 0.6)
    assert len(set(clusters[:3000])) == 1
    assert share_kept_whole(speakers, clusters) > 0.95
    assert clusters.max() > 200
