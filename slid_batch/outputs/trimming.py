"""Cutting ranges of samples: around other voices, and at pauses.

Both functions take the ranges of a whole corpus on one axis. They return the pieces, and for each
piece the row of the range that it came from.
"""

import math
from bisect import bisect_left, bisect_right
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slid_batch.audio.samples import SAMPLE_RATE
from slid_batch.speech.runs import Ranges, bridge, gaps_of, overlapped, parts_within

_SHORTEST_REMNANT = 3 * SAMPLE_RATE // 10
_SHORTEST_PIECE = SAMPLE_RATE // 2
_MARGIN = SAMPLE_RATE // 4
_LONG_PAUSE = SAMPLE_RATE


class Pieces(NamedTuple):
    ranges: Ranges
    sources: NDArray[np.intp]
    forced_cuts: int = 0
    """Cuts within speech, where there was no pause."""


def remove_overlap(ranges: Ranges) -> Pieces:
    """Return what lies in one range only, but for remnants too short to hold a word."""
    pieces, sources = parts_within(gaps_of(overlapped(ranges)), ranges)
    wholes = ranges[sources]
    is_kept = (pieces == wholes).all(axis=1) | (pieces[:, 1] - pieces[:, 0] >= _SHORTEST_REMNANT)
    return Pieces(pieces[is_kept], sources[is_kept])


def cut_at_pauses(
    ranges: Ranges, speech: Ranges, lulls: Ranges, *, longest: int, shortest: int = 0
) -> Pieces:
    """Cut the ranges that exceed `longest`, where possible into pieces of at least `shortest`.

    The pauses are the gaps in `speech`, and the `lulls` within it. Of a pause at a cut, each side
    keeps a quarter of a second at most; nothing else is lost.
    """
    silences = bridge(np.concatenate([gaps_of(bridge(speech, gap=0)), lulls]), gap=0)
    pauses = _Pauses(silences, longest, min(max(shortest, _SHORTEST_PIECE), longest // 2))
    is_long = ranges[:, 1] - ranges[:, 0] > longest
    edges: list[int] = []
    counts = np.ones(len(ranges), np.intp)
    for row in np.flatnonzero(is_long):
        own = pauses.divide(*ranges[row].tolist())
        edges += own
        counts[row] = len(own) // 2
    sources = np.repeat(np.arange(len(ranges)), counts)
    pieces = ranges[sources]
    pieces[is_long[sources]] = np.reshape(edges, (-1, 2))
    return Pieces(pieces, sources, pauses.forced_cuts)


class _Pauses:
    def __init__(self, silences: Ranges, longest: int, shortest: int) -> None:
        # Views give Python's own integers, without the memory of lists.
        self._starts, self._ends = (side.copy().data for side in silences.T)
        self._longest, self._shortest = longest, shortest
        self.forced_cuts = 0

    def divide(self, start: int, end: int) -> list[int]:
        """Return the start and end of each piece in turn."""
        start, end = self._trim(start, end)
        edges = [start]
        while end - edges[-1] > self._longest:
            edges += self._best_cut(edges[-1], end) or self._even_cut(edges[-1], end)
        return [*edges, end]

    def _trim(self, start: int, end: int) -> tuple[int, int]:
        first_sound = self._ends[bisect_right(self._starts, start) - 1]
        last_sound = self._starts[bisect_left(self._ends, end)]
        if first_sound >= end:
            return start, end
        return max(start, first_sound - _MARGIN), min(end, last_sound + _MARGIN)

    def _best_cut(self, start: int, end: int) -> tuple[int, int] | None:
        """Choose the longest pause that leaves a piece at least half full, else the longest."""
        limit, options = start + self._longest, []
        for index in range(bisect_right(self._starts, start), bisect_right(self._starts, limit)):
            opens, closes = self._starts[index], self._ends[index]
            if closes >= end:
                break
            left = min(opens + _MARGIN, (opens + closes) // 2, limit)
            right = max(closes - _MARGIN, left)
            is_balanced = min(left - start, end - right) >= self._shortest
            if is_balanced or closes - opens >= _LONG_PAUSE:
                is_full = left - start >= self._longest // 2
                options.append((is_balanced, is_full, closes - opens, (left, right)))
        return max(options)[-1] if options else None

    def _even_cut(self, start: int, end: int) -> tuple[int, int]:
        self.forced_cuts += 1
        pieces = math.ceil((end - start) / self._longest)
        cut = start + math.ceil((end - start) / pieces)
        return cut, cut
