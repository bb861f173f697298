"""Cutting work into shards, and handing them to workers by reference."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from slid_batch.engine.plan import part_column
from slid_batch.engine.stage import Stage
from slid_batch.storage import Location

_SECONDS_PER_FILE = 0.0005
_DECODING_SECONDS_PER_HOUR = 1.0
# Below the least, writing a shard's parts outweighs its work; the most is what a kill can lose.
_LEAST_SECONDS, _MOST_SECONDS = 0.4, 60.0
_MOST_RECORDINGS = 10_000
_SHARDS_PER_SLOT = 3


@dataclass(frozen=True)
class Shard:
    """Rows of one batch of an Arrow file in OUT. `name` becomes that of the parts."""

    name: str
    file: Location
    batch: int
    start: int
    stop: int

    def __len__(self) -> int:
        return self.stop - self.start

    def read(self) -> pa.Table:
        with self.file.open() as file:
            batch = pa.ipc.open_file(file).get_batch(self.batch)
        return pa.Table.from_batches([batch]).slice(self.start, len(self))

    def halves(self) -> tuple[Shard, Shard]:
        middle = self.start + len(self) // 2
        return (
            replace(self, name=f"{self.name}-0", stop=middle),
            replace(self, name=f"{self.name}-1", start=middle),
        )


def write_shards(file: Location, named_rows: Sequence[tuple[str, pa.Table]]) -> list[Shard]:
    with file.create() as sink, pa.ipc.new_file(sink, named_rows[0][1].schema) as writer:
        for _, rows in named_rows:
            writer.write_batch(pa.concat_batches(rows.to_batches()))
    return [Shard(name, file, i, 0, len(rows)) for i, (name, rows) in enumerate(named_rows)]


def estimate_costs(work: pa.Table, stages: Sequence[Stage]) -> NDArray[np.float64]:
    """Return rough CPU seconds for each recording, from its size and its due stages."""
    per_hour = np.full(len(work), _DECODING_SECONDS_PER_HOUR)
    for stage in stages:
        per_hour += stage.cpu_seconds_per_hour * work[part_column(stage.name)].is_null().to_numpy()
    costs: NDArray[np.float64] = work["estimated_seconds"].to_numpy() / 3600 * per_hour
    return costs + _SECONDS_PER_FILE


def cut(costs: NDArray[np.float64], files: pa.ChunkedArray, *, slots: int) -> list[slice]:
    """Return consecutive ranges of recordings. Neighbours in one of `files` stay together.

    Shards shrink as the work runs out, so that there are few and all workers end together.
    """
    ends = np.cumsum(costs)
    stops = np.r_[np.flatnonzero(pc.not_equal(files[1:], files[:-1])) + 1, len(costs)]
    ranges, start = [], 0
    while start < len(costs):
        done = ends[start - 1] if start else 0.0
        share = (ends[-1] - done) / (_SHARDS_PER_SLOT * slots)
        target = min(max(share, _LEAST_SECONDS), _MOST_SECONDS)
        stop = int(np.searchsorted(ends, done + target, side="right"))
        stop = min(max(stop, start + 1), start + _MOST_RECORDINGS)
        stop = int(stops[np.searchsorted(stops, stop)])
        ranges.append(slice(start, stop))
        start = stop
    return ranges
