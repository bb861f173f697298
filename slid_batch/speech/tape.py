"""A recording with only some stretches left, spliced end to end."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slid_batch.audio.samples import SAMPLE_RATE, Floats, Samples
from slid_batch.speech.runs import Ranges, bridge

_BREATH = SAMPLE_RATE // 5


class Pauses(NamedTuple):
    """Sorted places on a tape where nobody speaks, and how long each pause was, in samples."""

    places: NDArray[np.int64]
    lengths: NDArray[np.int64]

    def length_at(self, place: int) -> int:
        first, last = np.searchsorted(self.places, [place, place + 1])
        return int(self.lengths[first:last].sum())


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

    def place_of(self, samples: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return where on the tape each of the recording's samples is, or was cut out."""
        stretch = np.maximum(np.searchsorted(self.ranges[:, 0], samples, side="right") - 1, 0)
        starts, ends = self.ranges[stretch].T
        places: NDArray[np.int64] = self.splices[stretch] + np.clip(samples, starts, ends) - starts
        return places

    def pauses(self, speech: Ranges) -> Pauses:
        ends, starts = speech[:-1, 1], speech[1:, 0]
        return Pauses(self.place_of((ends + starts) // 2), starts - ends)


class EndToEnd:
    """Tracks of one length, read as one after another with `gap` samples of nothing between.

    A window must lie within one track, or reach only into the gaps beside it.
    """

    def __init__(self, tracks: Sequence[Samples], *, gap: int) -> None:
        self._tracks, self._gap = tracks, gap
        self.stride = len(tracks[0]) + gap

    def __len__(self) -> int:
        return len(self._tracks) * self.stride - self._gap

    def __getitem__(self, window: slice, /) -> Floats:
        start, end, _ = window.indices(len(self))
        index = (start + self._gap // 2) // self.stride
        start, end = start - index * self.stride, end - index * self.stride
        samples = self._tracks[index][max(start, 0) : max(end, 0)]
        before = min(end, 0) - min(start, 0)
        return np.pad(samples, (before, end - start - before - len(samples)))

    def by_track(self, ranges: Ranges) -> list[tuple[int, Ranges]]:
        """Return the number of each track that holds any of `ranges`, and them in its own time."""
        tracks = ranges[:, 0] // self.stride
        return [(i, ranges[tracks == i] - i * self.stride) for i in np.unique(tracks).tolist()]
