"""Parts: the unit in which results are written, replaced and removed.

A part is one stage's results for some recordings: a file in the ledger, and files of the same name
in the stage's tables. The ledger file lists the others in its metadata, and the part exists exactly
when that file does.
"""

from __future__ import annotations

import hashlib
import json
import re
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from slid_batch.corpus.recordings import LABELS, STRETCH
from slid_batch.engine.stage import Table
from slid_batch.errors import SlidError
from slid_batch.storage import Location

FORMAT_VERSION = 1
FILE_NAME = re.compile(r"\d{8}T\d{9}Z-[0-9a-f]{4}-[0-9a-z-]+\.parquet")
"""Only files that are named so are ours to remove."""

_METADATA_KEY = b"slid_batch"
_NOTES = ("files", "identity", "replaces", "made_in", "recordings", "size")
_LONGEST_PARTITION = 200
_LEDGER_SCHEMA = pa.schema(
    [
        ("recording_id", pa.string()),
        ("status", pa.string()),
        ("reason", pa.string()),
        ("duration", pa.float64()),
        ("used_seconds", pa.float64()),
        ("sample_rate", pa.int32()),
        ("channels", pa.int32()),
        ("file_duration", pa.float64()),
        *((label, pa.string()) for label in LABELS),
        *STRETCH.items(),
        ("file_version", pa.string()),
        ("digest", pa.string()),
        ("fingerprint", pa.string()),
    ]
)


def ledger_table(stage: str) -> Table:
    return Table(f"recordings/stage={stage}", _LEDGER_SCHEMA, {label: label for label in LABELS})


@dataclass(frozen=True)
class Part:
    """`files` are the table files, relative to OUT. `identity` is what made them.

    They hold `size` bytes for so many `recordings`, the last of them processed in run `made_in`.
    """

    stage: str
    name: str
    files: tuple[str, ...]
    identity: Mapping[str, Any]
    replaces: tuple[str, ...] = ()
    made_in: str = ""
    recordings: int = 0
    size: int = 0

    @property
    def ledger_file(self) -> str:
        return f"{ledger_table(self.stage).folder}/{self.name}.parquet"

    def files_of(self, table: Table) -> list[str]:
        return [file for file in self.files if file.startswith(f"{table.folder}/")]


@dataclass(frozen=True)
class Draft:
    """A part that is written but not published: its staged files by their final names."""

    part: Part
    staged: Mapping[str, str]


def write_draft(
    staging: Location,
    part: Part,
    *,
    ledger: pa.Table,
    contents: Sequence[tuple[Table, pa.Table]],
    recordings: pa.Table,
) -> Draft:
    """Write the rows under names unique to this attempt, with the labels in `recordings`."""
    staged = {}

    def stage_file(file: str, rows: pa.Table, notes: Mapping[str, Any]) -> int:
        staged[file] = uuid.uuid4().hex
        return write_file(staging / staged[file], rows, notes)

    size = sum(
        stage_file(f"{folder}/{part.name}.parquet", piece, {})
        for table, rows in contents
        for folder, piece in _partitions(table, rows, recordings)
    )
    [(_, ledger)] = _partitions(ledger_table(part.stage), ledger, recordings)
    part = replace(part, files=tuple(staged), recordings=len(ledger), size=size)
    stage_file(part.ledger_file, ledger, {name: getattr(part, name) for name in _NOTES})
    return Draft(part, staged)


def partition_folder(table: Table, language: str | None) -> str:
    if not table.by_language:
        return table.folder
    key = quote(language or "und", safe="")
    if len(key) > _LONGEST_PARTITION:  # No file system takes such a name; the ledger has it whole.
        key = hashlib.sha256(key.encode()).hexdigest()
    return f"{table.folder}/language={key}"


def write_file(file: Location, rows: pa.Table, notes: Mapping[str, Any]) -> int:
    """Return the size of the file."""
    metadata = {_METADATA_KEY: json.dumps({"format_version": FORMAT_VERSION, **notes})}
    text_columns = [field.name for field in rows.schema if pa.types.is_string(field.type)]
    buffer = pa.BufferOutputStream()
    # Measurements hardly repeat, so a dictionary for them would only cost time.
    pq.write_table(rows.replace_schema_metadata(metadata), buffer, use_dictionary=text_columns)
    content = buffer.getvalue().to_pybytes()
    file.write_bytes(content)
    return len(content)


def read_file(file: Location, columns: Sequence[str] | None = None) -> pa.Table:
    content = pa.BufferReader(file.read_bytes())
    try:
        return pq.ParquetFile(content).read(columns, use_threads=False)
    except (pa.ArrowException, OSError) as error:
        raise SlidError(
            f"{file} is damaged ({error}). Delete it, and the next run will redo its recordings."
        ) from None


def read_part(
    root: Location, stage: str, name: str, columns: Sequence[str] | None = None
) -> tuple[Part, pa.Table]:
    """Return a part and its rows of the ledger."""
    file = root / ledger_table(stage).folder / f"{name}.parquet"
    rows = read_file(file, columns)
    notes = json.loads(rows.schema.metadata[_METADATA_KEY])
    check_format(notes["format_version"], file)
    notes |= {key: tuple(notes[key]) for key in ("files", "replaces")}
    return Part(stage, name, **{key: notes[key] for key in _NOTES}), rows.replace_schema_metadata()


def read_rows(
    root: Location, parts: Sequence[Part], table: Table, columns: Sequence[str] | None = None
) -> pa.Table:
    files = (root / file for part in parts for file in part.files_of(table))
    pieces = root.map(lambda file: read_file(file, columns), files)
    return pa.concat_tables(pieces or [table.schema.empty_table()]).replace_schema_metadata()


def check_format(version: int, where: Location) -> None:
    if version > FORMAT_VERSION:
        raise SlidError(
            f"{where} has format version {version}, and this slid-batch reads up to "
            f"{FORMAT_VERSION}. Upgrade slid-batch."
        )


def _partitions(
    table: Table, rows: pa.Table, recordings: pa.Table
) -> Iterator[tuple[str, pa.Table]]:
    """Label the rows that belong to `recordings`, and yield them by folder."""
    owners = pc.index_in(rows["recording_id"], recordings["recording_id"])
    if owners.null_count:
        rows, owners = rows.filter(owners.is_valid()), owners.drop_null()
    for column, label in table.labels.items():
        index = rows.schema.get_field_index(column)
        rows = rows.set_column(index, column, recordings[label].take(owners))
    if not table.by_language:
        if len(rows):
            yield table.folder, rows
        return
    languages = recordings["language"].fill_null("und").take(owners)
    for language in languages.unique().to_pylist():
        yield partition_folder(table, language), rows.filter(pc.equal(languages, language))
