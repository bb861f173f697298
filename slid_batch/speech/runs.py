"""Stretches of frames or samples, as rows of (start, end)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Ranges = NDArray[np.int64]


def runs_of(mask: NDArray[Any]) -> Ranges:
    """Return the stretches over which `mask` is true."""
    return np.flatnonzero(np.diff(mask.astype(bool), prepend=False, append=False)).reshape(-1, 2)


def bridge(ranges: Ranges, *, gap: int) -> Ranges:
    """Sort `ranges`, and join those that overlap or lie at most `gap` apart."""
    ranges = ranges[np.argsort(ranges[:, 0], kind="stable")]
    reach = np.maximum.accumulate(ranges[:, 1])
    is_break = ranges[1:, 0] - reach[:-1] > gap
    firsts, lasts = np.r_[True, is_break][: len(ranges)], np.r_[is_break, True][: len(ranges)]
    return np.column_stack([ranges[firsts, 0], reach[lasts]])


def length_of(ranges: Ranges) -> int:
    return int((ranges[:, 1] - ranges[:, 0]).sum())
