"""The published k-means method. It needs no model, and is far less accurate than the default."""

import numpy as np
from sklearn.cluster import KMeans

from slid_batch.audio.samples import SAMPLE_RATE, Floats, Samples
from slid_batch.diarization.result import LEAST_SPEECH, Diarization
from slid_batch.diarization.stretches import find_stretches, mean_mfccs
from slid_batch.diarization.vectors import Labels, renumbered, unit
from slid_batch.speech.runs import length_of

_FIRST_COUNT = 6
_EVEN_SPACING = 0.4, 0.6
_LEAST_SEPARATION = 1.1
_LEAST_STRETCHES = 5
_LONGEST_PAUSE = SAMPLE_RATE // 2
_STARTS, _SPHERICAL_ROUNDS = 3, 50


def diarize_by_kmeans(
    samples: Samples,
    *,
    fewest: int = 1,
    most: int | None = None,
    spherical: bool = False,
    deltas: bool = False,
) -> Diarization:
    """Cluster the stretches between silences. A bound that the count breaks becomes the count.

    There are fewer than `fewest` speakers only if there are fewer different stretches.
    """
    stretches = find_stretches(samples)
    if length_of(stretches) <= LEAST_SPEECH:
        return Diarization.empty()
    points = mean_mfccs(samples, stretches, deltas=deltas)
    points = unit(points) if spherical else points
    if fewest == most:
        labels = cluster(points, fewest, spherical=spherical)
    else:
        labels = split_recursively(points, spherical=spherical)
        found = int(labels.max()) + 1
        if (allowed := min(max(found, fewest), most or len(points))) != found:
            labels = cluster(points, allowed, spherical=spherical)
    # Only neighbours join: a turn that ran over another speaker's stretch would claim an overlap.
    goes_on = (np.diff(labels) == 0) & (stretches[1:, 0] - stretches[:-1, 1] <= _LONGEST_PAUSE)
    stretches[:-1, 1][goes_on] = stretches[1:, 0][goes_on]
    return Diarization.joining(stretches, labels, pause=0)


def cluster(points: Floats, count: int, *, spherical: bool) -> Labels:
    """Label the points by k-means. The spherical kind takes unit vectors, and compares cosines."""
    count = min(count, len(np.unique(points, axis=0)))
    labels = renumbered(KMeans(count, n_init=_STARTS, random_state=0).fit_predict(points))
    for _ in range(_SPHERICAL_ROUNDS if spherical else 0):
        nearest = (points @ unit(_centroids(points, labels)).T).argmax(axis=1)
        if np.array_equal(nearest, labels) or len(np.unique(nearest)) < count:
            break
        labels = nearest
    return labels


def count_speakers(points: Floats, *, spherical: bool) -> int:
    """Lower the count until the centroids are evenly spaced. Two always are."""
    for count in range(_FIRST_COUNT, 2, -1):
        centroids = _centroids(points, cluster(points, count, spherical=spherical))
        if len(centroids) == count and is_evenly_spaced(
            unit(centroids) if spherical else centroids
        ):
            return count
    return 2


def is_evenly_spaced(centroids: Floats) -> bool:
    """Compare the two gaps of every three neighbours along the first principal axis."""
    centred = centroids - centroids.mean(axis=0)
    axis = np.linalg.svd(centred, full_matrices=False).Vh[0]
    gaps = np.linalg.norm(np.diff(centred[np.argsort(centred @ axis)], axis=0), axis=1)
    shares = gaps[:-1] / (gaps[:-1] + gaps[1:])
    return bool(np.all((_EVEN_SPACING[0] < shares) & (shares < _EVEN_SPACING[1])))


def split_recursively(points: Floats, *, spherical: bool) -> Labels:
    """Halve each part that counts more than two speakers; one that counts two, one last time."""
    labels = np.zeros(len(points), np.int64)
    waiting = [np.arange(len(points))]
    while waiting:
        part = waiting.pop()
        halves = cluster(points[part], 2, spherical=spherical)
        if _are_apart(points[part], halves):
            labels[part[halves == 1]] = labels.max() + 1
            if count_speakers(points[part], spherical=spherical) > 2:
                waiting += [part[halves == 0], part[halves == 1]]
    return labels


def _are_apart(points: Floats, halves: Labels) -> bool:
    """The count rule never answers one. So halves must lie further apart than they are wide."""
    if np.bincount(halves, minlength=2).min() < _LEAST_STRETCHES:
        return False
    centroids = _centroids(points, halves)
    radius = np.sqrt(np.square(points - centroids[halves]).sum(axis=1).mean())
    return bool(np.linalg.norm(centroids[0] - centroids[1]) > _LEAST_SEPARATION * radius)


def _centroids(points: Floats, labels: Labels) -> Floats:
    return np.stack([points[labels == label].mean(axis=0) for label in range(labels.max() + 1)])
