from dataclasses import asdict

import numpy as np
import pytest

from slid_batch.evaluation.metrics import score_probabilities
from slid_batch.outputs.lstm_study import one_against_rest


def test_the_papers_columns_flatter_a_guess():
    """Each of seven languages is taken for every language equally often."""
    truth, guesses = np.divmod(np.arange(49), 7)
    scores = score_probabilities(truth, np.eye(7)[guesses], "abcdefg")
    means = one_against_rest(asdict(scores), "abcdefg").mean()
    assert scores.accuracy == pytest.approx(1 / 7)
    assert means["one-against-rest accuracy"] == pytest.approx(0.755, abs=1e-3)
    assert means["paper's ROC score"] == means["ROC AUC"] == pytest.approx(0.5)
