"""A manifest's cells, whatever its format, and the line that each row came from."""

from __future__ import annotations

import gzip
import io
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slid_batch.errors import UsageError
from slid_batch.storage import Location

Item = TypeVar("Item")

PATH_NAMES = (
    "path",
    "audio_filepath",
    "audio_path",
    "file_path",
    "filepath",
    "file_name",
    "filename",
)

_BATCH_ROWS = 20_000


@dataclass(frozen=True)
class Sheet:
    """`places` has each row's `origin`, such as "a.csv, line", and its `number` there."""

    cells: pa.Table
    places: pa.Table

    @classmethod
    def of(cls, cells: pa.Table, origin: str, numbers: Any) -> Sheet:
        origins = pa.DictionaryArray.from_arrays(pa.repeat(0, len(numbers)), [origin])
        return cls(cells, pa.table({"origin": origins, "number": pa.array(numbers, pa.int64())}))

    @classmethod
    def joined(cls, sheets: Sequence[Sheet]) -> Sheet:
        cells = pa.concat_tables([sheet.cells for sheet in sheets], promote_options="permissive")
        return cls(cells, pa.concat_tables(sheet.places for sheet in sheets))

    def __len__(self) -> int:
        return len(self.places)

    def where(self, row: int) -> str:
        return f"{self.places['origin'][row].as_py()} {self.places['number'][row].as_py()}"

    def filter(self, is_kept: Any) -> Sheet:
        if pc.all(is_kept, skip_nulls=False).as_py():
            return self
        return Sheet(self.cells.filter(is_kept), self.places.filter(is_kept))

    def with_columns(self, **columns: Any) -> Sheet:
        return Sheet(pa.table(columns_of(self.cells) | columns), self.places)

    def refuse(self, is_bad: Any, problem: str, values: Any = None) -> None:
        """Raise for the first bad row, if any. Its entry in `values` replaces `{}` in `problem`."""
        if (row := first_true(is_bad)) is not None:
            words = problem if values is None else problem.replace("{}", repr(values[row].as_py()))
            raise UsageError(f"{self.where(row)}: {words}")

    def warn(self, warnings: list[str], is_meant: Any, problem: str) -> None:
        if len(rows := np.flatnonzero(is_meant)):
            first = self.where(rows[0])
            warnings.append(f"{len(rows):,} of the listed rows {problem}; the first is {first}")


def columns_of(table: pa.Table) -> dict[str, Any]:
    return dict(zip(table.column_names, table.columns, strict=True))


def first_true(flags: Any) -> int | None:
    row: int = pc.index(flags, True).as_py()
    return row if row >= 0 else None


def column_name(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.strip().strip('"').strip().lower())


def as_text(column: Any) -> Any:
    """Return trimmed strings, with null for an empty one."""
    text = pc.utf8_trim_whitespace(column.cast(pa.string()))
    is_blank = pc.or_kleene(pc.equal(text, ""), pc.is_null(column, nan_is_null=True))
    return pc.if_else(is_blank, None, text)


def batches(items: Iterable[Item]) -> Iterator[list[Item]]:
    remaining = iter(items)
    return iter(lambda: list(islice(remaining, _BATCH_ROWS)), [])


def read_lines(file: Location) -> Iterator[str]:
    """Return the lines of a UTF-8 file, which may be a `.gz`, each with its own line end."""
    content = file.read_bytes()
    try:
        content = gzip.decompress(content) if file.name.lower().endswith(".gz") else content
        content.decode()  # Checked as a whole, so that the error can name its line.
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise UsageError(f"{file} is cut short or damaged ({error}). Write it again.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{file}, line {line}: not UTF-8. Save it as UTF-8.") from None
    return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", newline="")
