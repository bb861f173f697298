"""Giving each piece to the speaker that its sound and the segmenter's tracks both point to."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, diags_array
from scipy.spatial.distance import cdist

from slid_batch.diarization.evidence import Evidence, by_window
from slid_batch.diarization.vectors import Doubles, Labels, renumbered

_ROUNDS = 4
_BLOCK = 2048
_NEARBY_WINDOWS = 12
_TRACK_WEIGHT, _RIVAL_WEIGHT, _TRACK_DOUBT = 0.35, 0.5, 1.0
_SHARE_WEIGHT = 0.1
_LONE_WEIGHT = 1.25
"""A piece of this weight, a second and a half, can be all that a speaker says."""
_STRAY_SHARE, _STRAY_WEIGHT = 0.008, 4.0


def reassign(pieces: Evidence, labels: Labels, *, fewest: int) -> Labels:
    """Move pieces between speakers. A speaker may lose them all, unless `fewest` needs it."""
    for _ in range(_ROUNDS):
        speakers = pieces.grouped(labels)
        blocks = (slice(start, start + _BLOCK) for start in range(0, len(pieces), _BLOCK))
        bars = np.where(_strays(speakers, fewest), np.inf, 0)
        best = [(_scores(pieces[r], labels[r], speakers) - bars).argmax(axis=1) for r in blocks]
        moved = renumbered(np.concatenate(best))
        if moved.max() + 1 < fewest or np.array_equal(moved, labels):
            break
        labels = moved
    return labels


def _strays(speakers: Evidence, fewest: int) -> NDArray[np.bool_]:
    """Mark speakers of a few seconds in a long recording: among many pieces, some are odd."""
    is_minor = speakers.weights < _STRAY_SHARE * speakers.weights.sum()
    is_stray: NDArray[np.bool_] = is_minor & (speakers.fresh < _STRAY_WEIGHT)
    is_stray[np.argsort(-speakers.weights, kind="stable")[:fewest]] = False
    return is_stray


def _scores(pieces: Evidence, labels: Labels, speakers: Evidence) -> Doubles:
    """Return shape (pieces, speakers). No piece counts as evidence for its own speaker."""
    is_own = labels[:, None] == np.arange(len(speakers))
    weights = pieces.weights[:, None]
    others = np.maximum(speakers.weights - is_own * weights, 1e-3)
    distances = cdist(pieces.means, speakers.means, "sqeuclidean")
    distances *= np.square(speakers.weights / others)
    spreads = 1 / weights + 1 / others

    def company(own: csr_array, theirs: csr_array) -> Doubles:
        shared = (own @ theirs.T).toarray() - is_own * (own * own).sum(axis=1)[:, None]
        return np.asarray(shared / weights)

    together = company(pieces.tracks, speakers.tracks)
    met = company(by_window(pieces.tracks), by_window(speakers.tracks))
    support = together / (together.sum(axis=1, keepdims=True) + _TRACK_DOUBT)
    rivalry = (met - together) / (met + _TRACK_DOUBT)
    likelihoods = _SHARE_WEIGHT * np.log(others) - distances / spreads - np.log(spreads)
    stands_alone = is_own & (weights == speakers.weights) & (weights > _LONE_WEIGHT)
    likelihoods[stands_alone] = np.finfo(float).max  # Finite, so that a stray's bar still holds.
    return np.asarray(likelihoods + _TRACK_WEIGHT * (support - _RIVAL_WEIGHT * rivalry))


def follow_tracks(tracks: csr_array, speakers: Evidence) -> Labels:
    """Return the likeliest speaker of each row of `tracks`, and the next if there is another.

    A voice that is never heard alone in its window goes to whoever says most around that time.
    """
    shares = speakers.tracks @ diags_array(1 / (speakers.tracks.sum(axis=0) + 0.1))
    windows, talk = by_window(tracks), by_window(speakers.tracks)
    count = talk.shape[1]
    lags = np.arange(-min(_NEARBY_WINDOWS, count - 1), min(_NEARBY_WINDOWS, count - 1) + 1)
    nearby = talk @ diags_array(list(0.5 ** np.abs(lags)), offsets=lags, shape=(count, count))
    ranks = []
    for start in range(0, tracks.shape[0], _BLOCK):
        rows = slice(start, start + _BLOCK)
        votes = (tracks[rows] @ shares.T + 1e-3 * windows[rows] @ nearby.T).toarray()
        ranks.append(np.argsort(-votes, axis=1, kind="stable")[:, :2])
    return np.concatenate(ranks)
