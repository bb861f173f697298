"""One bad file costs one file: finding the one that crashes or hangs its worker.

A task that finds its own trail knows that an earlier try died, and returns at once. Its shard is
sent again, now leaving word of each file. The file that it then dies at is a suspect. The others go
on, and each suspect is tried alone at the end, so that a neighbour's crash is never laid to it.
"""

from __future__ import annotations

import itertools
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterator, Sequence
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
    "stall": Result("deferred", "its storage stopped answering"),
}
_CRASHES_ALONE = 2
_DEATHS_BETWEEN_CHECKS = 16
_MOST_UNEXPLAINED_DEATHS = 20


class Culprit(NamedTuple):
    """What stands for the answer of a shard of one file or stretch that no worker survives."""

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
        waiting = deque(shards)
        while waiting and not self.supervision.is_late:
            suspects = yield from self._try_together(waiting)
            if suspects and not self.supervision.is_late:
                self.check_health()
            for suspect in suspects:
                yield from self._try_alone(suspect, waiting)

    def _try_together(
        self, waiting: deque[Shard]
    ) -> Generator[tuple[Shard, Answer], None, list[Shard]]:
        """Return the suspects: each is a recording, and the stretches of its file that follow."""
        suspects, in_a_row = [], 0
        for shard, outcome in self._try(waiting):
            if not isinstance(outcome, Trail):
                in_a_row = 0
                yield shard, outcome
                continue
            if outcome.position is None:
                # If it died again, its results may be too large to write together.
                start = stop = len(shard) // 2 if shard.attempt else 0
            else:
                start, stop = outcome.position, _end_of_file(shard, outcome.position)
                suspects.append(self._piece(shard, start, stop))
            others = self._piece(shard, 0, start), self._piece(shard, stop, len(shard))
            waiting += filter(len, others)
            if not (in_a_row := in_a_row + 1) % _DEATHS_BETWEEN_CHECKS:
                self.check_health()
        return suspects

    def _try_alone(
        self, suspect: Shard, later: deque[Shard]
    ) -> Iterator[tuple[Shard, Answer | Culprit]]:
        """Try the first stretch. Unless decoding their file is the cause, the rest go `later`."""
        waiting, crashes = deque([self._piece(suspect, 0, 1)]), 0
        for shard, outcome in self._try(waiting):
            if not isinstance(outcome, Trail):
                yield shard, outcome
                continue
            crashes += outcome.position is not None
            if outcome.cause == "crash" and crashes < _CRASHES_ALONE:
                waiting.append(self._piece(shard, 0, 1))
            elif outcome.decoding:
                yield suspect, Culprit(_VERDICTS[outcome.cause])
                return
            else:
                yield shard, Culprit(_VERDICTS[outcome.cause])
        later += filter(len, [self._piece(suspect, 1, len(suspect))])

    def _try(self, waiting: deque[Shard]) -> Iterator[tuple[Shard, Answer | Trail]]:
        if self.supervision.is_late:
            return
        task, deadline = _Task(self.function, self.supervision), self.supervision.deadline
        for shard, answer in dispatch.run_tasks(
            self.client, task, waiting, self.shared, deadline=deadline
        ):
            if answer is None:
                yield shard, self._inquest(shard)
            else:
                self._unexplained.clear()
                yield from ((shard, each) for each in answer)
            if self.supervision.is_late:
                waiting.clear()

    def _inquest(self, shard: Shard) -> Trail:
        """Give up if deaths go on that neither end a shard nor point to a file."""
        trail = self.supervision.trail_of(shard) or Trail()
        self._unexplained[shard.batch] += 1
        if trail.position is not None:
            self._unexplained.clear()
        if self._unexplained[shard.batch] > _MOST_UNEXPLAINED_DEATHS:
            raise dispatch.workers_keep_dying()
        return trail

    def _piece(self, shard: Shard, start: int, stop: int) -> Shard:
        start, stop = shard.start + start, shard.start + stop
        return replace(shard, start=start, stop=stop, attempt=next(self._attempts))


def _end_of_file(shard: Shard, position: int) -> int:
    """Return the first row after `position` that is of another file."""
    files = shard.read()["location"].to_pylist()
    return next((i for i in range(position, len(files)) if files[i] != files[position]), len(files))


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
