"""On a worker: ending a file that hangs, and leaving word of which file a dead task was at."""

from __future__ import annotations

import faulthandler
import json
import math
import os
import shutil
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from slid_batch.engine.shards import Shard
from slid_batch.storage import Location

Cause = Literal["crash", "hang", "stall"]
"""A stall is storage that does not answer, which is no fault of the file."""

_TICK_SECONDS = 0.5
_GRACE_SECONDS = 5
_watching: set[Watch] = set()


class Trail(NamedTuple):
    """The row of its shard that a task was at, if that is known.

    If it was `decoding`, any other stretch of that file would have met the same end.
    """

    position: int | None = None
    cause: Cause = "crash"
    decoding: bool = False


def _this_process() -> tuple[str, int]:
    return socket.gethostname(), os.getpid()


@dataclass(frozen=True)
class Supervision:
    """`folder` is for trails. No file is started after `deadline`, in seconds since 1970."""

    folder: Location
    hang_seconds: float
    deadline: float = math.inf
    client: tuple[str, int] = field(default_factory=_this_process)

    @property
    def is_late(self) -> bool:
        return time.time() >= self.deadline

    def trail_of(self, shard: Shard) -> Trail | None:
        """Return None if no task has begun the shard."""
        try:
            return Trail(*json.loads(self._file(shard).read_bytes()))
        except FileNotFoundError:
            return None

    def leave_trail(self, shard: Shard, trail: Trail) -> None:
        self._file(shard).write_bytes(json.dumps(trail).encode())

    def _file(self, shard: Shard) -> Location:
        return self.folder / f"{shard.file.name}-{shard.batch}-{shard.attempt}.trail"


class Watch:
    """Only a shard's later attempts write down each file: that costs a request."""

    def __init__(self, shard: Shard, supervision: Supervision) -> None:
        self._shard, self._supervision = shard, supervision
        self._trail, self._limit = Trail(), math.inf
        self._source: Location | None = None

    def positions(self) -> Iterator[int]:
        """Yield each row of the shard that there is time to begin."""
        for position in range(len(self._shard)):
            if self._supervision.is_late:
                break
            self._move_to(position)
            yield position
        self._move_to(0 if len(self._shard) == 1 else None)  # Its results are yet to be written.

    def allow(self, seconds: float, cause: Cause = "hang", source: Location | None = None) -> None:
        """Give the next step this long, beyond the usual. `source` is the file that it decodes."""
        trail = Trail(self._trail.position, decoding=source is not None)
        if self._shard.attempt and len(self._shard) == 1 and trail.decoding != self._trail.decoding:
            self._limit = math.inf
            self._supervision.leave_trail(self._shard, trail)
        self._trail, self._source = trail._replace(cause=cause), source
        self._limit = time.monotonic() + self._supervision.hang_seconds + seconds

    def _move_to(self, position: int | None) -> None:
        self._trail, self._limit = Trail(position), math.inf
        if self._shard.attempt:
            self._supervision.leave_trail(self._shard, self._trail)

    def _guard(self, stopped: threading.Event) -> None:
        while not stopped.wait(_TICK_SECONDS):
            self._arm()
            if time.monotonic() > self._limit:
                trail, source = self._trail, self._source
                try:
                    if source and source.is_local and not _mount_answers(source):
                        trail = trail._replace(cause="stall")
                    self._supervision.leave_trail(self._shard, trail)
                finally:
                    os._exit(1)  # Python cannot stop a thread. Dask's nanny starts a new worker.

    def _arm(self) -> None:
        """Native code that holds the interpreter's lock stops `_guard`, but not this timer."""
        seconds = self._supervision.hang_seconds + _GRACE_SECONDS
        faulthandler.dump_traceback_later(seconds, file=_NOWHERE, exit=True)


_NOWHERE = os.open(os.devnull, os.O_WRONLY)


def _mount_answers(file: Location) -> bool:
    """A network mount asks its server for the free space each time."""
    answers = []

    def ask() -> None:
        with suppress(OSError):
            answers.append(shutil.disk_usage(file.path))

    asking = threading.Thread(target=ask, daemon=True)
    asking.start()
    asking.join(_GRACE_SECONDS)
    return bool(answers)


@contextmanager
def watching(shard: Shard, supervision: Supervision) -> Iterator[Watch]:
    watch, stopped = Watch(shard, supervision), threading.Event()
    supervision.leave_trail(shard, Trail())
    if supervision.client == _this_process():  # Ending this worker would end the user's program.
        yield watch
        return
    guard = threading.Thread(target=watch._guard, args=[stopped], daemon=True)
    _watching.add(watch)
    watch._arm()
    guard.start()
    try:
        yield watch
    finally:
        stopped.set()
        guard.join()
        _watching.remove(watch)
        if not _watching:
            faulthandler.cancel_dump_traceback_later()
