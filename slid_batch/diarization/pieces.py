"""Speech, cut into short pieces within which the voices do not change."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from slid_batch.speech.detection import Speech
from slid_batch.speech.runs import Ranges, length_of
from slid_batch.speech.segmenter import FRAME, FRAME_SECONDS, VOICES, window_weights

SHORTEST_FRAMES = 18
"""A shorter piece says too little about its voice."""

_LONGEST_FRAMES = 120
_OVERLAP_VOTE = 0.5
_TRUSTED_WEIGHT = 0.3


@dataclass(frozen=True)
class Pieces:
    """`frames` are the pieces' ranges, and `voices` how many speak in each: one or two.

    A track is one voice of one window of the segmenter: column `window * VOICES + voice` of
    `tracks`, which holds the seconds of each piece in it, discounted towards the window's ends.
    """

    frames: Ranges
    voices: NDArray[np.uint8]
    tracks: csr_array

    @property
    def lengths(self) -> NDArray[np.int64]:
        return self.frames[:, 1] - self.frames[:, 0]


def cut_pieces(speech: Speech, *, fewest: int) -> Pieces:
    """Cut at pauses, overlaps and changes of voice; more finely if `fewest` pieces need that."""
    voices, changes = _vote(speech)
    stretches = np.array(list(pairwise(np.flatnonzero(changes))))
    stretches = stretches[voices[stretches[:, 0]] > 0]
    longest = np.clip(length_of(stretches) // (2 * fewest), 2 * SHORTEST_FRAMES, _LONGEST_FRAMES)
    frames = split_evenly(stretches, longest=longest)
    return Pieces(frames, voices[frames[:, 0]], _tracks(speech, frames))


def split_evenly(ranges: Ranges, *, longest: int) -> Ranges:
    """Cut each range into the fewest equal parts that are at most `longest`."""
    edges = (np.linspace(a, b, 1 - (a - b) // longest).astype(np.int64) for a, b in ranges)
    return np.array([pair for one in edges for pair in pairwise(one)], np.int64).reshape(-1, 2)


def _vote(speech: Speech) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
    """Return the number of voices in each frame, and whether they differ from the last frame's."""
    frames = 1 + max(first + len(bits) for first, bits in speech.voices)
    overlap, changes = np.zeros(frames, np.float32), np.zeros(frames, bool)
    for first, bits in speech.voices:
        weights, heard = window_weights(len(bits)), np.flatnonzero(bits)
        counts = np.bitwise_count(bits)
        overlap[first : first + len(bits)] += weights * ((counts > 1) - _OVERLAP_VOTE)
        alone = heard[counts[heard] == 1]
        turning = alone[1:][np.diff(bits[alone]) != 0]
        is_trusted = (weights[turning] > _TRUSTED_WEIGHT) | (len(speech.voices) == 1)
        changes[first + turning[is_trusted]] = True
    voices = np.zeros(frames, np.uint8)
    for start, end in speech.ranges // FRAME:
        voices[start:end] = 1 + (overlap[start:end] > 0)
    return voices, changes | (np.diff(voices, prepend=0) != 0)


def _tracks(speech: Speech, frames: Ranges) -> csr_array:
    rows, columns, seconds = [], [], []
    starts, ends = frames.T.copy()
    for window, (first, bits) in enumerate(speech.voices):
        inside = np.arange(ends.searchsorted(first), starts.searchsorted(first + len(bits)))
        active = (bits[:, None] >> np.arange(VOICES)) & 1
        weighted = active * np.sqrt(window_weights(len(bits)))[:, None] * FRAME_SECONDS
        so_far = np.pad(weighted.cumsum(axis=0), ((1, 0), (0, 0)))
        before, after = so_far[np.clip(frames[inside] - first, 0, len(bits)).T]
        piece, voice = np.nonzero(after - before)
        rows.append(inside[piece])
        columns.append(window * VOICES + voice)
        seconds.append((after - before)[piece, voice])
    places = np.concatenate(rows), np.concatenate(columns)
    return csr_array((np.concatenate(seconds), places), (len(frames), len(speech.voices) * VOICES))
