import numpy as np
import pytest
from scipy.special import softmax

from slid_batch.training.calibration import fit_temperature, to_probabilities


def test_the_temperature_that_drew_the_labels_is_recovered():
    random = np.random.default_rng(0)
    decisions = random.normal(scale=4, size=(5000, 4))
    truth = random.multinomial(1, softmax(decisions / 2.5, axis=1)).argmax(axis=1)
    assert fit_temperature(decisions, truth) == pytest.approx(2.5, rel=0.05)


def test_a_few_right_answers_do_not_give_certainty():
    decisions = np.array([[1.0, -1.0], [-1.0, 1.0]] * 2)
    temperature = fit_temperature(decisions, np.array([0, 1, 0, 1]))
    assert to_probabilities(decisions, temperature).max() == pytest.approx(0.9, abs=0.01)
