from dataclasses import replace

import numpy as np
import pytest
import torch

from slid_batch.errors import SlidError
from slid_batch.lstm.curves import Curves
from slid_batch.lstm.learner import Learner
from slid_batch.lstm.network import Network
from tests.lstm.sequences import PLAN, examples

TRAINING, VALIDATION = examples(96), examples(40, seed=1)


def fitted(plan, validation=VALIDATION):
    learner = Learner.start(plan, TRAINING.sequences)
    while not learner.curves.is_finished(plan):
        learner.run_epoch(TRAINING, validation)
    return learner


def test_it_learns_an_order_of_steps_and_padding_changes_nothing():
    network = Network.from_bytes(fitted(PLAN).kept.to_bytes())
    logits = network.logits(VALIDATION.sequences)
    assert np.mean(logits.argmax(axis=1) == VALIDATION.codes) > 0.95
    alone = [network.logits(row[None, ~np.isnan(row[:, 0])])[0] for row in VALIDATION.sequences]
    np.testing.assert_allclose(alone, logits, atol=1e-5)


def test_a_fit_that_is_put_down_after_every_step_equals_an_unbroken_one():
    plan, before = replace(PLAN, epochs=3), torch.get_rng_state()
    learner = Learner.start(plan, TRAINING.sequences)
    for _ in range(3):
        learner.learn(TRAINING)
        learner = Learner.from_bytes(plan, learner.to_bytes())
        learner.end_epoch(learner.judge(VALIDATION))
        learner = Learner.from_bytes(plan, learner.to_bytes())
    assert learner.to_bytes() == fitted(plan).to_bytes() != fitted(replace(plan, seed=1)).to_bytes()
    assert torch.equal(before, torch.get_rng_state())


def test_early_stopping_keeps_the_best_epoch():
    plan, misleading = replace(PLAN, patience=3), VALIDATION._replace(codes=1 - VALIDATION.codes)
    stopped = fitted(plan, misleading)
    kept = stopped.curves.kept_epoch(plan)
    assert stopped.curves.epochs == kept + 3 < plan.epochs
    assert stopped.kept.to_bytes() == fitted(replace(PLAN, epochs=kept), None).kept.to_bytes()


def test_a_feature_that_never_varied_in_training_is_ignored():
    sequences = TRAINING.sequences * np.float32([1, 1, 1, 0])
    network = Learner.start(PLAN, sequences).kept
    np.testing.assert_array_equal(network.logits(sequences), network.logits(TRAINING.sequences))


def test_a_fit_that_diverges_says_so():
    with pytest.raises(SlidError, match="learning_rate"):
        Curves().add((0.5, 0.5), (float("nan"), 0.5))
