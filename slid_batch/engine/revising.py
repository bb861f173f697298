"""Writing parts again without decoding: fewer rows, new labels, or several parts as one."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from slid_batch.engine import parts
from slid_batch.engine.parts import Draft, Part
from slid_batch.engine.shards import Shard
from slid_batch.engine.stage import Table
from slid_batch.storage import Location


class Rewrite(NamedTuple):
    """A `Revision` as a task. Without `recordings`, every row stays as it is."""

    parts: tuple[Part, ...]
    tables: tuple[Table, ...]
    name: str
    recordings: Shard | None


def rewrite(task: Rewrite, places: tuple[Location, Location]) -> Draft:
    out, staging = places
    ledger = pa.concat_tables(
        out.map(lambda part: parts.read_part(out, part.stage, part.name)[1], task.parts)
    )
    recordings = ledger
    if task.recordings:
        recordings = task.recordings.read()
        owners = pc.index_in(ledger["recording_id"], recordings["recording_id"])
        column = ledger.schema.get_field_index("file_version")
        ledger = ledger.set_column(column, "file_version", recordings["file_version"].take(owners))
    new = replace(
        task.parts[0],
        name=task.name,
        replaces=tuple(part.name for part in task.parts),
        made_in=max(part.made_in for part in task.parts),
    )
    contents = [(table, parts.read_rows(out, task.parts, table)) for table in task.tables]
    return parts.write_draft(staging, new, ledger=ledger, contents=contents, recordings=recordings)
