"""The plan's work: ordering it, sending it to the workers, and accounting for every recording."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slid_batch.config.jobs import NightlySettings
from slid_batch.engine import dispatch, shards, worker
from slid_batch.engine.isolation import Culprit, Isolation
from slid_batch.engine.plan import due_stages, part_column
from slid_batch.engine.progress import show_progress
from slid_batch.engine.publishing import Publisher
from slid_batch.engine.run_folder import RunFolder
from slid_batch.engine.stage import Result, with_needs
from slid_batch.engine.watch import Supervision
from slid_batch.engine.worker import Job, Receipt

if TYPE_CHECKING:
    from distributed import Client

OUT_OF_TIME = Result("deferred", "the run's time ran out")

_FAULTS_SHOWN, _FAULTS_LOGGED = 5, 1000
_SHARDS_BETWEEN_MERGES = 400


def split_off_uploads(work: pa.Table, settle_seconds: float) -> tuple[pa.Table, pa.Table]:
    """Return the recordings that have been left alone for that long, and the others."""
    age = pc.abs(pc.subtract(time.time(), work["modified"]))  # A server's clock may be ahead.
    is_young = pc.less(age, settle_seconds).fill_null(False)
    return (work.filter(pc.invert(is_young)), work.filter(is_young))


def process(
    client: Client,
    work: pa.Table,
    job: Job,
    nightly: NightlySettings,
    *,
    publisher: Publisher,
    folder: RunFolder,
) -> None:
    work, summary = _ordered(work, job, newest_first=bool(nightly.max_runtime)), folder.summary
    costs = shards.estimate_costs(work, job.stages)
    tasks = shards.shard_work(
        job.staging / "work.arrow",
        work,
        costs,
        slots=dispatch.count_slots(client),
        name=job.run_id,
        runtime=nightly.max_runtime,
    )
    if not nightly.max_runtime:
        tasks.sort(key=lambda shard: -costs[shard.rows].sum())

    supervision = Supervision(job.staging, nightly.hang_time, job.deadline)

    def check_health() -> None:
        stand_in = replace(tasks[0], batch=-1)  # Its trail must be no real shard's.
        shared = with_needs(due_stages(work, job.stages)), supervision
        list(dispatch.run_all(client, worker.rehearse, [stand_in], shared, deadline=job.deadline))

    isolation = Isolation(client, worker.process, job, supervision, check_health)
    is_left, shares = np.ones(len(work), bool), costs / costs.sum()
    with show_progress(summary, folder.save) as progress:
        for number, (shard, receipt) in enumerate(isolation.run(tasks), start=1):
            first = shard.rows.start
            if isinstance(receipt, Culprit):
                publisher.record(work[shard.rows], result := receipt.result)
                fault = f"{work['recording_id'][first].as_py()}: {result.status}, {result.reason}"
                receipt = Receipt([], recordings=len(shard), failed=len(shard), faults=[fault])
            for draft in receipt.drafts:
                publisher.publish(draft)
            _count(receipt, folder)
            is_left[first : first + receipt.recordings] = False
            progress.share_done += shares[first : first + receipt.recordings].sum()
            if not number % _SHARDS_BETWEEN_MERGES:
                publisher.compact(only_new=True)
    publisher.record(work.filter(is_left), OUT_OF_TIME)
    summary.postponed += int(is_left.sum())


def _ordered(work: pa.Table, job: Job, *, newest_first: bool) -> pa.Table:
    """Sorting is stable, so the stretches of a file stay neighbours."""
    if newest_first:
        return work.sort_by([("modified", "descending")])
    # A shard then reads few of the stored parts that it needs.
    needs = (need for stage in due_stages(work, job.stages) for need in stage.needs)
    for holders in (work[part_column(need.name)] for need in needs):
        if holders.null_count < len(holders):
            return work.take(pc.sort_indices(holders.combine_chunks().indices))
    return work


def _count(receipt: Receipt, folder: RunFolder) -> None:
    summary = folder.summary
    for number, fault in enumerate(receipt.faults, start=summary.failed):
        if number < _FAULTS_LOGGED:
            (folder.warn if number < _FAULTS_SHOWN else folder.note)(fault)
    summary.processed += receipt.recordings - receipt.postponed
    summary.postponed += receipt.postponed
    summary.failed += receipt.failed
    summary.audio_hours += receipt.audio_seconds / 3600
