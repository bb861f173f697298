import numpy as np
import pytest

from slid_batch.evaluation.metrics import LabelScores, score, score_recordings


def test_scores_match_a_worked_example():
    scores = score(np.array([0, 0, 0, 1]), np.array([0, 0, 1, 1]), ["de", "it"])
    assert scores.accuracy == 0.75
    assert scores.macro_f1 == pytest.approx((4 / 5 + 2 / 3) / 2)
    assert scores.per_label["it"] == LabelScores(0.5, 1.0, pytest.approx(2 / 3), 1)
    assert scores.confusion_matrix == [[2, 1], [0, 1]]


def test_a_label_without_examples_has_no_score_but_costs_when_predicted():
    scores = score(np.array([0, 2]), np.array([0, 1]), ["de", "es", "it"])
    assert list(scores.per_label) == ["de", "it"]
    assert scores.accuracy == scores.macro_f1 == 0.5
    assert scores.confusion_matrix == [[1, 0, 0], [0, 0, 0], [0, 1, 0]]


def test_a_recording_counts_once_by_its_mean_and_not_by_vote():
    probabilities = np.array([[0.45, 0.55], [0.9, 0.1], [1.0, 0.0], [0.45, 0.55]])
    truth, recordings = np.array([0, 1, 0, 0]), np.array([7, 3, 7, 7])
    scores = score_recordings(truth, probabilities, recordings, ["de", "it"])
    assert scores.count == 2
    assert scores.confusion_matrix == [[1, 0], [1, 0]]
