"""What is known about who speaks in groups of pieces: how they sound, and the segmenter's view."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, eye_array, kron, triu

from slid_batch.diarization.vectors import Doubles, Labels
from slid_batch.speech.segmenter import VOICES

_USUAL_SPREAD, _USUAL_PAIRS = 0.4, 2.0


@dataclass(frozen=True)
class Evidence:
    """One row for each group, which may be a single piece.

    `means` are scaled so that one second of a voice lies, on average, at a squared distance of 1
    from that voice's centre. So no threshold depends on the embedder, or on the line's quality.
    """

    means: Doubles
    seconds: Doubles
    tracks: csr_array

    @classmethod
    def of_pieces(cls, embeddings: Doubles, seconds: Doubles, tracks: csr_array) -> Evidence:
        """Learn how far a voice strays from the pieces that share a track."""
        pairs = triu(tracks @ tracks.T, 1).tocoo()
        first, second = pairs.coords
        spreads = np.array(
            [2 - 2 * embeddings[a] @ embeddings[b] for a, b in zip(first, second, strict=True)]
        ) / (1 / seconds[first] + 1 / seconds[second])
        spread = np.average(np.r_[spreads, _USUAL_SPREAD], weights=np.r_[pairs.data, _USUAL_PAIRS])
        return cls(embeddings / np.sqrt(spread), seconds, tracks)

    def __len__(self) -> int:
        return len(self.seconds)

    def __getitem__(self, rows: slice) -> Evidence:
        return Evidence(self.means[rows], self.seconds[rows], self.tracks[rows])

    def grouped(self, labels: Labels) -> Evidence:
        """Return a row for each label. Every label up to the highest must occur."""
        members = membership(labels)
        seconds = members @ self.seconds
        sums = members @ (self.means * self.seconds[:, None])
        return Evidence(sums / seconds[:, None], seconds, members @ self.tracks)


def membership(labels: Labels) -> csr_array:
    """Return shape (labels, rows), with a 1 for each row under its label."""
    return csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))))


def by_window(tracks: csr_array) -> csr_array:
    """Add up the columns of each window's voices."""
    return tracks @ kron(eye_array(tracks.shape[1] // VOICES), np.ones((VOICES, 1)), "csr")
