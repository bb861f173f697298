"""A stored feature set as a list of files, which workers read one at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from slid_batch.errors import SlidError
from slid_batch.storage import Location
from slid_batch.training.card import FeatureDescription

Values = NDArray[np.float32]
"""A row for each segment, and a column for each feature."""

Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]


class FeatureFile(NamedTuple):
    """All the rows of some recordings, one recording after another, and their ledger file."""

    rows: Location
    ledger: Location


@dataclass(frozen=True)
class FeatureSet:
    description: FeatureDescription
    files: tuple[FeatureFile, ...]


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
    except pa.ArrowException as error:
        raise SlidError(
            f"{file} is damaged ({error}). Delete it, and slid extract will redo its recordings."
        ) from None


def read_columns(file: Location, columns: Sequence[str]) -> pa.Table:
    with reading(file) as parquet:
        return parquet.read(list(columns), use_threads=False)


def values_of(table: pa.Table, columns: Sequence[str]) -> Values:
    batch = pa.concat_batches(table.select(list(columns)).to_batches())
    return np.asarray(batch.to_tensor(null_to_nan=True), np.float32)
