"""Agglomerative clustering that weighs a difference of voice by how much speech supports it."""

import numpy as np

from slid_batch.diarization.evidence import Evidence, by_window
from slid_batch.diarization.vectors import Doubles, Labels, renumbered

_BLOCK = 400
_DRIFT = 0.15
"""The squared distance between two stretches of one voice, however long they are."""
# Past the upper bound, more speech would only prove that a voice has moods, or two languages.
_WEIGHT_BOUNDS = 0.5, 15.0
# Only the changes of voice that the segmenter hears are evidence, as it misses many.
_APART_WEIGHT, _SEGMENTER_DOUBT = 0.5, 2.0


def merge(evidence: Evidence, *, threshold: float, fewest: int, most: int | None) -> Labels:
    """Label the rows, merging while a pair's cost is under `threshold` or there are too many.

    Many rows are first thinned out block by block, so the time is linear in their number.
    """
    block = max(_BLOCK, 4 * fewest)
    if len(evidence) <= block:
        return _merge_all(evidence, threshold, fewest, most or len(evidence))
    parts, count = [], 0
    for start in range(0, len(evidence), block):
        part = _merge_all(evidence[start : start + block], threshold, block // 4, block // 2)
        parts.append(count + part)
        count += part.max() + 1
    labels = np.concatenate(parts)
    return merge(evidence.grouped(labels), threshold=threshold, fewest=fewest, most=most)[labels]


def _merge_all(evidence: Evidence, threshold: float, fewest: int, most: int) -> Labels:
    means, weights, fresh = evidence.means.copy(), evidence.weights.copy(), evidence.fresh.copy()
    together, met = ((m @ m.T).toarray() for m in (evidence.tracks, by_window(evidence.tracks)))
    labels, is_gone = np.arange(len(means)), np.zeros(len(means), bool)

    def costs_of(row: int) -> Doubles:
        """The squared distance to each other group, over that which one voice would show."""
        squares, doubts = np.vecdot(means, means), 1 / np.clip(fresh, *_WEIGHT_BOUNDS)
        distances = squares - 2 * means @ means[row] + squares[row]
        costs: Doubles = distances / (_DRIFT + doubts[row] + doubts)
        costs *= np.exp(_APART_WEIGHT * (met[row] - together[row]) / (met[row] + _SEGMENTER_DOUBT))
        costs[is_gone] = costs[row] = np.inf
        return costs

    costs = np.stack([costs_of(row) for row in range(len(means))])
    for count in range(len(means), fewest, -1):
        kept, gone = divmod(int(costs.argmin()), len(costs))
        if count <= most and costs[kept, gone] > threshold:
            break
        means[kept] += (means[gone] - means[kept]) * weights[gone] / (weights[kept] + weights[gone])
        for sums in (weights, fresh, together, together.T, met, met.T):
            sums[kept] += sums[gone]
        labels[labels == gone], is_gone[gone] = kept, True
        costs[gone] = costs[:, gone] = np.inf
        costs[kept] = costs[:, kept] = costs_of(kept)
    return renumbered(labels)
