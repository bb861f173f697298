"""K-means and Ward clustering of standardised rows, and how well the clusters hold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from sklearn.cluster import KMeans
from sklearn.metrics import euclidean_distances, silhouette_score

from slid_batch.evaluation.metrics import Codes
from slid_batch.evaluation.projection import Matrix

Points = NDArray[np.float32]

# Ward and the silhouette need the distance between every two rows, so they take samples.
WARD_ROWS = 6000
_SILHOUETTE_ROWS = 4000
_DENDROGRAM_ROWS = 1000
_RESTARTS = 4


@dataclass(frozen=True)
class Clustering:
    centres: Points
    clusters: Codes
    """The cluster of each row that it was fitted on. Cluster 0 is the largest."""
    inertia: float
    """The mean squared distance from a row to its cluster's centre."""
    silhouette: float | None = None
    """None before `with_silhouettes`, and where it is not defined."""


def fit_kmeans(points: Points, count: int, seed: int) -> Clustering:
    clusters = KMeans(count, n_init=_RESTARTS, random_state=seed).fit_predict(points)
    return _describe(points, clusters)


def cut_ward(points: Points, tree: Matrix, count: int, seed: int) -> Clustering:
    fit = _describe(points, fcluster(tree, count, "maxclust"))
    return with_silhouettes(points, [fit], seed)[0]


def with_silhouettes(points: Points, fits: Sequence[Clustering], seed: int) -> list[Clustering]:
    """Score several clusterings of `points` together: most of the cost is in the distances."""
    rows = some_rows(len(points), _SILHOUETTE_ROWS, seed)
    distances = euclidean_distances(points[rows])

    def silhouette(clusters: Codes) -> float | None:
        if not 1 < len(np.unique(clusters)) < len(rows):
            return None
        return float(silhouette_score(distances, clusters, metric="precomputed"))

    return [replace(fit, silhouette=silhouette(fit.clusters[rows])) for fit in fits]


def dendrogram_tree(points: Points, seed: int) -> Matrix:
    return ward_tree(points[some_rows(len(points), _DENDROGRAM_ROWS, seed)])


def elbow(inertias: Mapping[int, float]) -> int:
    """Return the count at which the curve sags furthest below the line between its ends."""
    counts, heights = np.array(list(inertias)), np.array(list(inertias.values()))
    return int(counts[np.argmax(np.interp(counts, counts[[0, -1]], heights[[0, -1]]) - heights)])


def nearest_centres(points: Points, centres: Points) -> Codes:
    return np.asarray((points @ centres.T - np.square(centres).sum(axis=1) / 2).argmax(axis=1))


def purity(counts: pd.DataFrame) -> float | None:
    """Return the share of segments that have their cluster's commonest label.

    `counts` has a row for each `cluster` and label, with its `segments`.
    """
    if counts.empty:
        return None
    return float(counts.groupby("cluster")["segments"].max().sum() / counts["segments"].sum())


def some_rows(count: int, most: int, seed: int) -> Codes:
    return np.sort(np.random.default_rng(seed).permutation(count)[:most])


def ward_tree(points: Points) -> Matrix:
    # At hundreds of columns a matrix product is many times faster than SciPy's own distances.
    return np.asarray(linkage(squareform(euclidean_distances(points), checks=False), "ward"))


def _describe(points: Points, clusters: Codes) -> Clustering:
    _, clusters, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    clusters = np.argsort(np.argsort(-sizes, kind="stable"))[clusters]
    centres, squares = np.empty((len(sizes), points.shape[1]), np.float32), 0.0
    for cluster in range(len(sizes)):
        members = points[clusters == cluster]
        centres[cluster] = members.mean(axis=0, dtype=np.float64)
        squares += float(np.square(members - centres[cluster]).sum(dtype=np.float64))
    return Clustering(centres, clusters, squares / len(points))
