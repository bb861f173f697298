"""Diarization error: missed, falsely detected and confused speech, as NIST defines them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array

Times = NDArray[np.float64]
"""Rows of (start, end), in seconds."""

_ROUNDING_SECONDS = 1e-6


class Turns(NamedTuple):
    times: Times
    speakers: NDArray[np.object_]


@dataclass(frozen=True)
class DiarizationError:
    """Seconds of scored reference `speech` and of each fault. Two voices at once count twice."""

    rate: float
    speech: float
    missed: float
    false_alarm: float
    confusion: float

    @classmethod
    def of(
        cls, speech: float, missed: float, false_alarm: float, confusion: float
    ) -> DiarizationError:
        wrong = missed + false_alarm + confusion
        rate = wrong / speech if speech else float(wrong > 0)
        return cls(rate, speech, missed, false_alarm, confusion)


@dataclass(frozen=True)
class RecordingScore:
    recording_id: str
    error: DiarizationError
    reference_speakers: int
    found_speakers: int


@dataclass(frozen=True)
class DiarizationScores:
    """`error` pools the seconds of all recordings, so that a long one weighs more."""

    collar: float
    error: DiarizationError
    speaker_count_accuracy: float
    speaker_count_error: float
    """The mean absolute difference from the reference's count."""
    recordings: list[RecordingScore]

    @classmethod
    def of(cls, recordings: Sequence[RecordingScore], *, collar: float) -> DiarizationScores:
        errors = (each.error for each in recordings)
        seconds = np.sum([(e.speech, e.missed, e.false_alarm, e.confusion) for e in errors], axis=0)
        miscounts = np.array([abs(r.found_speakers - r.reference_speakers) for r in recordings])
        return cls(
            collar,
            DiarizationError.of(*seconds.tolist()),
            float(np.mean(miscounts == 0)),
            float(miscounts.mean()),
            sorted(recordings, key=lambda each: each.recording_id),
        )


def score_recording(
    recording_id: str, reference: Turns, found: Turns, *, regions: Times | None, collar: float
) -> RecordingScore:
    """Score `regions`, or everything, except `collar` seconds on each side of a reference edge.

    Speakers are matched one to one so that they share the most time. Overlap is scored.
    """
    collars = reference.times.reshape(-1, 1) + np.array([-collar, collar])
    bounds = [reference.times, found.times, collars, *([] if regions is None else [regions])]
    edges = np.unique(np.concatenate(bounds))
    seconds = np.diff(edges)
    seconds[seconds < _ROUNDING_SECONDS] = 0
    if regions is not None:
        seconds *= _depth(regions, edges) > 0
    expected, heard = _activity(reference, edges), _activity(found, edges)
    counts = [int(np.count_nonzero(voices @ seconds)) for voices in (expected, heard)]
    seconds *= _depth(collars, edges) == 0
    shared = (expected * seconds) @ heard.T
    rows, columns = linear_sum_assignment(shared.toarray(), maximize=True)
    right = expected[rows].minimum(heard[columns]).sum(axis=0)
    due, given = expected.sum(axis=0), heard.sum(axis=0)
    both = np.minimum(due, given)
    parts = np.array([due, due - both, given - both, both - right]) @ seconds
    return RecordingScore(recording_id, DiarizationError.of(*parts.tolist()), *counts)


def _depth(times: Times, edges: NDArray[np.float64]) -> NDArray[np.intp]:
    """Return how many of `times` cover each stretch between two `edges`."""
    opened, closed = (np.sort(side).searchsorted(edges[:-1], "right") for side in times.T)
    return np.asarray(opened - closed)


def _activity(turns: Turns, edges: NDArray[np.float64]) -> csr_array:
    """Return a row of depths for each speaker. A long recording may have very many of both."""
    names, speakers = np.unique(turns.speakers, return_inverse=True)
    first, last = edges.searchsorted(turns.times.T)
    lengths = last - first
    stretches = np.arange(lengths.sum()) + np.repeat(last - lengths.cumsum(), lengths)
    cells = speakers.repeat(lengths), stretches
    return csr_array((np.ones_like(stretches), cells), shape=(len(names), len(edges[1:])))
