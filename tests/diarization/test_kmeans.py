import numpy as np
import pytest

from slid_batch.diarization.kmeans import (
    cluster,
    count_speakers,
    diarize_by_kmeans,
    is_evenly_spaced,
    split_recursively,
)
from slid_batch.diarization.stretches import find_stretches, mean_mfccs, mfccs
from slid_batch.diarization.vectors import unit
from slid_batch.speech.runs import overlapped
from tests import sounds
from tests.conversations import RATE
from tests.diarization.references import Loop, error_rate, score


def blobs(places, size=40):
    """Return points in 12 dimensions around each of `places` on the first axis."""
    points = np.random.default_rng(0).normal(0, 0.05, (len(places) * size, 12))
    points[:, 0] += np.repeat(places, size)
    return points.astype(np.float32)


def test_spacing_is_judged_along_the_principal_axis():
    assert is_evenly_spaced(np.array([[2, 2], [0, 0], [3.2, 3.2], [1, 1]]))
    assert not is_evenly_spaced(np.array([[0, 0], [1, 1], [2.6, 2.6]]))


@pytest.mark.parametrize("count", [2, 3, 4, 6])
def test_the_rule_counts_evenly_spaced_speakers(count):
    assert count_speakers(blobs(np.arange(count)), spherical=False) == count


@pytest.mark.parametrize("count", [1, 2, 3, 6])
def test_splitting_ends_at_the_speakers(count):
    labels = split_recursively(blobs(np.arange(count)), spherical=False).reshape(count, -1)
    assert np.all(labels == labels[:, :1])
    assert len(np.unique(labels)) == count


def test_spherical_clusters_hold_the_points_nearest_in_angle():
    random = np.random.default_rng(0)
    points = unit(
        np.r_[random.normal([5, 0, 0], 0.3, (99, 3)), random.normal([0, 1, 0], 1, (99, 3))]
    )
    labels = cluster(points, 2, spherical=True)
    directions = unit(np.stack([points[labels == label].sum(axis=0) for label in range(2)]))
    assert np.array_equal((points @ directions.T).argmax(axis=1), labels)


def test_means_read_in_blocks_equal_those_of_the_whole(dialogue):
    stretches = find_stretches(dialogue.samples)
    whole = mfccs(dialogue.samples, deltas=True)
    expected = [whole[start:end].mean(axis=0) for start, end in stretches // 160]
    assert whole.shape[1] == 36
    found = mean_mfccs(dialogue.samples, stretches, deltas=True)
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_silence_is_relative_to_the_recordings_level(dialogue):
    assert np.array_equal(find_stretches(dialogue.samples / 64), find_stretches(dialogue.samples))


@pytest.mark.parametrize("options", [{}, {"spherical": True}, {"deltas": True}])
def test_a_dialogue_is_mostly_found(dialogue, options):
    found = diarize_by_kmeans(dialogue.samples, fewest=2, most=2, **options)
    missed, added, _, total, is_exact = score(dialogue, found)
    assert is_exact
    assert missed + added < 0.1 * total
    assert error_rate([score(dialogue, found)]) < 0.7
    assert found.embeddings is None


@pytest.mark.parametrize(("fewest", "most"), [(1, 1), (5, 5), (9, None), (1, 2)])
def test_bounds_are_honoured(dialogue, fewest, most):
    count = diarize_by_kmeans(dialogue.samples, fewest=fewest, most=most).speaker_count
    assert fewest <= count <= (most or count)


def test_turns_cross_pauses_but_never_each_other(dialogue):
    turns = diarize_by_kmeans(dialogue.samples, fewest=5, most=5).ranges
    assert len(turns) < len(find_stretches(dialogue.samples))
    assert len(overlapped(turns)) == 0


def test_long_audio_is_read_in_windows(dialogue):
    loop = Loop(dialogue, 4)
    assert diarize_by_kmeans(loop).ranges.max() > 0.98 * len(loop)
    assert max(loop.reads) < 11 * RATE


@pytest.mark.parametrize("length", [0, 100, RATE // 2])
def test_a_short_file_has_no_turns(dialogue, length):
    assert len(diarize_by_kmeans(dialogue.samples[RATE : RATE + length], fewest=2).ranges) == 0


def test_silence_has_no_turns():
    assert len(diarize_by_kmeans(np.zeros(15 * RATE, np.float32)).ranges) == 0


@pytest.mark.parametrize("kind", [sounds.chords, sounds.melody, sounds.ring])
def test_music_and_tones_have_no_turns(kind):
    assert not any(len(diarize_by_kmeans(sounds.sound(kind, seed)).ranges) for seed in range(4))
