"""Training on more rows than a worker holds: shuffle them on the cluster, then learn by blocks."""

import math
import uuid
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from operator import getitem
from typing import Any, Self, cast

import dask.array as da
import numpy as np
from dask_ml.wrappers import Incremental
from distributed import Client, Future
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from slid_batch.training.classical import Streaming
from slid_batch.training.dataset import Dataset
from slid_batch.training.feature_files import Indices, Layout, Mask, Values
from slid_batch.training.sampling import CHUNK_BYTES, Sample, Take, plan_chunks, read_takes

_MOST_PILES = 32
_ROWS_PER_STEP = 16_384


def shuffled_blocks(
    data: Dataset, chosen: Mask, client: Client, *, seed: int
) -> list[Future[Values]]:
    """Return the chosen recordings' rows in blocks, with the label's code as a last column.

    A file holds one language and few speakers, and a model forgets what it has not seen lately. So
    every block gets an equal share of every chunk of files. Workers spill these to their disks.
    """
    quotas, codes = data.recordings.segments * chosen, data.codes[chosen]
    hands, first = [], 0
    for takes in plan_chunks(data.recordings, quotas):
        last = first + sum(int(np.count_nonzero(take.quotas)) for take in takes)
        hands.append(client.submit(_read, takes, data.layout, codes[first:last], pure=False))
        first = last
    blocks = math.ceil(quotas.sum() * (data.layout.width + 1) * 4 / CHUNK_BYTES)
    return _shuffle(hands, blocks, [seed], client)


def _read(takes: Sequence[Take], layout: Layout, codes: Indices) -> Values:
    counts = np.concatenate([take.quotas[take.quotas > 0] for take in takes])
    return np.column_stack([read_takes(takes, layout), codes.astype(np.float32).repeat(counts)])


def _shuffle(
    hands: Sequence[Future[Values]], blocks: int, seed: Sequence[int], client: Client
) -> list[Future[Values]]:
    """Deal the rows of `hands` out to `blocks` blocks, or a few more.

    Dealing straight to many blocks would make a piece for each pair of a hand and a block. So the
    rows go to a few piles, and each pile is shuffled in turn.
    """
    is_last = blocks <= _MOST_PILES
    piles = blocks if is_last else min(math.ceil(blocks / _MOST_PILES), _MOST_PILES)
    # Rows that are in memory move on before more are read, or each step would spill them again.
    submit = partial(client.submit, priority=1)
    dealt = []
    for number, hand in enumerate(hands):
        cut = submit(_deal, hand, piles, [*seed, number])
        dealt.append([submit(getitem, cut, pile, priority=2) for pile in range(piles)])
    name, shuffled = f"block-{uuid.uuid4().hex}", []
    for pile, pieces in enumerate(zip(*dealt, strict=True)):
        if is_last:
            shuffled.append(submit(np.concatenate, pieces, key=(name, pile, 0)))
        else:
            # As many pieces as there are piles make a hand of the old size.
            runs = (pieces[start : start + piles] for start in range(0, len(pieces), piles))
            joined = [submit(np.concatenate, run) for run in runs]
            shuffled += _shuffle(joined, math.ceil(blocks / piles), [*seed, pile], client)
    return shuffled


def _deal(rows: Values, piles: int, seed: Sequence[int]) -> list[Values]:
    # With blanks to fill the last turn, the odd rows do not always go to the first piles.
    places = np.random.default_rng(seed).permutation(math.ceil(len(rows) / piles) * piles)
    return [rows[own[own < len(rows)]] for own in np.argsort(places).reshape(-1, piles).T]


def _as_arrays(blocks: Sequence[Future[Values]], width: int) -> Iterator[da.Array]:
    """Yield the blocks of each pile as an array, under the keys that they already have.

    To order one chain of tasks through all the blocks, Dask would take the square of their number.
    """
    for name, own in groupby(blocks, lambda block: cast(tuple[str, int, int], block.key)[0]):
        graph = {block.key: block for block in own}
        yield da.Array(graph, name, ((math.nan,) * len(graph), (width,)), np.float32)


def fit_streaming(
    plan: Streaming,
    sample: Sample,
    blocks: Sequence[Future[Values]],
    client: Client,
    *,
    labels: int,
    seed: int,
) -> Pipeline:
    front = client.submit(plan.pipeline[:-1].fit, sample.values, pure=False).result()
    learner = _BlockLearner(FrozenEstimator(front), plan.pipeline[-1], labels, seed)
    incremental = Incremental(learner, scoring="accuracy", random_state=seed)
    with client.as_current():
        for _ in range(plan.epochs):
            for array in _as_arrays(blocks, front.n_features_in_ + 1):
                incremental.partial_fit(array)
    return Pipeline([*front.steps, (plan.pipeline.steps[-1][0], incremental.estimator_.classifier)])


class _BlockLearner(BaseEstimator):  # type: ignore[misc]
    """Transforms a block inside the step that learns from it.

    As tasks of their own, transforms would run ahead of the learner and fill the workers.
    """

    def __init__(self, front: Any, classifier: Any, labels: int, seed: int) -> None:
        self.front, self.classifier, self.labels, self.seed = front, classifier, labels, seed

    def fit(self, rows: Values, _: object = None) -> Self:
        order = np.random.default_rng(self.seed).permutation(len(rows))
        for step in np.array_split(order, math.ceil(len(order) / _ROWS_PER_STEP)):
            inputs, codes = self.front.transform(rows[step, :-1]), rows[step, -1].astype(np.intp)
            self.classifier.partial_fit(inputs, codes, classes=np.arange(self.labels))
        return self

    partial_fit = fit
