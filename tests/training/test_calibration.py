import numpy as np
import pytest

from slid_batch.evaluation.metrics import recording_means, score_probabilities
from slid_batch.training.calibration import fit_temperature, to_probabilities


def evidence(recordings, segments):
    """True log odds of four labels, from independent segments."""
    random = np.random.default_rng(0)
    owners = np.repeat(np.arange(recordings), segments)
    truth = random.integers(4, size=recordings)[owners]
    return (np.eye(4)[truth] + random.normal(size=(len(owners), 4))).astype("f4"), truth, owners


@pytest.mark.parametrize("scale", [0.05, 1, 500])
def test_the_temperature_undoes_any_scale(scale):
    logits, truth, owners = evidence(4000, 1)
    assert fit_temperature(logits * scale, truth, owners) == pytest.approx(scale, rel=0.1)


def test_it_is_the_mean_over_a_recording_that_is_calibrated():
    logits, truth, owners = evidence(2000, 4)

    def error(temperature):
        means = recording_means(to_probabilities(logits, temperature), owners)
        return score_probabilities(truth[::4], means, "abcd").calibration_error

    assert error(fit_temperature(logits, truth, owners)) < 0.7 * error(1)


def test_a_few_right_answers_do_not_make_it_certain():
    logits, codes = np.eye(2, dtype="f4"), np.arange(2)
    assert to_probabilities(logits, fit_temperature(logits, codes, codes)).max() < 0.9
