"""The client's changes to the tables. Only the holder of the lock makes any."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import TYPE_CHECKING, Self

import pyarrow as pa

from slid_batch.engine import dispatch, parts, shards
from slid_batch.engine.compaction import FULL_RECORDINGS, merges
from slid_batch.engine.parts import Draft, Part
from slid_batch.engine.plan import Revision, part_column
from slid_batch.engine.revising import Rewrite, rewrite
from slid_batch.engine.stage import Result
from slid_batch.engine.store import Catalogue, Store
from slid_batch.engine.worker import Job
from slid_batch.storage import REMOTE_REQUESTS

if TYPE_CHECKING:
    from distributed import Client

# Up to this, rewriting takes less time than starting a cluster.
_MOST_BYTES_HERE, _BYTES_PER_LEDGER_ROW = 64 * 2**20, 100


class Publisher:
    """`check_lock` raises if the lock is lost. `cluster` starts one, if none is running."""

    def __init__(
        self,
        store: Store,
        job: Job,
        catalogue: Catalogue,
        stored: Iterable[Part],
        *,
        check_lock: Callable[[], None],
        cluster: Callable[[], Client],
    ) -> None:
        self._store, self._job, self._catalogue = store, job, catalogue
        self._check_lock, self._cluster = check_lock, cluster
        self._parts = {part.ledger_file: part for part in stored}
        self._numbers = itertools.count()
        self._threads = ThreadPoolExecutor(1 if store.root.is_local else REMOTE_REQUESTS)
        self._pending: deque[Future[None]] = deque()
        self.has_changed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """What workers have finished is published, even if the run is stopping."""
        self._threads.shutdown()

    def publish(self, draft: Draft, replaced: Sequence[Part] = ()) -> None:
        self._forget(replaced)
        self._parts[draft.part.ledger_file] = draft.part
        self._later(lambda: self._store.publish(draft, self._job.staging, replaced))

    def remove(self, removed: Sequence[Part]) -> None:
        self._forget(removed)
        for part in removed:
            self._later(lambda part=part: self._store.remove(part))  # type: ignore[misc]

    def flush(self, *, leaving: int = 0) -> None:
        while len(self._pending) > leaving:
            self._pending.popleft().result()

    def record(self, work: pa.Table, result: Result) -> None:
        """Give rows of the plan's work a status and no results, in each stage that is due."""
        for stage in self._job.stages:
            due = work.filter(work[part_column(stage.name)].is_null())
            schema = parts.ledger_table(stage.name).schema
            fixed = {"status": result.status, "reason": result.reason, "used_seconds": 0.0}
            fixed["fingerprint"] = stage.fingerprint
            for start in range(0, len(due), FULL_RECORDINGS):
                rows = due.slice(start, FULL_RECORDINGS)
                columns = [
                    rows[field.name]
                    if field.name in rows.column_names
                    else pa.repeat(pa.scalar(fixed.get(field.name), field.type), len(rows))
                    for field in schema
                ]
                part = Part(stage.name, self._new_name(), (), stage.identity())
                draft = parts.write_draft(
                    self._job.staging,
                    replace(part, made_in=self._job.run_id),
                    ledger=pa.table(columns, schema=schema),
                    contents=[],
                    recordings=rows,
                )
                self.publish(draft)

    def compact(self, *, only_new: bool = False) -> None:
        """While shards run, only their own new parts may move: they read the older ones."""
        new = (p for p in self._parts.values() if p.made_in == self._job.run_id)
        groups = merges(new if only_new else self._parts.values())
        self.revise([Revision(group, self._new_name()) for group in groups])

    def revise(self, revisions: Sequence[Revision]) -> None:
        self.flush()
        if not revisions:
            return
        named_rows = [(r.name, r.recordings) for r in revisions if r.recordings is not None]
        file = self._job.staging / "revisions.arrow"
        kept = {s.name: s for s in shards.write_shards(file, named_rows)} if named_rows else {}
        tasks = [
            Rewrite(r.parts, self._catalogue[r.parts[0].stage], r.name, kept.get(r.name))
            for r in revisions
        ]
        old = [part for task in tasks for part in task.parts]
        size = sum(part.size + _BYTES_PER_LEDGER_ROW * part.recordings for part in old)
        places, deadline = (self._store.root, self._job.staging), self._job.deadline
        drafts = (
            ((task, rewrite(task, places)) for task in tasks)
            if size <= _MOST_BYTES_HERE
            else dispatch.run_all(self._cluster(), rewrite, tasks, places, deadline=deadline)
        )
        for task, draft in drafts:
            self.publish(draft, task.parts)
        self.flush()

    def _new_name(self) -> str:
        return f"{self._job.run_id}-c{next(self._numbers):06}"

    def _forget(self, gone: Iterable[Part]) -> None:
        for part in gone:
            del self._parts[part.ledger_file]

    def _later(self, change: Callable[[], None]) -> None:
        def change_if_allowed() -> None:
            self._check_lock()
            change()

        self.has_changed = True
        self._pending.append(self._threads.submit(change_if_allowed))
        self.flush(leaving=4 * REMOTE_REQUESTS)
