"""OUT's tables as pandas or Dask frames."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from slid_batch.corpus import metadata
from slid_batch.corpus.sheets import columns_of
from slid_batch.engine import parts
from slid_batch.engine.stage import Table
from slid_batch.engine.store import Store
from slid_batch.errors import SlidError, UsageError
from slid_batch.stages.catalogue import CATALOGUE
from slid_batch.storage import Location, PathOrUrl

if TYPE_CHECKING:
    import dask.dataframe as dd

_LEDGER = "recordings"
_NULLABLE = {
    pa.int32(): pd.Int32Dtype(),
    pa.int64(): pd.Int64Dtype(),
    pa.bool_(): pd.BooleanDtype(),
}


def open_results(out: PathOrUrl) -> Results:
    """Open an OUT folder for reading. That is safe beside a run, and after a killed one."""
    return Results(Store.existing(out))


def frame_of(rows: pa.Table) -> pd.DataFrame:
    """Give each column one dtype, whatever its values: Dask needs that of its partitions."""

    def dtype(kind: pa.DataType) -> Any:
        return pd.ArrowDtype(kind) if pa.types.is_nested(kind) else _NULLABLE.get(kind)

    columns = [c.cast(pa.string()) if c.type == pa.json_() else c for c in rows.columns]
    return pa.table(columns, rows.column_names).to_pandas(types_mapper=dtype)


@dataclass(frozen=True)
class _File:
    """One Parquet file, and the partition key that only its folder's name holds."""

    location: Location
    key: dict[str, str]

    def schema(self) -> pa.Schema:
        with self.location.open() as file:
            return pq.read_schema(file)

    def read(self, schema: pa.Schema) -> pa.Table:
        """A column that the file lacks is null: its rows may be from a narrower encoder."""
        # Without a stored column, there would be no rows to give the key to.
        stored = [name for name in schema.names if name not in self.key] or ["recording_id"]
        rows = parts.read_file(self.location, stored)
        found = columns_of(rows) | {n: pa.repeat(value, len(rows)) for n, value in self.key.items()}
        columns = [
            found[f.name] if f.name in found else pa.nulls(len(rows), f.type) for f in schema
        ]
        return pa.table(columns, schema.names)


class Results:
    """Each call reads what is published at that moment, and nothing that a kill left behind."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def __repr__(self) -> str:
        return f"<Results in {self._store.root}: {', '.join(self.tables)}>"

    def __getitem__(self, table: str) -> pd.DataFrame:
        return self.pandas(table)

    @property
    def tables(self) -> list[str]:
        """The names of the tables that are there."""
        has_metadata = metadata.file_in(self._store.root).exists()
        return [_LEDGER, *self._written(), *[metadata.FOLDER] * has_metadata]

    def pandas(self, table: str, columns: Sequence[str] | None = None) -> pd.DataFrame:
        """Read a table, such as `turns`, `recordings` or `features/mfcc44`, into memory."""
        return frame_of(self._store.retrying(lambda: self._read(table, columns)))

    def dask(self, table: str, columns: Sequence[str] | None = None) -> dd.DataFrame:
        """Return a table as a lazy frame, which reads only the columns that are used."""
        import dask.dataframe as dd

        files, schema = self._store.retrying(lambda: self._files(table, columns))
        blank = frame_of(schema.empty_table())
        frame: dd.DataFrame = (
            dd.from_map(_read_lazily, files, args=[schema], meta=blank, label="read-slid")
            if files
            else dd.from_pandas(blank, npartitions=1)
        )
        return frame

    def _read(self, table: str, columns: Sequence[str] | None) -> pa.Table:
        files, schema = self._files(table, columns)
        pieces = self._store.root.map(lambda file: file.read(schema), files)
        return pa.concat_tables(pieces or [schema.empty_table()])

    def _written(self) -> dict[str, tuple[str, Table]]:
        return {
            table.folder: (stage, table)
            for stage in self._store.stages()
            for table in CATALOGUE.get(stage, ())
            if not table.folder.startswith(".")
        }

    def _files(self, name: str, columns: Sequence[str] | None) -> tuple[list[_File], pa.Schema]:
        store, root = self._store, self._store.root
        name = f"features/{name}" if f"features/{name}" in self._written() else name
        if name not in self.tables:
            raise UsageError(f"{root} has no table {name!r}. It has: {', '.join(self.tables)}.")
        if name == metadata.FOLDER:
            files = [_File(metadata.file_in(root), {})]
            schema = files[0].schema()
        elif name == _LEDGER:
            schema = parts.ledger_table("").schema.append(pa.field("stage", pa.string()))
            files = [
                _File(root / part.ledger_file, {"stage": stage})
                for stage in store.stages()
                for part in store.parts(stage)
            ]
        else:
            stage, table = self._written()[name]
            listed = [
                (str(part.identity), _File(root / path, _language_key(table, path)))
                for part in store.parts(stage)
                for path in part.files_of(table)
            ]
            files = [file for _, file in listed]
            # The columns may depend on the settings, so ask one file for each.
            schemas = [file.schema() for file in dict(listed).values()]
            schema = max(schemas, key=len, default=table.schema)
            if table.by_language:
                schema = schema.append(pa.field("language", pa.string()))
        wanted = [columns] if isinstance(columns, str) else columns or schema.names
        if absent := [column for column in wanted if column not in schema.names]:
            raise UsageError(
                f"{name} has no column {absent[0]!r}. It has: {', '.join(schema.names)}."
            )
        return files, pa.schema(map(schema.field, wanted))


def _language_key(table: Table, path: str) -> dict[str, str]:
    folder = path.split("/")[-2]
    return {"language": unquote(folder.removeprefix("language="))} if table.by_language else {}


def _read_lazily(
    file: _File, chosen: pa.Schema, columns: Sequence[str] | None = None
) -> pd.DataFrame:
    """Dask passes the `columns` that a computation needs."""
    try:
        frame = frame_of(file.read(pa.schema(map(chosen.field, columns or chosen.names))))
        return frame if columns is None else frame[columns]
    except FileNotFoundError:
        raise SlidError(
            f"a run has replaced {file.location} since this frame was made. Make it again."
        ) from None
