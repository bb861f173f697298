"""The cross-validated error of five nearest neighbours, for many subsets of the same columns.

The distance from one fold to another is also the distance back, so one float32 matrix product
serves both. A subset near the `anchor` pays only for the columns in which the two differ.

A "gap" from x to y is |y|²/2 - x·y, which ranks the y as their distances from x do.
"""

from collections.abc import Iterable
from itertools import combinations
from typing import Any

import numpy as np
from numba.cpython.unsafe import numbers
from numpy.typing import NDArray

from slid_batch.features.compiled import compiled, helper
from slid_batch.selection.products import TILE, Floats, Indices, add_products, aligned_zeros

Subsets = NDArray[np.bool_]
"""A row for each subset, and a column for each feature."""

NEIGHBOURS = 5

_GROUPS = 32
_trailing_zeros: Any = numbers.trailing_zeros


class NeighbourError:
    """`folds` are disjoint rows, each judged by all rows outside it. Some may be in no fold."""

    def __init__(self, values: Floats, codes: Indices, folds: Iterable[Indices]) -> None:
        folds = list(folds)
        held = np.concatenate(folds)
        if len(np.unique(held)) < len(held):
            raise ValueError("the folds must not validate a row twice")
        self._sizes = list(map(len, folds))
        blocks = [*folds, np.setdiff1d(np.arange(len(codes)), held)]
        self._blocks = [
            np.pad(values[rows], [(0, -len(rows) % TILE), (0, 0)]).T.copy()
            for rows in blocks
            if len(rows)
        ]
        self._codes = [codes[rows] for rows in blocks if len(rows)]
        self._pairs = list(combinations(range(len(self._blocks)), 2))

    def __call__(self, subsets: Subsets, anchor: Subsets) -> list[float]:
        """Return the mean error over the folds for each subset. `anchor` only saves time."""
        zeros, products = self._zeros(), self._zeros()
        anchored, errors = None, []
        for subset in subsets:
            changed = subset != anchor
            if changed.sum() < subset.sum():
                anchored = anchored or self._multiply(anchor, anchor, zeros, self._zeros())
                self._multiply(changed, subset, anchored, products)
            else:
                self._multiply(subset, subset, zeros, products)
            errors.append(self._error(subset, products))
        return errors

    def _zeros(self) -> list[Floats]:
        sizes = [block.shape[1] for block in self._blocks]
        return [aligned_zeros(sizes[one], sizes[other]) for one, other in self._pairs]

    def _multiply(
        self, columns: Subsets, added: Subsets, onto: list[Floats], products: list[Floats]
    ) -> list[Floats]:
        """Fill `products` with dot products over `columns`; those not `added` are subtracted."""
        chosen, signs = np.flatnonzero(columns), np.where(added[columns], 1, -1).astype(np.float32)
        for (one, other), earlier, out in zip(self._pairs, onto, products, strict=True):
            add_products(self._blocks[one], self._blocks[other], chosen, signs, earlier, out)
        return products

    def _error(self, subset: Subsets, products: list[Floats]) -> float:
        halves = [
            _half_norms(block, subset)[: len(codes)]
            for block, codes in zip(self._blocks, self._codes, strict=True)
        ]
        least = [np.full((_GROUPS, len(half)), np.inf, np.float32) for half in halves]
        for (one, other), block in zip(self._pairs, products, strict=True):
            _least_in_groups(block, halves[one], halves[other], least[one], least[other])
        limits = list(map(_limits, least))
        gaps = [np.full((len(half), NEIGHBOURS), np.inf, np.float32) for half in halves]
        votes = [np.full((len(half), NEIGHBOURS), -1, np.intp) for half in halves]
        sides = list(zip(halves, self._codes, limits, gaps, votes, strict=True))
        for (one, other), block in zip(self._pairs, products, strict=True):
            _meet(block, *sides[one], *sides[other])
        folds = range(len(self._sizes))
        return float(np.mean([_wrong(votes[n], self._codes[n]) / self._sizes[n] for n in folds]))


@compiled("f4[::1](f4[:, ::1], b1[::1])")
def _half_norms(block: Floats, subset: Subsets) -> Floats:
    halves = np.zeros(block.shape[1], np.float32)
    for column in range(len(block)):
        if subset[column]:
            for row in range(len(halves)):
                halves[row] += np.float32(0.5) * block[column, row] * block[column, row]
    return halves


