"""Sending tasks through Dask bags, a window of them at a time."""

from __future__ import annotations

import logging
import math
import queue
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from slid_batch.errors import SlidError

if TYPE_CHECKING:
    from distributed import Client, Future

Task = TypeVar("Task")
Shared = TypeVar("Shared")
Answer = TypeVar("Answer")

_log = logging.getLogger(__name__)
_SLOTS_TO_COME = 16
# Enough that an adaptive cluster sees the need to grow, and few enough to keep the graph small.
_LEAST_WINDOW, _TASKS_PER_SLOT = 1000, 4
_LOOK_SECONDS, _WARN_SECONDS = 2, 300
_ATTEMPTS = 4
_NO_WORKERS = "the cluster has no workers, or all have paused for lack of memory"


def count_slots(client: Client) -> int:
    """Return how many tasks the cluster runs at once; an adaptive one may have no worker yet."""
    return sum(client.nthreads().values()) or _SLOTS_TO_COME


def run_tasks(
    client: Client,
    function: Callable[[Task, Shared], Answer],
    tasks: Sequence[Task],
    shared: Shared,
    *,
    deadline: float = math.inf,
) -> Iterator[tuple[Task, Answer | None]]:
    """Yield each task with its answer as it ends, or with None if its workers kept dying.

    Tasks start in their order, and a deque of them may grow meanwhile. Each partition of a bag is
    its own future, so one task's fate never decides another's. After `deadline`, a cluster that
    has no worker is not waited for.
    """
    from distributed import KilledWorker

    waiting = tasks if isinstance(tasks, deque) else deque(tasks)
    flight: _Flight[Task] = _Flight(client, _Bound(function, shared))
    try:
        while flight.tasks or waiting:
            flight.fill(waiting)
            if not (future := flight.next_done(deadline)):
                return
            try:
                [answer] = future.result()
            except KilledWorker:
                answer = None
            yield flight.tasks.pop(future), answer
            future.release()
    finally:
        if flight.tasks and client.status == "running":
            client.cancel(list(flight.tasks))


def run_all(
    client: Client,
    function: Callable[[Task, Shared], Answer],
    tasks: Sequence[Task],
    shared: Shared,
    *,
    deadline: float = math.inf,
) -> Iterator[tuple[Task, Answer]]:
    """Run tasks that have no reason to kill a worker, again if one dies under them."""
    for _ in range(_ATTEMPTS):
        lost, ended = [], 0
        for task, answer in run_tasks(client, function, tasks, shared, deadline=deadline):
            ended += 1
            if answer is None:
                lost.append(task)
            else:
                yield task, answer
        if ended < len(tasks):
            raise SlidError(f"the run's time ran out, and {_NO_WORKERS}. Finished work is saved.")
        if not (tasks := lost):
            return
    raise workers_keep_dying()


def workers_keep_dying() -> SlidError:
    return SlidError(
        "workers keep dying, and no file is the cause. See their logs, and give them more memory."
    )


class _Flight(Generic[Task]):
    """The tasks that the scheduler has."""

    def __init__(self, client: Client, function: Callable[[Task], object]) -> None:
        self.tasks: dict[Future[Any], Task] = {}
        self._client, self._function = client, function
        self._done: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()
        self._slots, self._sent = count_slots(client), 0
        # A cluster that starts its own workers is given time to.
        self._warned = -math.inf if client.cluster is None else time.monotonic()

    def fill(self, waiting: deque[Task]) -> None:
        import dask.bag
        from distributed import futures_of

        window = max(_LEAST_WINDOW, _TASKS_PER_SLOT * self._slots)
        while waiting and len(self.tasks) <= window * 3 // 4:
            # Dask keeps no order within a bag, so the first bags are small.
            size = min(max(self._slots, self._sent // 2), window // 4, len(waiting))
            batch = [waiting.popleft() for _ in range(size)]
            bag = dask.bag.from_sequence(batch, partition_size=1).map(self._function)
            for future in futures_of(self._client.persist(bag, priority=-self._sent)):
                self.tasks[future] = batch[future.key[1]]
                future.add_done_callback(self._done.put)
            self._sent += size

    def next_done(self, deadline: float) -> Future[Any] | None:
        """Wait for a task. Give up only if the deadline has passed, and there is no worker."""
        while True:
            try:
                return self._done.get(timeout=_LOOK_SECONDS)
            except queue.Empty:
                slots = sum(self._client.nthreads().values())
            self._slots = slots or self._slots
            if slots and not self._are_all_paused():
                continue
            if time.time() >= deadline:
                return None
            if self._is_time_to_warn():
                _log.warning("%s; waiting for them", _NO_WORKERS)

    def _are_all_paused(self) -> bool:
        workers = self._client.scheduler_info(n_workers=-1).get("workers", {}).values()
        return {worker["status"] for worker in workers} == {"paused"}

    def _is_time_to_warn(self) -> bool:
        is_time = time.monotonic() - self._warned > _WARN_SECONDS
        self._warned = time.monotonic() if is_time else self._warned
        return is_time


class _Bound:
    """A function and what its tasks share, as one value that Dask never searches."""

    def __init__(self, function: Callable[[Any, Any], object], shared: object) -> None:
        self._function, self._shared = function, shared
        self.__name__ = function.__name__.strip("_")

    def __call__(self, task: object) -> object:
        return self._function(task, self._shared)

    def __dask_tokenize__(self) -> str:
        """Never equal to another's: a task that is sent again must run again."""
        return uuid.uuid4().hex
