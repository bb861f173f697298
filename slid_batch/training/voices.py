"""Clusters of voice embeddings, which stand in for speakers who have no label.

Average linkage, because single linkage chains a large corpus into one voice. Its cost is
quadratic, so a large corpus is cut into cells of similar voices and clustered cell by cell. The
clusters are then cut up in another way, several times, to join those that a border had parted.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import csr_array
from scipy.spatial.distance import squareform

from slid_batch.training.feature_files import Indices, Values

# These two are shares of `same_voice`.
_BAR = 1 / 3
_MOST_CHANNEL = 0.9
_LARGEST_CELL = 4000
_USUAL_CELL = 1000
# The bar comes down slowly, so that the parts of a voice meet before any joins a stranger.
_RAISED_BARS = (2.5, 2.5, 2.5, 2, 2, 2, 1.5, 1.5, 1, 1)
# Every point is compared with every centre, so past this the cells are cut again, as a tree.
_MOST_CENTRES = 256
_ROWS_PER_CENTRE = 50
_CENTRE_STEPS = 4
_BATCH = 8192


class Voices(NamedTuple):
    recording_ids: Sequence[str]
    embeddings: Values
    """A row of unit length for each recording."""
    same_voice: float
    """The cosine above which two embeddings are taken for one person."""


FindVoices = Callable[[pa.ChunkedArray], Voices]
"""From the ids of some recordings to the voices of those that can be read."""


def cluster_voices(embeddings: Values, sets: Indices, same_voice: float) -> Indices:
    """Return a cluster for each set of embeddings that is already known to belong together.

    Clusters join at a cosine far below `same_voice`. Two people in one group only make the test a
    little smaller, while one person in two groups could be both trained and tested on.
    """
    points = _mean_rows(_without_channel(embeddings, _MOST_CHANNEL * same_voice), sets)
    return _cluster_means(points, _BAR * same_voice)


def _without_channel(embeddings: Values, most: float) -> Values:
    """Take out what all recordings share, as far as it adds `most` to their cosines.

    A telephone line makes all voices alike. Past `most`, though, what they share is a voice, and
    without it a lone narrator would fall apart into noise.
    """
    mean = embeddings.mean(axis=0, dtype=np.float64)
    share = 1 - np.sqrt(1 - most / max(mean @ mean, most))
    centred: Values = embeddings - (share * mean).astype(np.float32)
    centred /= np.sqrt(np.einsum("ij,ij->i", centred, centred))[:, None]
    return centred


def _cluster_means(points: Values, threshold: float) -> Indices:
    """Cluster in rounds, each on the means of the last round's clusters.

    The product of two means is the mean cosine between their members, so that loses nothing.
    """
    clusters, means = np.arange(len(points)), points
    for seed, raised in enumerate(_RAISED_BARS):
        is_whole = len(means) <= _LARGEST_CELL
        bar = threshold if is_whole else threshold * raised
        merged, count = np.empty(len(means), np.intp), 0
        for cell in _cells(means, np.random.default_rng(seed)):
            merged[cell] = count + _link(means[cell], bar)
            count = merged[cell].max() + 1
        clusters = merged[clusters]
        if is_whole:
            break
        means = _mean_rows(points, clusters)
    return clusters


def _mean_rows(rows: Values, sets: Indices) -> Values:
    weights = (1 / np.bincount(sets)[sets]).astype(np.float32)
    return np.asarray(csr_array((weights, (sets, np.arange(len(rows))))) @ rows)


def _link(points: Values, threshold: float) -> Indices:
    if len(points) == 1:
        return np.zeros(1, np.intp)
    distances = np.maximum(1 - squareform(points @ points.T, checks=False), 0)
    return np.asarray(fcluster(linkage(distances, "average"), 1 - threshold, "distance") - 1)


def _cells(points: Values, random: np.random.Generator) -> Iterator[Indices]:
    """Yield the rows of each cell of similar points, as a few steps of k-means find them."""
    if len(points) <= _LARGEST_CELL:
        yield np.arange(len(points))
        return
    count = min(len(points) // _USUAL_CELL, _MOST_CENTRES)
    sample = points[random.choice(len(points), count * _ROWS_PER_CENTRE, replace=False)]
    centres = sample[:count]
    for _ in range(_CENTRE_STEPS):
        centres = _mean_rows(sample, pd.factorize(_nearest(sample, centres))[0])
    homes = _nearest(points, centres)
    for cell in pd.Series(homes).groupby(homes).indices.values():
        # Points that k-means cannot part, such as copies, must not be cut again for ever.
        if count == _MOST_CENTRES and len(cell) <= len(points) / 2:
            yield from (cell[rows] for rows in _cells(points[cell], random))
        else:
            yield from np.array_split(cell, -(-len(cell) // _LARGEST_CELL))


def _nearest(points: Values, centres: Values) -> Indices:
    directions = (centres / np.linalg.norm(centres, axis=1, keepdims=True)).T
    batches = (points[start : start + _BATCH] for start in range(0, len(points), _BATCH))
    return np.concatenate([(batch @ directions).argmax(axis=1) for batch in batches])
