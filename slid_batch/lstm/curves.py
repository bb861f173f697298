"""A fit's learning curves, and when they say to stop."""

import math
from dataclasses import dataclass, field

from slid_batch.errors import SlidError
from slid_batch.lstm.plan import Plan

_LEAST_GAIN = 1e-3


@dataclass
class Curves:
    """A value for each epoch, per segment. A fit without validation rows has none for them."""

    train_loss: list[float] = field(default_factory=list)
    train_accuracy: list[float] = field(default_factory=list)
    validation_loss: list[float] = field(default_factory=list)
    validation_accuracy: list[float] = field(default_factory=list)

    @property
    def epochs(self) -> int:
        return len(self.train_loss)

    def add(self, training: tuple[float, float], validation: tuple[float, float] | None) -> None:
        """Each pair is a loss and an accuracy."""
        if not all(map(math.isfinite, training + (validation or ()))):
            raise SlidError("the LSTM's loss is no longer a number. Lower lstm.learning_rate.")
        self.train_loss.append(training[0])
        self.train_accuracy.append(training[1])
        if validation:
            self.validation_loss.append(validation[0])
            self.validation_accuracy.append(validation[1])

    def kept_epoch(self, plan: Plan) -> int:
        """Count from 1. Early stopping keeps the last epoch that was clearly the best so far."""
        if plan.patience is None or not self.validation_loss:
            return self.epochs
        kept, least = 0, math.inf
        for epoch, loss in enumerate(self.validation_loss, 1):
            if loss < least - _LEAST_GAIN:
                kept, least = epoch, loss
        return kept

    def is_finished(self, plan: Plan) -> bool:
        idle = self.epochs - self.kept_epoch(plan)
        return self.epochs >= plan.epochs or idle >= (plan.patience or math.inf)
