"""Cutting speech into windows at its pauses, and smoothing their languages."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from slid_batch.audio.samples import SAMPLE_RATE, Floats
from slid_batch.speech.tape import Pauses

Labels = NDArray[np.intp]

# Differences of logits: a language that is clearly ahead, and one that shows the other is wrong.
CLEAR_LEAD, PROOF = 2.0, 5.0
HOLD = 20 * SAMPLE_RATE
"""A pause so long that what follows may be another conversation."""

_MOST_EVIDENCE = 8.0
_FULL_EVIDENCE_SECONDS = 3.0
_SWITCH_COST, _RETURN_COST = 2.5, 0.75


def cut_at_pauses(start: int, end: int, pauses: Pauses, *, seconds: float) -> list[int]:
    """Return the edges of windows of about `seconds`.

    Languages change at the longer pauses, and no window lies across a hold.
    """
    inside = slice(*np.searchsorted(pauses.places, [start + 1, end]))
    holds = pauses.places[inside][pauses.lengths[inside] >= HOLD].tolist()
    length, parts = round(seconds * SAMPLE_RATE), pairwise([start, *holds, end])
    return [*(edge for part in parts for edge in _starts(*part, pauses, length)), end]


def _starts(start: int, end: int, pauses: Pauses, length: int) -> list[int]:
    slack, edges = length * 2 // 5, [start]
    while end - edges[-1] > length + slack:
        latest = min(edges[-1] + length + slack, end - length + slack)
        first, last = np.searchsorted(pauses.places, [edges[-1] + length - slack, latest])
        if first < last:
            edges.append(int(pauses.places[first + pauses.lengths[first:last].argmax()]))
        else:
            edges.append(min(edges[-1] + length, (edges[-1] + end) // 2))
    return edges


def evidence_of(logits: Floats, seconds: float) -> Floats:
    """How far each language trails the best. It is capped, as one window can be sure and wrong."""
    weight = min(seconds / _FULL_EVIDENCE_SECONDS, 1.0)
    capped: Floats = np.maximum(logits - logits.max(), -_MOST_EVIDENCE) * np.float32(weight)
    return capped


def smooth(evidence: Floats, known: Sequence[int] = ()) -> Labels:
    """Return the best language for each row when every change has a cost (Viterbi).

    A change to one of the `known` languages costs less.
    """
    costs = np.full(evidence.shape[1], _SWITCH_COST)
    costs[list(known)] = _RETURN_COST
    totals = np.empty(evidence.shape)
    totals[0] = evidence[0]
    for row in range(1, len(evidence)):
        before = totals[row - 1]
        totals[row] = evidence[row] + np.maximum(before, before.max() - costs)
    labels: Labels = totals.argmax(axis=1)
    for row in range(len(evidence) - 2, -1, -1):
        following = labels[row + 1]
        if totals[row, following] >= totals[row, labels[row]] - costs[following]:
            labels[row] = following
    return labels


def changes_in(labels: Labels) -> list[int]:
    """Return each index whose label differs from the one before."""
    return [int(index) + 1 for index in np.flatnonzero(np.diff(labels))]
