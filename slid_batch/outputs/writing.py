"""Text files from tables, a batch at a time."""

import gzip
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray
from pydantic_core import from_json, to_json

from slid_batch.corpus.delimited import FORMULA
from slid_batch.storage import Location

_BATCH_ROWS = 20_000
_NUMBER = r"^[-+]\d+(\.\d+)?$"


def row_batches(table: pa.Table, columns: Sequence[str]) -> Iterator[Iterable[tuple[Any, ...]]]:
    for batch in table.select(columns).to_batches(_BATCH_ROWS):
        yield zip(*map(_values, batch.columns), strict=True)


def _values(column: pa.Array) -> list[Any]:
    values: list[Any] = column.to_pylist()
    return [text and from_json(text) for text in values] if column.type == pa.json_() else values


def write_lines(target: Location, table: pa.Table, columns: Sequence[str], form: str) -> None:
    """Write a line for each row, with its `columns` put into the format string `form`."""
    with target.create() as file:
        for rows in row_batches(table, columns):
            file.write("".join(form.format(*row) + "\n" for row in rows).encode())


def write_json_lines(
    file: BinaryIO | gzip.GzipFile,
    table: pa.Table,
    columns: Sequence[str],
    entry_of: Callable[..., dict[str, Any]],
) -> None:
    """Write a line for each row, without the keys that have no value."""
    for rows in row_batches(table, columns):
        entries = ({k: v for k, v in entry_of(*row).items() if v is not None} for row in rows)
        file.write(b"".join(to_json(entry, inf_nan_mode="null") + b"\n" for entry in entries))


def write_csv(target: Location, table: pa.Table) -> None:
    """Text that a spreadsheet would take for a formula gets an apostrophe before it."""

    def as_text(column: pa.Array) -> pa.Array:
        if not pa.types.is_string(column.type):
            return column
        escaped = pc.replace_substring_regex(column, f"^({FORMULA})", r"'\1")
        if escaped.equals(column):
            return column
        return pc.if_else(pc.match_substring_regex(column, _NUMBER), column, escaped)

    names = as_text(pa.array(table.column_names)).to_pylist()
    columns = [c.cast(pa.string()) if c.type == pa.json_() else c for c in table.columns]
    table = pa.table(columns, names)
    with target.create() as file, pyarrow.csv.CSVWriter(file, table.schema) as writer:
        for batch in table.to_batches(_BATCH_ROWS):
            writer.write(pa.record_batch(list(map(as_text, batch.columns)), schema=table.schema))


def run_starts(keys: pa.ChunkedArray) -> NDArray[np.intp]:
    """Return where each run of equal keys begins."""
    changes = np.flatnonzero(pc.not_equal(keys[1:], keys[: max(len(keys) - 1, 0)]))
    return np.concatenate([[0], changes + 1])[: len(keys)]


def first_of_each(table: pa.Table, key: str) -> pa.Table:
    """Return the first row with each value of `key`."""
    distinct = table[key].unique()
    return table.take(pc.index_in(distinct, table[key])) if len(distinct) < len(table) else table
