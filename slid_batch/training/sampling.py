"""Bounded samples of segments: chosen in the client, and read and held by the workers."""

from __future__ import annotations

from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from slid_batch.storage import Location
from slid_batch.training.feature_files import Indices, Layout, Mask, Values, read_columns
from slid_batch.training.hashing import Keys
from slid_batch.training.recordings import Recordings

if TYPE_CHECKING:
    from distributed import Client, Future

T = TypeVar("T")

CHUNK_BYTES = 2**25
_MOST_FILES_PER_CHUNK = 32
_SHARE_KEPT_FOR_RARE_LABELS = 0.1


class Take(NamedTuple):
    """The rows to read of one file: `quotas` of each recording's `segments`, evenly spaced."""

    file: Location
    segments: Indices
    quotas: Indices

    def read(self, columns: Sequence[str]) -> pa.Table:
        rows = read_columns(self.file, columns)
        is_whole = self.quotas.sum() == len(rows)
        return rows if is_whole else rows.take(rows_taken(self.segments, self.quotas))


@dataclass(frozen=True)
class Chunks:
    """Segments on the workers, in pieces that each fit in memory."""

    values: list[Future[Values]]
    owners: Indices
    """The recording of each row, piece after piece."""


@dataclass(frozen=True)
class Sample:
    """Segments in one array on a worker, in an order that does not depend on the files."""

    values: Future[Values]
    owners: Indices

    def as_chunks(self) -> Chunks:
        return Chunks([self.values], self.owners)


def even_quotas(segments: Indices, keys: Keys, budget: int, *, least: int = 1) -> Indices:
    """Return how many segments to take of each recording: about `budget` in all, spread evenly.

    A recording gives at least `least`, or all that it has, or else none.
    """
    if segments.sum() <= budget:
        return segments
    caps = range(1, int(segments.max()) + 1)
    cap = bisect_right(caps, budget, key=lambda cap: int(np.minimum(segments, cap).sum()))
    quotas = np.minimum(segments, max(cap + 1, least))
    # That is over the budget. So the recordings with the highest keys each give back a segment,
    # or all of theirs if they would be left with fewer than `least`.
    spare = quotas - np.minimum(segments, cap) if cap >= least else quotas
    order = np.argsort(keys)
    room = budget - (quotas - spare).sum()
    dropped = order[np.cumsum(spare[order]) - spare[order] >= room]
    quotas[dropped] -= spare[dropped]
    return quotas


def stratified_quotas(recordings: Recordings, codes: Indices, chosen: Mask, budget: int) -> Indices:
    """Return quotas in the labels' proportions, but with a least share for each rare label."""
    quotas = recordings.segments * chosen
    total = quotas.sum()
    if total <= budget:
        return quotas
    members = np.flatnonzero(chosen)
    strata = pd.Series(members).groupby(codes[members]).indices
    floor = _SHARE_KEPT_FOR_RARE_LABELS * budget / len(strata)
    for positions in strata.values():
        rows = members[positions]
        share = max(budget * quotas[rows].sum() / total, floor, 1)
        quotas[rows] = even_quotas(quotas[rows], recordings.keys[rows], int(share))
    return quotas


def plan_chunks(recordings: Recordings, quotas: Indices) -> Iterator[list[Take]]:
    """Yield the files to read together, as about `CHUNK_BYTES` of values."""
    most_rows = CHUNK_BYTES // (4 * recordings.features.layout.width)
    takes: list[Take] = []
    rows = 0
    for file, members in recordings.in_files():
        if not (count := quotas[members].sum()):
            continue
        if takes and (rows + count > most_rows or len(takes) == _MOST_FILES_PER_CHUNK):
            yield takes
            takes, rows = [], 0
        takes.append(Take(file.rows, recordings.segments[members], quotas[members]))
        rows += count
    if takes:
        yield takes


def rows_taken(segments: Indices, quotas: Indices) -> Indices:
    """Return the numbers of the rows that the quotas take, of recordings laid end to end."""
    owners = owners_of(quotas)
    turns = np.arange(len(owners)) - (np.cumsum(quotas) - quotas)[owners]
    starts = (np.cumsum(segments) - segments)[owners]
    return np.asarray(starts + (2 * turns + 1) * segments[owners] // (2 * quotas[owners]))


def owners_of(quotas: Indices) -> Indices:
    """Return the recording of each row that the quotas take."""
    return np.repeat(np.arange(len(quotas)), quotas)


def read_takes(takes: Sequence[Take], layout: Layout) -> Values:
    return np.concatenate([layout.values_of(take.read(layout.stored)) for take in takes])


def map_chunks(
    function: Callable[[Sequence[Take], Layout], T],
    recordings: Recordings,
    quotas: Indices,
    client: Client,
) -> Iterator[T]:
    """Yield the result for each chunk in turn, with only a few waiting at any time."""
    layout = recordings.features.layout
    most_waiting = 2 * sum(client.nthreads().values())
    waiting: deque[Future[T]] = deque()
    for takes in plan_chunks(recordings, quotas):
        waiting.append(client.submit(function, takes, layout, pure=False))
        if len(waiting) > most_waiting:
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()


def read_chunks(recordings: Recordings, quotas: Indices, client: Client) -> Chunks:
    layout = recordings.features.layout
    chunks = plan_chunks(recordings, quotas)
    values = [client.submit(read_takes, takes, layout, pure=False) for takes in chunks]
    return Chunks(values, owners_of(quotas))


def sample_order(recordings: Recordings, quotas: Indices) -> Indices:
    """Return where each row of a sample stands among the rows taken from the files."""
    return np.argsort(recordings.keys[owners_of(quotas)], kind="stable")


def read_sample(recordings: Recordings, quotas: Indices, client: Client) -> Sample:
    chunks, order = read_chunks(recordings, quotas, client), sample_order(recordings, quotas)
    return Sample(client.submit(_join, chunks.values, order, pure=False), chunks.owners[order])


def _join(chunks: Sequence[Values], order: Indices) -> Values:
    return np.concatenate(chunks)[order]
