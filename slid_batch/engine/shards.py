"""Cutting work into shards, and handing them to workers by reference."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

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
_RECEIPTS_PER_SECOND = 4  # What one client can publish to a bucket, with room to spare.


@dataclass(frozen=True)
class Shard:
    """Rows `start` to `stop` of one batch in a file of Arrow streams.

    `offset` counts the rows of the batches before it. Rows sent again get a new `attempt`.
    """

    name: str
    file: Location
    bytes: range
    batch: int
    offset: int
    start: int
    stop: int
    attempt: int = 0

    @property
    def part_name(self) -> str:
        return f"{self.name}-{self.attempt}" if self.attempt else self.name

    @property
    def rows(self) -> slice:
        """Where this shard lies in the table that was cut into shards."""
        return slice(self.offset + self.start, self.offset + self.stop)

    def __len__(self) -> int:
        return self.stop - self.start

    def read(self) -> pa.Table:
        content = self.file.fs.cat_file(self.file.path, start=self.bytes.start, end=self.bytes.stop)
        return pa.ipc.open_stream(content).read_all().slice(self.start, len(self))


def shard_work(
    file: Location,
    work: pa.Table,
    costs: NDArray[np.float64],
    *,
    slots: int,
    name: str = "",
    runtime: float | None = None,
) -> list[Shard]:
    """Cut `work` into shards of similar cost, numbered after `name`, and write them to `file`."""
    spans = cut(costs, work["location"], slots=slots, runtime=runtime)
    return write_shards(file, ((f"{name}-{i:06}", work[span]) for i, span in enumerate(spans)))


def write_shards(file: Location, named_rows: Iterable[tuple[str, pa.Table]]) -> list[Shard]:
    shards: list[Shard] = []
    with file.create() as sink:
        for name, rows in named_rows:
            plain = rows.cast(pa.schema(map(_plain, rows.schema)))
            stream = pa.BufferOutputStream()
            with pa.ipc.new_stream(stream, plain.schema) as writer:
                writer.write_table(plain)
            start = shards[-1].bytes.stop if shards else 0
            span = range(start, start + sink.write(stream.getvalue()))
            offset = shards[-1].rows.stop if shards else 0
            shards.append(Shard(name, file, span, len(shards), offset, 0, len(rows)))
    return shards


def _plain(field: pa.Field) -> pa.Field:
    """A dictionary would be written whole for each shard."""
    return field.with_type(field.type.value_type) if pa.types.is_dictionary(field.type) else field


def estimate_costs(work: pa.Table, stages: Sequence[Stage]) -> NDArray[np.float64]:
    """Return rough CPU seconds for each recording, from its size and its due stages."""
    per_hour = np.full(len(work), _DECODING_SECONDS_PER_HOUR)
    for stage in stages:
        per_hour += stage.cpu_seconds_per_hour * work[part_column(stage.name)].is_null().to_numpy()
    costs: NDArray[np.float64] = work["estimated_seconds"].to_numpy() / 3600 * per_hour
    return costs + _SECONDS_PER_FILE


def cut(
    costs: NDArray[np.float64], files: pa.ChunkedArray, *, slots: int, runtime: float | None = None
) -> list[slice]:
    """Return consecutive ranges of recordings. Neighbours in one of `files` stay together.

    Shards shrink as the work runs out, so that there are few and all workers end together.
    A short `runtime` makes them small, so that they are done in their order.
    """
    most = min(max(_MOST_SECONDS, slots / _RECEIPTS_PER_SECOND), (runtime or np.inf) / 10)
    ends = np.cumsum(costs)
    stops = np.r_[np.flatnonzero(pc.not_equal(files[1:], files[:-1])) + 1, len(costs)]
    ranges, start = [], 0
    while start < len(costs):
        done = ends[start - 1] if start else 0.0
        share = (ends[-1] - done) / (_SHARDS_PER_SLOT * slots)
        target = max(min(share, most), _LEAST_SECONDS)
        stop = int(np.searchsorted(ends, done + target, side="right"))
        stop = min(max(stop, start + 1), start + _MOST_RECORDINGS)
        stop = int(stops[np.searchsorted(stops, stop)])
        ranges.append(slice(start, stop))
        start = stop
    return ranges