@compiled("void(f4[:, ::1], f4[::1], f4[::1], f4[:, ::1], f4[:, ::1])")
def _least_in_groups(
    products: Floats, halves: Floats, other_halves: Floats, least: Floats, other_least: Floats
) -> None:
    """Deal each row's gaps into groups, and keep the least of each group. Nothing branches."""
    gaps = np.full(-(-len(other_halves) // _GROUPS) * _GROUPS, np.inf, np.float32)
    for row in range(len(halves)):
        own, half = products[row, : len(other_halves)], halves[row]
        target = other_least[row % _GROUPS]
        for other in range(len(own)):
            target[other] = min(target[other], half - own[other])
            gaps[other] = other_halves[other] - own[other]
        size = len(gaps)
        while size > _GROUPS:
            kept = (size + _GROUPS) // (2 * _GROUPS) * _GROUPS
            rest = gaps[kept:size]
            for other in range(len(rest)):
                gaps[other] = min(gaps[other], rest[other])
            size = kept
        for group in range(_GROUPS):
            least[group, row] = min(least[group, row], gaps[group])


@compiled("f4[::1](f4[:, ::1])")
def _limits(least: Floats) -> Floats:
    """No neighbour is further than the fifth nearest of the groups' nearest."""
    for place in range(NEIGHBOURS):
        for group in range(place + 1, _GROUPS):
            low, high = least[place], least[group]
            for row in range(len(low)):
                low[row], high[row] = min(low[row], high[row]), max(low[row], high[row])
    limits: Floats = least[NEIGHBOURS - 1]
    return limits


@helper
def _admit(gaps: Floats, votes: Indices, row: int, gap: np.float32, code: int) -> None:
    if gap < gaps[row, NEIGHBOURS - 1]:
        place = NEIGHBOURS - 1
        while place and gaps[row, place - 1] > gap:
            gaps[row, place], votes[row, place] = gaps[row, place - 1], votes[row, place - 1]
            place -= 1
        gaps[row, place], votes[row, place] = gap, code


@compiled("void(f4[:, ::1]" + ", f4[::1], i8[::1], f4[::1], f4[:, ::1], i8[:, ::1]" * 2 + ")")
def _meet(
    products: Floats,
    halves: Floats,
    codes: Indices,
    limits: Floats,
    gaps: Floats,
    votes: Indices,
    other_halves: Floats,
    other_codes: Indices,
    other_limits: Floats,
    other_gaps: Floats,
    other_votes: Indices,
) -> None:
    """Update both blocks' nearest `gaps` and their `votes` from the products between them.

    It flags the few pairs that are within a limit, then visits the flags eight at a time.
    """
    words = np.zeros(-(-len(other_halves) // 8), np.uint64)
    flags, busy = words.view(np.uint8), np.empty(len(words), np.intp)
    for row in range(len(halves)):
        own, half, limit = products[row, : len(other_halves)], halves[row], limits[row]
        for other in range(len(own)):
            flags[other] = (other_halves[other] - own[other] <= limit) | (
                half - own[other] <= other_limits[other]
            )
        count = 0
        for word in range(len(words)):
            busy[count] = word
            count += words[word] != 0
        for at in range(count):
            bits = words[busy[at]]
            while bits:
                other = 8 * busy[at] + np.intp(_trailing_zeros(bits)) // 8
                bits &= bits - np.uint64(1)
                _admit(gaps, votes, row, other_halves[other] - own[other], other_codes[other])
                _admit(other_gaps, other_votes, other, half - own[other], codes[row])


@compiled("i8(i8[:, ::1], i8[::1])")
def _wrong(votes: Indices, codes: Indices) -> int:
    """Count the rows that their neighbours outvote. A tie goes to the first label."""
    wrong = 0
    for row in range(len(codes)):
        most, winner = 0, -1
        for place in range(NEIGHBOURS):
            code, count = votes[row, place], 0
            for other in range(NEIGHBOURS):
                count += votes[row, other] == code
            if code >= 0 and (count > most or (count == most and code < winner)):
                most, winner = count, code
        wrong += winner != codes[row]
    return wrong
