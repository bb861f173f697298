"""Stages' results into Arrow tables, and back again for the stages that need them."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slid_batch.corpus.stretches import shift_times
from slid_batch.engine import parts
from slid_batch.engine.plan import part_column
from slid_batch.engine.stage import Columns, Result, Stage, Table
from slid_batch.storage import Location

DESCRIPTION = ("duration", "sample_rate", "channels", "file_duration", "digest")


class Stored(NamedTuple):
    """An earlier run's result, and what it found out about the file."""

    result: Result
    description: Mapping[str, Any]


def gather(table: Table, results: Mapping[str, Result]) -> pa.Table:
    """Join the recordings' rows into one Arrow table; the label columns stay empty for now."""
    owned = {key: r.rows[table.folder] for key, r in results.items() if table.folder in r.rows}
    if not owned:
        return table.schema.empty_table()
    counts = [len(next(iter(columns.values()))) for columns in owned.values()]
    arrays = {"recording_id": pa.array(list(owned)).take(np.repeat(np.arange(len(owned)), counts))}
    for name in next(iter(owned.values())):
        pieces = [columns[name] for columns in owned.values()]
        arrays[name] = _to_arrow(pieces, table.schema.field(name).type)
    blanks = {f.name: pa.nulls(sum(counts), f.type) for f in table.schema if f.name not in arrays}
    return pa.table(arrays | blanks, schema=table.schema)


def read_needed(
    out: Location, recordings: pa.Table, stages: Sequence[Stage]
) -> Mapping[str, dict[str, Stored]]:
    """Return the stored results that `stages` need, by recording and stage."""
    stored: dict[str, dict[str, Stored]] = defaultdict(dict)
    for need in {need.name: need for stage in stages for need in stage.needs}.values():
        holders = recordings[part_column(need.name)]
        for name in holders.drop_null().unique().to_pylist():
            ids = recordings["recording_id"].filter(pc.equal(holders, name))
            for recording_id, earlier in _read_part(out, need, name, ids):
                stored[recording_id][need.name] = earlier
    return stored


def _read_part(
    out: Location, stage: Stage, name: str, ids: pa.ChunkedArray
) -> Iterator[tuple[str, Stored]]:
    part, ledger = parts.read_part(out, stage.name, name)
    rows: dict[str, dict[str, Columns]] = defaultdict(dict)
    for table in stage.tables:
        content = parts.read_rows(out, [part], table)
        content = content.filter(pc.is_in(content["recording_id"], ids))
        content = shift_times(content, ledger, into="recording")
        names = set(content.column_names) - {"recording_id", *table.labels}
        columns, start = {name: _from_arrow(content[name]) for name in names}, 0
        for recording_id, group in itertools.groupby(content["recording_id"].to_pylist()):
            span = slice(start, start := start + len(list(group)))
            rows[recording_id][table.folder] = {n: values[span] for n, values in columns.items()}
    for entry in ledger.filter(pc.is_in(ledger["recording_id"], ids)).to_pylist():
        key = entry["recording_id"]
        result = Result(entry["status"], entry["reason"], entry["used_seconds"], rows[key])
        yield key, Stored(result, {name: entry[name] for name in DESCRIPTION})


def _to_arrow(pieces: list[Any], kind: pa.DataType) -> pa.Array:
    if not isinstance(pieces[0], np.ndarray):
        return pa.array(list(itertools.chain(*pieces)), kind)
    if pieces[0].ndim == 1:
        return pa.array(np.concatenate(pieces), kind)
    values = np.concatenate(pieces, axis=None)
    widths = np.repeat([piece.shape[1] for piece in pieces], [len(piece) for piece in pieces])
    is_value = ~np.isnan(values)
    offsets = np.r_[0, np.cumsum(is_value)][np.r_[0, np.cumsum(widths)]]
    return pa.ListArray.from_arrays(offsets, values[is_value], kind)


def _from_arrow(column: pa.ChunkedArray) -> Any:
    if pa.types.is_floating(column.type):
        return column.to_numpy()
    if column.type != pa.list_(pa.float32()):
        return column.to_pylist()
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    rows = np.full((len(lengths), lengths.max(initial=0)), np.nan, np.float32)
    rows[np.arange(rows.shape[1]) < lengths[:, None]] = pc.list_flatten(column).to_numpy()
    return rows
