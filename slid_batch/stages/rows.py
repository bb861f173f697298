"""Columns that several tables share, and sample ranges as their rows."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from slid_batch.audio.samples import SAMPLE_RATE
from slid_batch.engine.stage import Columns
from slid_batch.speech.runs import Ranges

KEYS = [("recording_id", pa.string()), ("channel", pa.int32())]
TIMES = [("start", pa.float64()), ("end", pa.float64())]


def ranges_of(columns: Columns) -> Ranges:
    seconds = np.column_stack([columns["start"], columns["end"]])
    return np.asarray(np.rint(seconds * SAMPLE_RATE), np.int64)


def times_of(ranges: Ranges) -> dict[str, Any]:
    return {"start": ranges[:, 0] / SAMPLE_RATE, "end": ranges[:, 1] / SAMPLE_RATE}


def stack(groups: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Join groups of rows. Each has arrays of one length, and single values that its rows share."""
    columns: dict[str, list[Any]] = {}
    for group in groups:
        for name, values in group.items():
            is_shared = not isinstance(values, np.ndarray | list)
            columns.setdefault(name, []).extend(
                [values] * len(group["start"]) if is_shared else values
            )
    return columns


def columns_of(rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    return {name: [row[name] for row in rows] for name in rows[0]}


def in_time_order(columns: Columns) -> dict[str, Any]:
    order = np.argsort(columns["start"], kind="stable")
    return {name: [values[row] for row in order] for name, values in columns.items()}
