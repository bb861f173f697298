"""A stored feature set as a list of files, which workers read one at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from slid_batch.errors import SlidError
from slid_batch.storage import Location
from slid_batch.training.card import FeatureDescription, steps_column

Values = NDArray[np.float32]
"""A row for each segment, and a column for each feature."""

Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]


class FeatureFile(NamedTuple):
    """A file with all the rows of some recordings, one after another, and their ledger file."""

    rows: Location
    ledger: Location


@dataclass(frozen=True)
class Layout:
    """What is read of each segment: one value of each of `columns`, or else so many `steps`.

    Steps lie one after another in a segment's row, and NaN stands for those that it lacks.
    """

    columns: tuple[str, ...]
    steps: int = 0

    @property
    def stored(self) -> tuple[str, ...]:
        return tuple(map(steps_column, self.columns)) if self.steps else self.columns

    @property
    def width(self) -> int:
        return len(self.columns) * max(self.steps, 1)

    def values_of(self, table: pa.Table) -> Values:
        if not self.steps:
            return values_of(table, self.columns)
        lengths = pc.list_value_length(table[self.stored[0]]).to_numpy()
        flat = pa.table({name: pc.list_flatten(table[name]) for name in self.stored})
        values = np.full((len(table), self.steps, len(self.columns)), np.nan, np.float32)
        values[np.arange(self.steps) < lengths[:, None]] = values_of(flat, self.stored)
        return values.reshape(len(table), -1)


@dataclass(frozen=True)
class FeatureSet:
    description: FeatureDescription
    files: tuple[FeatureFile, ...]
    layout: Layout
    outdated_recordings: int
    """How many have rows that were made with other settings. `files` leave those out."""


@contextmanager
def reading(file: Location) -> Iterator[pq.ParquetFile]:
    try:
        with file.open() as source:
            yield pq.ParquetFile(source)
    except FileNotFoundError:
        raise SlidError(
            f"{file} is missing. If another job has just updated the features, run this one "
            "again. If not, run slid extract to restore it."
        ) from None
    except (pa.ArrowException, OSError) as error:
        raise SlidError(
            f"cannot read {file} ({error}). If it is damaged, delete it, and slid extract will "
            "redo its recordings."
        ) from None


def read_columns(file: Location, columns: Sequence[str]) -> pa.Table:
    with reading(file) as parquet:
        return parquet.read(list(columns), use_threads=False)


def values_of(table: pa.Table, columns: Sequence[str]) -> Values:
    batch = pa.concat_batches(table.select(list(columns)).to_batches())
    return np.asarray(batch.to_tensor(null_to_nan=True), np.float32)
