"""A recording with only some stretches left, spliced end to end."""

from __future__ import annotations

import numpy as np

from slid_batch.audio.samples import SAMPLE_RATE, Floats, Samples
from slid_batch.speech.runs import Ranges, bridge

_BREATH = SAMPLE_RATE // 5


class Tape:
    """Reads like samples. `ranges` must be sorted and apart; nothing is copied until it is read."""

    def __init__(self, samples: Samples, ranges: Ranges) -> None:
        self._samples = samples
        self.ranges = ranges
        self.splices = np.r_[0, np.cumsum(ranges[:, 1] - ranges[:, 0])]

    @classmethod
    def around(cls, samples: Samples, speech: Ranges) -> Tape:
        """Keep a breath on each side of the speech, so that no word is clipped."""
        widened = np.clip(speech + np.array([-_BREATH, _BREATH]), 0, len(samples))
        return cls(samples, bridge(widened, gap=0))

    def __len__(self) -> int:
        return int(self.splices[-1])

    def __getitem__(self, window: slice, /) -> Floats:
        start, end, _ = window.indices(len(self))
        pieces = [self._samples[first:last] for first, last in self.locate(start, end).tolist()]
        return np.concatenate([np.empty(0, np.float32), *pieces])

    def locate(self, start: int, end: int) -> Ranges:
        """Return the stretches of the recording that lie between two places on the tape."""
        first = np.searchsorted(self.splices, start, side="right") - 1
        last = np.searchsorted(self.splices, end)
        edges = np.clip(self.splices[first : last + 1], start, end)
        shifts = self.ranges[first:last, 0] - self.splices[first:last]
        return np.column_stack([edges[:-1] + shifts, edges[1:] + shifts])
