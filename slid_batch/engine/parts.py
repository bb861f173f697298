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
from dataclasses import dataclass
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
FILE_NAME = re.compile(r"\d{8}T\d{9}Z-[0-9a-f]{4}-[0-9r-]+\.parquet")
"""Only files that are named so are ours to remove."""

_METADATA_KEY = b"slid_batch"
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
        ("fingerprint", pa.string()),
    ]
)


def ledger_table(stage: str) -> Table:
    return Table(f"recordings/stage={stage}", _LEDGER_SCHEMA, {label: label for label in LABELS})


@dataclass(frozen=True)
class Part:
    """`files` are the table files, relative to OUT. `identity` is what made them."""

    stage: str
    name: str
    files: tuple[str, ...]
    identity: Mapping[str, Any]
    replaces: str | None = None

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

    def stage_file(file: str, rows: pa.Table, notes: Mapping[str, Any]) -> None:
        staged[file] = uuid.uuid4().hex
        write_file(staging / staged[file], rows, notes)

    for table, rows in contents:
        for folder, piece in _partitions(table, rows, recordings):
            stage_file(f"{folder}/{part.name}.parquet", piece, {})
    part = Part(part.stage, part.name, tuple(staged), part.identity, part.replaces)
    notes = {"files": part.files, "identity": part.identity, "replaces": part.replaces}
    [(_, ledger)] = _partitions(ledger_table(part.stage), ledger, recordings)
    stage_file(part.ledger_file, ledger, notes)
    return Draft(part, staged)


def partition_folder(table: Table, language: str | None) -> str:
    if not table.by_language:
        return table.folder
    key = quote(language or "und", safe="")
    if len(key) > _LONGEST_PARTITION:  # No file system takes such a name; the ledger has it whole.
        key = hashlib.sha256(key.encode()).hexdigest()
    return f"{table.folder}/language={key}"


def write_file(file: Location, rows: pa.Table, notes: Mapping[str, Any]) -> None:
    metadata = {_METADATA_KEY: json.dumps({"format_version": FORMAT_VERSION, **notes})}
    text_columns = [field.name for field in rows.schema if pa.types.is_string(field.type)]
    buffer = pa.BufferOutputStream()
    # Measurements hardly repeat, so a dictionary for them would only cost time.
    pq.write_table(rows.replace_schema_metadata(metadata), buffer, use_dictionary=text_columns)
    file.write_bytes(buffer.getvalue().to_pybytes())


def read_file(file: Location) -> pa.Table:
    content = pa.BufferReader(file.read_bytes())
    try:
        return pq.ParquetFile(content).read(use_threads=False)
    except (pa.ArrowException, OSError) as error:
        raise SlidError(
            f"{file} is damaged ({error}). Delete it, and the next run will redo its recordings."
        ) from None


def read_part(root: Location, stage: str, name: str) -> tuple[Part, pa.Table]:
    """Return a part and its rows of the ledger."""
    file = root / ledger_table(stage).folder / f"{name}.parquet"
    rows = read_file(file)
    notes = json.loads(rows.schema.metadata[_METADATA_KEY])
    check_format(notes["format_version"], file)
    part = Part(stage, name, tuple(notes["files"]), notes["identity"], notes["replaces"])
    return part, rows.replace_schema_metadata()


def read_rows(root: Location, parts: Sequence[Part], table: Table) -> pa.Table:
    pieces = [read_file(root / file) for part in parts for file in part.files_of(table)]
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
