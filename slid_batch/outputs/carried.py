"""The manifest's transcripts and other columns, on the segments that they are true of."""

from collections.abc import Collection
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from slid_batch.corpus.manifest import NAMES
from slid_batch.corpus.metadata import tells_words
from slid_batch.corpus.sheets import columns_of

_PREFIX = "carried:"
_RESERVED = {name for names in NAMES.values() for name in names} - {"text"}


def carry(metadata: pa.Table, owners: Any, is_whole: Any) -> dict[str, pa.ChunkedArray]:
    """Return each segment's columns. What tells of the words goes to whole recordings only."""
    wholes = pc.if_else(is_whole, owners, None)
    return {
        _PREFIX + name: column.take(wholes if tells_words(name, column) else owners)
        for name, column in columns_of(metadata).items()
    }


def transcripts(segments: pa.Table) -> Any:
    return columns_of(segments).get(f"{_PREFIX}text", pa.nulls(len(segments), pa.string()))


def carried_columns(segments: pa.Table, taken: Collection[str]) -> dict[str, pa.ChunkedArray]:
    """Return the carried columns, renamed where a reader would take one for the segment's own."""
    columns: dict[str, pa.ChunkedArray] = {}
    for key, column in columns_of(segments).items():
        if (name := key.removeprefix(_PREFIX)) != key:
            while name in taken or name in _RESERVED or name in columns:
                name = f"source_{name}"
            columns[name] = column
    return columns


def with_carried(own: pa.Table, segments: pa.Table) -> pa.Table:
    return pa.table(columns_of(own) | carried_columns(segments, own.column_names))
