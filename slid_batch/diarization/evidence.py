"""What is known about who speaks in groups of pieces: how they sound, and the segmenter's view."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, triu

from slid_batch.diarization.vectors import Doubles, Labels
from slid_batch.speech.segmenter import VOICES

_USUAL_SPREAD, _USUAL_PAIRS = 0.5, 2.0
_REPEAT_DISTANCE, _REPEAT_SAMPLE = 0.3, 2000
_BLOCK = 2048


@dataclass(frozen=True)
class Evidence:
    """One row for each group, which may be a single piece.

    `means` are scaled so that one of weight `w` typically lies at a squared distance of `1 / w`
    from its voice's centre. So no threshold depends on the embedder.
    `fresh` is the part of the weight that does not repeat other pieces.
    """

    means: Doubles
    weights: Doubles
    fresh: Doubles
    tracks: csr_array

    @classmethod
    def of_pieces(
        cls, embeddings: Doubles, weights: Doubles, tracks: csr_array, *, spread: float | None
    ) -> Evidence:
        """`embeddings` are unit vectors. An embedder's unknown `spread` is estimated from them."""
        spread = spread or _spread(embeddings, weights, tracks)
        fresh = weights / _copies(embeddings, spread / weights)
        return cls(embeddings / np.sqrt(spread), weights, fresh, tracks)

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, rows: slice) -> Evidence:
        return Evidence(self.means[rows], self.weights[rows], self.fresh[rows], self.tracks[rows])

    def grouped(self, labels: Labels) -> Evidence:
        """Return a row for each label. Every label up to the highest must occur."""
        members = csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))))
        weights = members @ self.weights
        means = members @ (self.means * self.weights[:, None]) / weights[:, None]
        return Evidence(means, weights, members @ self.fresh, members @ self.tracks)


def by_window(tracks: csr_array) -> csr_array:
    """Add up the columns of each window's voices."""
    layout = tracks.data, tracks.indices // VOICES, tracks.indptr
    windows = csr_array(layout, (tracks.shape[0], tracks.shape[1] // VOICES), copy=True)
    windows.sum_duplicates()
    return windows


def _spread(embeddings: Doubles, weights: Doubles, tracks: csr_array) -> float:
    """Learn how far a voice strays from pieces that share a track. Some are of two: so a median."""
    pairs = triu(tracks @ tracks.T, 1)
    first, second = pairs.coords
    cosines = np.array([embeddings[a] @ embeddings[b] for a, b in zip(first, second, strict=True)])
    spreads = np.r_[(2 - 2 * cosines) / (1 / weights[first] + 1 / weights[second]), _USUAL_SPREAD]
    trust = np.r_[pairs.data, _USUAL_PAIRS]
    return max(float(np.quantile(spreads, 0.5, weights=trust, method="inverted_cdf")), 1e-6)


def _copies(embeddings: Doubles, variances: Doubles) -> Doubles:
    """Estimate how often each piece occurs, as hold messages and advertisements do.

    A sentence that is played fifty times would otherwise be firm evidence of a voice of its own.
    """
    count = len(embeddings)
    sample = np.random.default_rng(0).permutation(count)[:_REPEAT_SAMPLE]
    hits = np.zeros(count)
    hits[sample] = -1  # Each of these will find itself.
    for start in range(0, count, _BLOCK):
        rows = slice(start, start + _BLOCK)
        distances = 2 - 2 * embeddings[rows] @ embeddings[sample].T
        by_chance = variances[rows, None] + variances[sample]
        hits[rows] += (distances < _REPEAT_DISTANCE * by_chance).sum(axis=1)
    return np.asarray(1 + np.maximum(hits, 0) * count / len(sample))
