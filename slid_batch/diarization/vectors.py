"""Small operations on rows of vectors and their labels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from slid_batch.audio.samples import Floats

Doubles = NDArray[np.float64]
Labels = NDArray[np.int64]


def unit(vectors: NDArray[Any]) -> Floats:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-12), np.float32)


def renumbered(labels: Labels) -> Labels:
    """Close the gaps between the labels that are in use."""
    return np.unique(labels, return_inverse=True)[1]
