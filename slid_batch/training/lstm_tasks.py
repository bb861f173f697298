"""What Dask's workers do for an LSTM. Each task takes a `Progress`, and leaves it unchanged."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from slid_batch.lstm.curves import Curves
from slid_batch.lstm.learner import Learner
from slid_batch.lstm.network import Network, fastest_device
from slid_batch.lstm.plan import Examples, Logits, Plan, Sequences
from slid_batch.training.feature_files import Indices, Values


@dataclass(frozen=True)
class Progress:
    """A fit between two tasks: its checkpoint, and what the client needs to know of it."""

    plan: Plan
    features: int
    state: bytes
    curves: Curves

    @classmethod
    def of(cls, learner: Learner) -> Self:
        return cls(learner.plan, len(learner.kept.mean), learner.to_bytes(), learner.curves)

    def learner(self) -> Learner:
        return Learner.from_bytes(self.plan, self.state)


class Judgement(NamedTuple):
    loss: float
    accuracy: float
    rows: int


def as_sequences(values: Values, features: int) -> Sequences:
    """Unfold rows in which the steps lie end to end. A summary is a sequence of one step."""
    return values.reshape(len(values), values.shape[1] // features, features)


def start(
    plan: Plan, features: int, values: Values, rows: Indices, saved: bytes | None
) -> Progress:
    if saved:
        return Progress.of(Learner.from_bytes(plan, saved))
    return Progress.of(Learner.start(plan, as_sequences(values[rows], features)))


def run_epochs(
    progress: Progress, values: Values, codes: Indices, train: Indices, held: Indices, until: int
) -> Progress:
    """Learn from rows in memory, up to the epoch `until` or to the end of the fit."""
    learner, examples = progress.learner(), Examples(as_sequences(values, progress.features), codes)
    training, validation = examples.take(train), examples.take(held) if len(held) else None
    while learner.curves.epochs < until and not learner.curves.is_finished(learner.plan):
        learner.run_epoch(training, validation)
    return Progress.of(learner)


def learn_block(progress: Progress, rows: Values) -> Progress:
    learner = progress.learner()
    learner.learn(
        Examples(as_sequences(rows[:, :-1], progress.features), rows[:, -1].astype(np.intp))
    )
    return Progress.of(learner)


def judge(progress: Progress, values: Values, codes: Indices) -> Judgement:
    examples = Examples(as_sequences(values, progress.features), codes)
    return Judgement(*progress.learner().judge(examples), len(codes))


def end_epoch(progress: Progress, judgements: Sequence[Judgement]) -> Progress:
    learner, validation = progress.learner(), None
    if judgements:
        losses, accuracies, rows = zip(*judgements, strict=True)
        loss, accuracy = np.average([losses, accuracies], axis=1, weights=rows).tolist()
        validation = loss, accuracy
    learner.end_epoch(validation)
    return Progress.of(learner)


def kept_weights(progress: Progress) -> bytes:
    return progress.learner().kept.to_bytes()


def predict(weights: bytes, values: Values, rows: Indices | slice = slice(None)) -> Logits:
    network = Network.from_bytes(weights).to(fastest_device())
    return network.logits(as_sequences(values[rows], len(network.mean)))
