"""One bad file costs one file: finding the one that crashes or hangs its worker.

A task that finds its own trail knows that an earlier try died, and returns at once. Its shard is
sent again, now leaving word of each file. The file that it then dies at is a suspect. The others go
on, and each suspect is tried alone at the end, so that a neighbour's crash is never laid to it.
"""

from __future__ import annotations

import itertools
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from slid_batch.engine import dispatch
from slid_batch.engine.shards import Shard
from slid_batch.engine.stage import Result
from slid_batch.engine.watch import Supervision, Trail, Watch, watching

if TYPE_CHECKING:
    from distributed import Client

Answer = TypeVar("Answer")

_VERDICTS = {
    "crash": Result("failed", "it crashes the worker, or needs more memory than a worker has"),
    "hang": Result("failed", "it hangs the worker"),
    "stall": Result("deferred", "its download stalled"),
}
_CRASHES_ALONE = 2
_SUSPECTS_BETWEEN_CHECKS = 16
_MOST_UNEXPLAINED_DEATHS = 20


class Culprit(NamedTuple):
    """What stands for the answer of a shard of one file that no worker survives."""

    result: Result


@dataclass
class Isolation(Generic[Answer]):
    """`check_health` raises if workers die of something other than their files."""

    client: Client
    function: Callable[[Shard, Any, Watch], Answer]
    shared: object
    supervision: Supervision
    check_health: Callable[[], None] = lambda: None

    def __post_init__(self) -> None:
        self._attempts = itertools.count(1)
        self._unexplained: Counter[int] = Counter()

    def run(self, shards: Sequence[Shard]) -> Iterator[tuple[Shard, Answer | Culprit]]:
        """Yield the shards, or pieces of them. What the deadline cuts off is not yielded."""
        waiting, suspects = deque(shards), []
        for shard, outcome in self._try(waiting):
            if not isinstance(outcome, Trail):
                yield shard, outcome
            elif outcome.position is None:
                waiting.append(self._piece(shard, 0, len(shard)))
            else:
                edges = (0, outcome.position, outcome.position + 1, len(shard))
                before, suspect, after = (self._piece(shard, *s) for s in itertools.pairwise(edges))
                waiting += filter(len, (before, after))
                suspects.append(suspect)
                if not len(suspects) % _SUSPECTS_BETWEEN_CHECKS:
                    self.check_health()
        if suspects and not self.supervision.is_late:
            self.check_health()
        for suspect in suspects:
            yield from self._try_alone(suspect)

    def _try_alone(self, suspect: Shard) -> Iterator[tuple[Shard, Answer | Culprit]]:
        waiting, crashes = deque([suspect]), 0
        for shard, outcome in self._try(waiting):
            if not isinstance(outcome, Trail):
                yield shard, outcome
                continue
            crashes += outcome.position is not None
            if outcome.cause != "crash" or crashes == _CRASHES_ALONE:
                yield shard, Culprit(_VERDICTS[outcome.cause])
            else:
                waiting.append(self._piece(shard, 0, 1))

    def _try(self, waiting: deque[Shard]) -> Iterator[tuple[Shard, Answer | Trail]]:
        task, deadline = _Task(self.function, self.supervision), self.supervision.deadline
        for shard, answer in dispatch.run_tasks(
            self.client, task, waiting, self.shared, deadline=deadline
        ):
            if answer is not None:
                self._unexplained.pop(shard.batch, None)
                yield from ((shard, each) for each in answer)
                continue
            trail = self.supervision.trail_of(shard)
            if trail and trail.position is None:
                self._unexplained[shard.batch] += 1
                if self._unexplained[shard.batch] > _MOST_UNEXPLAINED_DEATHS:
                    raise dispatch.workers_keep_dying()
            yield shard, trail or Trail()

    def _piece(self, shard: Shard, start: int, stop: int) -> Shard:
        start, stop = shard.start + start, shard.start + stop
        return replace(shard, start=start, stop=stop, attempt=next(self._attempts))


class _Task(Generic[Answer]):
    """Gives a list of the answer, an empty one if it is too late, or None after a death."""

    def __init__(
        self, function: Callable[[Shard, Any, Watch], Answer], supervision: Supervision
    ) -> None:
        self._function, self._supervision = function, supervision
        self.__name__ = function.__name__

    def __call__(self, shard: Shard, shared: object) -> list[Answer] | None:
        if self._supervision.is_late:
            return []
        if self._supervision.trail_of(shard):
            return None
        with watching(shard, self._supervision) as watch:
            return [self._function(shard, shared, watch)]
