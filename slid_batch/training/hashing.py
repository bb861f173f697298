"""64-bit keys that are the same on every machine and in every run."""

import hashlib

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

Keys = NDArray[np.uint64]


def keys_of(names: ArrayLike) -> Keys:
    return np.asarray(pd.util.hash_array(np.asarray(names, dtype=object), categorize=False))


def mix(keys: Keys, salt: str) -> Keys:
    """Return new keys that look unrelated to the old ones, and to those of any other salt."""
    offset = np.uint64(int.from_bytes(hashlib.sha256(salt.encode()).digest()[:8]))
    return np.asarray(pd.util.hash_array(keys ^ offset))


def draws(keys: Keys, salt: str) -> NDArray[np.float64]:
    """Return for each key a number that is uniform from 0 to 1, and depends on no other key."""
    return mix(keys, salt) / 2.0**64


def keys_of_runs(values: NDArray[np.float32], starts: NDArray[np.intp]) -> Keys:
    """Return a key for the content of each run of rows; the runs begin at `starts`."""
    weights = mix(np.arange(values.shape[1], dtype=np.uint64), "columns") | np.uint64(1)
    rows = np.einsum("ij,j->i", values.view(np.uint32), weights)
    return np.add.reduceat(mix(rows, "rows"), starts)
