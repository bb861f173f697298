"""Sending shards through a Dask bag, and finding the file that kills its worker."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from slid_batch.engine import worker
from slid_batch.engine.shards import Shard
from slid_batch.engine.stage import Stage
from slid_batch.engine.worker import Job, Receipt
from slid_batch.errors import SlidError

if TYPE_CHECKING:
    from distributed import Client

Task = TypeVar("Task")

_log = logging.getLogger(__name__)
_SLOTS_TO_COME = 16


def count_slots(client: Client) -> int:
    """Return how many tasks the cluster runs at once; an adaptive one may have no worker yet."""
    slots: int = sum(client.nthreads().values())
    if not slots:
        _log.warning("the cluster has no workers yet; waiting for them")
    return slots or _SLOTS_TO_COME


def prepare_workers(client: Client, stages: Sequence[Stage]) -> None:
    """Have the workers load their models, so that one that cannot does no harm."""
    loading = [
        client.submit(worker.prepare, stages, workers=address, allow_other_workers=True, pure=False)
        for address in list(client.nthreads()) or [None]
    ]
    client.gather(loading)


def run_tasks(
    client: Client, function: Callable[[Task, Job], Receipt], tasks: Sequence[Task], job: Job
) -> Iterator[tuple[Task, Receipt | None]]:
    """Yield each task with its receipt as it ends, or with None if its workers kept dying.

    Each partition of the bag is its own future, so one task's fate never decides another's.
    """
    import dask.bag
    from distributed import KilledWorker, as_completed, futures_of

    bag = dask.bag.from_sequence(tasks, partition_size=1).map(_Bound(function, job))
    futures = futures_of(client.persist(bag))
    pending: dict[Any, Task] = {future.key: tasks[future.key[1]] for future in futures}
    try:
        for future in as_completed(futures, loop=client.loop):
            try:
                [receipt] = future.result()
            except KilledWorker:
                receipt = None
            yield pending.pop(future.key), receipt
            future.release()
    finally:
        if pending and client.status == "running":
            client.cancel([future for future in futures if future.key in pending])


def process_shards(
    client: Client, shards: Sequence[Shard], job: Job
) -> Iterator[tuple[Shard, Receipt]]:
    """Process every shard. One whose workers die is run alone, and halved down to the culprit."""
    suspects = []
    for shard, receipt in run_tasks(client, worker.process, shards, job):
        if receipt:
            yield shard, receipt
        else:
            suspects.append(shard)
    while suspects:
        shard = suspects.pop()
        [(_, receipt)] = run_tasks(client, worker.process, [shard], job)
        if receipt is None and len(shard) > 1:
            suspects += shard.halves()
            continue
        if receipt is None:
            [(_, receipt)] = run_tasks(client, worker.record_crash, [shard], job)
        yield shard, expect(receipt)


def expect(receipt: Receipt | None) -> Receipt:
    if receipt is None:
        raise SlidError("workers keep dying. See their logs, and give them more memory.")
    return receipt


class _Bound:
    """A function and its job as one opaque value, which Dask pickles once and never searches."""

    def __init__(self, function: Callable[[Any, Job], Receipt], job: Job) -> None:
        self._function, self._job = function, job
        self.__name__ = function.__name__

    def __call__(self, task: Any) -> Receipt:
        return self._function(task, self._job)
