"""Training on more rows than a worker holds: shuffle them on the cluster, then learn by blocks."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import dask.array as da
import numpy as np
from dask.delayed import delayed
from dask_ml.wrappers import Incremental
from distributed import Client
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from slid_batch.training.classical import Streaming
from slid_batch.training.dataset import Dataset
from slid_batch.training.feature_files import Indices, Layout, Mask, Values
from slid_batch.training.sampling import CHUNK_BYTES, Sample, Take, plan_chunks, read_takes

_PADDING = -1
_ROWS_PER_STEP = 16_384


def shuffled_blocks(data: Dataset, chosen: Mask, client: Client, *, seed: int) -> da.Array:
    """Return the chosen recordings' rows in blocks, with the label's code as a last column.

    A file holds one language and few speakers, and a model forgets what it has not seen lately. So
    every chunk of files deals its rows out to all the blocks. Workers spill these to their disks.
    """
    layout = data.layout
    quotas, codes = data.recordings.segments * chosen, data.codes[chosen]
    width = layout.width + 1
    blocks = math.ceil(quotas.sum() * width * 4 / CHUNK_BYTES)
    hands, first = [], 0
    for number, takes in enumerate(plan_chunks(data.recordings, quotas)):
        counts = np.concatenate([take.quotas[take.quotas > 0] for take in takes])
        shape = math.ceil(counts.sum() / blocks), blocks, width
        deal = partial(_deal, takes, layout, codes[first : first + len(counts)], shape)
        hands.append(da.from_delayed(delayed(deal)([seed, number]), shape, np.float32))
        first += len(counts)
    # Peer to peer, the exchange goes through the workers' disks in bounded memory.
    dealt = da.concatenate(hands).rechunk((-1, 1, -1), method="p2p")
    shuffled: da.Array = client.persist(da.concatenate([dealt[:, n] for n in range(blocks)]))
    return shuffled


def _deal(
    takes: Sequence[Take],
    layout: Layout,
    codes: Indices,
    shape: tuple[int, int, int],
    seed: Sequence[int],
) -> Values:
    values = read_takes(takes, layout)
    rows = np.full((shape[0] * shape[1], shape[2]), _PADDING, np.float32)
    places = np.random.default_rng(seed).permutation(len(rows))[: len(values)]
    counts = np.concatenate([take.quotas[take.quotas > 0] for take in takes])
    rows[places, :-1], rows[places, -1] = values, np.repeat(codes, counts)
    return rows.reshape(shape)


def real_rows(block: Values) -> Indices:
    """Return the rows of one of `shuffled_blocks` that are not padding."""
    return np.flatnonzero(block[:, -1] != _PADDING)


def fit_streaming(
    plan: Streaming, sample: Sample, blocks: da.Array, client: Client, *, labels: int, seed: int
) -> Pipeline:
    front = client.submit(plan.pipeline[:-1].fit, sample.values, pure=False).result()
    learner = _BlockLearner(FrozenEstimator(front), plan.pipeline[-1], labels, seed)
    incremental = Incremental(learner, scoring="accuracy", random_state=seed)
    with client.as_current():
        for _ in range(plan.epochs):
            incremental.partial_fit(blocks)
    return Pipeline([*front.steps, (plan.pipeline.steps[-1][0], incremental.estimator_.classifier)])


class _BlockLearner(BaseEstimator):  # type: ignore[misc]
    """Transforms a block inside the step that learns from it.

    As tasks of their own, transforms would run ahead of the learner and fill the workers.
    """

    def __init__(self, front: Any, classifier: Any, labels: int, seed: int) -> None:
        self.front, self.classifier, self.labels, self.seed = front, classifier, labels, seed

    def fit(self, rows: Values, _: object = None) -> Self:
        order = np.random.default_rng(self.seed).permutation(real_rows(rows))
        for step in np.array_split(order, math.ceil(len(order) / _ROWS_PER_STEP)):
            inputs, codes = self.front.transform(rows[step, :-1]), rows[step, -1].astype(np.intp)
            self.classifier.partial_fit(inputs, codes, classes=np.arange(self.labels))
        return self

    partial_fit = fit
