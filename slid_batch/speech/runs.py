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


def overlaps(ranges: Ranges, others: Ranges) -> NDArray[np.int64]:
    """Return how much of each of `ranges` lies in `others`, which are sorted and apart."""
    covered = np.cumsum(np.diff(others, prepend=others[:, :1]))
    before = np.interp(ranges, np.r_[-1, others.ravel()], np.r_[0, covered])
    return np.rint(before[:, 1] - before[:, 0]).astype(np.int64)


def intersect(ranges: Ranges, others: Ranges) -> Ranges:
    """Return what lies in both. Each must be sorted and apart."""
    return parts_within(ranges, others)[0]


def parts_within(ranges: Ranges, others: Ranges) -> tuple[Ranges, NDArray[np.intp]]:
    """Return the parts of `ranges`, sorted and apart, in each of `others`, and that one's row."""
    firsts = np.searchsorted(ranges[:, 1], others[:, 0], side="right")
    # An empty range at the place of an empty other would count as minus one.
    counts = np.maximum(np.searchsorted(ranges[:, 0], others[:, 1]) - firsts, 0)
    sources = np.repeat(np.arange(len(others)), counts)
    rows = np.arange(len(sources)) + (firsts + counts - counts.cumsum())[sources]
    return np.clip(ranges[rows], others[sources, :1], others[sources, 1:]), sources


def gaps_of(ranges: Ranges) -> Ranges:
    """Return what lies before, between and after `ranges`, which are sorted and apart."""
    return np.asarray(np.r_[-1, ranges.ravel(), np.iinfo(np.int64).max].reshape(-1, 2), np.int64)


def without(ranges: Ranges, others: Ranges) -> Ranges:
    """Return what lies in `ranges` and not in `others`. Each must be sorted and apart."""
    return intersect(gaps_of(others), ranges)


def overlapped(ranges: Ranges) -> Ranges:
    """Return the stretches that lie in more than one of `ranges`."""
    ranges = ranges[np.argsort(ranges[:, 0], kind="stable")]
    reach = np.maximum.accumulate(ranges[:-1, 1])
    shared = np.column_stack([ranges[1:, 0], np.minimum(ranges[1:, 1], reach)])
    return bridge(shared[shared[:, 0] < shared[:, 1]], gap=0)
