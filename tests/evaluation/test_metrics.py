import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from slid_batch.evaluation.metrics import (
    LabelScores,
    accuracy_interval,
    recording_means,
    score,
    score_probabilities,
)


def test_scores_match_a_worked_example():
    scores = score(np.array([0, 0, 0, 1]), np.array([0, 0, 1, 1]), ["de", "it"])
    assert scores.accuracy == 0.75
    assert scores.macro_f1 == pytest.approx((4 / 5 + 2 / 3) / 2)
    assert scores.per_label["it"] == LabelScores(0.5, 1.0, pytest.approx(2 / 3), 1)
    assert scores.confusion_matrix == [[2, 1], [0, 1]]


def test_predicting_a_label_without_examples_is_an_error():
    scores = score(np.array([0, 2, 2, 0]), np.array([0, 1, 1, 0]), ["de", "es", "it"])
    assert list(scores.per_label) == ["de", "it"]
    assert scores.accuracy == scores.macro_f1 == 0.5
    assert scores.confusion_matrix == [[2, 0, 0], [0, 0, 0], [0, 2, 0]]


@settings(max_examples=20)
@given(st.integers(0, 1000), st.integers(2, 5))
def test_scores_are_scikit_learn_s(seed, labels):
    random = np.random.default_rng(seed)
    truth = np.arange(40) % labels
    votes = random.integers(1, 4, (40, labels))  # Full of ties.
    probabilities = votes / votes.sum(axis=1, keepdims=True)
    scores = score_probabilities(truth, probabilities, "abcde"[:labels])
    predicted = probabilities.argmax(axis=1)
    peers = metrics.precision_recall_fscore_support(truth, predicted, zero_division=0)
    for code, own in enumerate(scores.per_label.values()):
        assert [own.precision, own.recall, own.f1] == pytest.approx([x[code] for x in peers[:3]])
        area = metrics.roc_auc_score(truth == code, probabilities[:, code])
        assert own.roc_auc == pytest.approx(area)
    assert scores.log_loss == pytest.approx(metrics.log_loss(truth, probabilities))


def test_a_recording_is_its_mean_and_not_a_vote():
    probabilities = np.array([[0.45, 0.55], [0.9, 0.1], [0.9, 0.1], [0.45, 0.55]])
    means = recording_means(probabilities, np.array([7, 3, 7, 7]))
    assert means == pytest.approx(np.array([[0.9, 0.1], [0.6, 0.4]]))


@pytest.mark.parametrize("speakers", [4, 12, 60])
def test_the_interval_covers_the_truth_when_speakers_differ(speakers):
    random = np.random.default_rng(speakers)
    groups = np.arange(speakers).repeat(30)
    intervals = [
        accuracy_interval(random.random(len(groups)) < random.beta(2, 1, speakers)[groups], groups)
        for _ in range(300)
    ]
    assert 0.92 <= np.mean([low <= 2 / 3 <= high for low, high in intervals]) < 0.995


def test_a_perfect_score_on_three_speakers_proves_little():
    low, high = accuracy_interval(np.ones(900, bool), np.arange(900) % 3)
    assert (low, high) == (pytest.approx(0.025 ** (1 / 3)), 1)
