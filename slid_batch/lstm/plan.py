"""The settings and the data of one fit. Importing this module does not import torch."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Sequences = NDArray[np.float32]
"""Of shape (rows, steps, features). A row's steps come first, and NaN fills the rest."""
Logits = NDArray[np.float32]
"""A row for each segment and a column for each label. The greatest is the prediction."""


class Examples(NamedTuple):
    sequences: Sequences
    codes: NDArray[np.intp]

    def take(self, rows: NDArray[np.intp]) -> "Examples":
        return Examples(self.sequences[rows], self.codes[rows])


@dataclass(frozen=True)
class Plan:
    labels: int
    learning_rate: float
    batch_size: int
    hidden_units: int
    dropout: float
    epochs: int
    patience: int | None
    """Stop after so many epochs with no better validation loss, and keep the best epoch."""
    seed: int
