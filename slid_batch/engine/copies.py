"""Knowing the files of a corpus that was copied to a new root, where their times are new."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slid_batch.corpus.content import listed_size, read_listed
from slid_batch.corpus.recordings import locate
from slid_batch.engine import dispatch, shards
from slid_batch.engine.shards import Shard
from slid_batch.engine.worker import Job, scratch_folder

if TYPE_CHECKING:
    from distributed import Client


def with_digests(recordings: pa.Table, copies: pa.Table, client: Client, job: Job) -> pa.Table:
    """Add a `digest` column, which the workers fill for `copies`. That decodes nothing."""
    files = copies.group_by(["location"], use_threads=False).aggregate(
        [("file_version", "first"), ("estimated_seconds", "sum")]
    )
    files = files.rename_columns(["location", "file_version", "estimated_seconds"])
    costs, slots = shards.estimate_costs(files, ()), dispatch.count_slots(client)
    tasks = shards.shard_work(job.staging / "copies.arrow", files, costs, slots=slots)
    digests = np.empty(len(files), object)
    for shard, found in dispatch.run_all(client, _digests, tasks, job, deadline=job.deadline):
        digests[shard.rows] = found
    places = pc.index_in(recordings["location"], files["location"])
    return recordings.append_column("digest", pa.array(digests, pa.string()).take(places))


def _digests(shard: Shard, job: Job) -> list[str | None]:
    digests: list[str | None] = [None] * len(shard)
    for index, row in enumerate(shard.read().to_pylist()):
        source = locate(job.corpus, row["location"])
        with suppress(OSError), read_listed(source, listed_size(row), scratch_folder()) as read:
            digests[index] = read[1]
    return digests
