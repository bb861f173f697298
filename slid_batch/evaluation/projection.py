"""Standardising and PCA, exact over any number of rows, from sums that pieces can add up."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float64]


@dataclass(frozen=True)
class Moments:
    count: int
    mean: Matrix
    scatter: Matrix
    """About the mean, so that a large mean costs no precision."""

    @classmethod
    def of(cls, values: NDArray[np.float32]) -> Moments:
        mean = values.mean(axis=0, dtype=np.float64)
        centred = values - mean
        return cls(len(values), mean, centred.T @ centred)

    def __add__(self, other: Moments) -> Moments:
        count, gap = self.count + other.count, other.mean - self.mean
        between = np.outer(gap, gap) * (self.count * other.count / count)
        mean = self.mean + gap * (other.count / count)
        return Moments(count, mean, self.scatter + other.scatter + between)


@dataclass(frozen=True)
class Projection:
    mean: Matrix
    scale: Matrix
    plane: Matrix
    """The first two principal axes, as columns."""
    variance_shares: Matrix

    @classmethod
    def of(cls, moments: Moments) -> Projection:
        scale = np.sqrt(moments.scatter.diagonal() / moments.count)
        scale[scale <= 1e-12 * np.abs(moments.mean)] = 1
        variances, axes = np.linalg.eigh(moments.scatter / np.outer(scale, scale))
        variances, plane = np.maximum(variances[::-1], 0), axes[:, ::-1][:, :2]
        # An axis has no direction of its own; this one is the same on every machine.
        plane = plane * np.sign(plane[np.abs(plane).argmax(axis=0), [0, 1]])
        return cls(moments.mean, scale, plane, variances / (variances.sum() or 1))

    def standardise(self, values: NDArray[np.float32]) -> NDArray[np.float32]:
        return np.asarray((values - self.mean.astype(np.float32)) / self.scale.astype(np.float32))

    def components_for(self, share: float) -> int:
        return int(np.sum(np.cumsum(self.variance_shares)[:-1] < share - 1e-12)) + 1
