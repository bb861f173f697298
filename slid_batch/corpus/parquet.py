"""A manifest in Parquet."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from slid_batch.corpus.json_lines import array_of
from slid_batch.corpus.sheets import Sheet, column_name
from slid_batch.errors import UsageError
from slid_batch.storage import Location


def read_parquet(file: Location) -> Sheet:
    """Columns of bytes, such as embedded audio, are not read."""
    try:
        # Parquet is read from its end, and not every web server can send a range.
        with file.fetched(0) if file.is_web else file.open() as content:
            reader = pq.ParquetFile(content)
            wanted = [field.name for field in reader.schema_arrow if not _has_bytes(field.type)]
            table = reader.read([name for name in wanted if name != "__index_level_0__"])
        table.validate(full=True)  # Parquet's reader does not check that text is UTF-8.
        columns = list(map(_plain, table.columns))
    except (pa.ArrowException, OSError, OverflowError, ValueError) as error:
        # Arrow reports bad pages as a bare OSError. The storage's have a subclass or a number.
        if isinstance(error, OSError) and (type(error) is not OSError or error.errno):
            raise
        cause = repr(str(error).partition("\n")[0])[1:-1]
        raise UsageError(f"{file} is not a whole Parquet file ({cause}). Write it again.") from None
    cells = {}
    for name, column in zip(map(column_name, table.column_names), columns, strict=True):
        if name in cells:
            raise UsageError(f"{file}: two columns are called {name!r}.")
        cells[name] = column
    return Sheet.of(pa.table(cells), f"{file}, row", np.arange(len(table)) + 1)


def _has_bytes(kind: pa.DataType) -> bool:
    inner = (kind.field(index).type for index in range(kind.num_fields))
    return "binary" in str(kind).partition("<")[0] or any(map(_has_bytes, inner))


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_nested(column.type):
        return array_of(column.to_pylist())
    if pa.types.is_duration(column.type):
        return pa.array(column.to_numpy() / np.timedelta64(1, "s"), from_pandas=True)
    is_text = column.type in (pa.large_string(), pa.string_view())
    return column.cast(pa.string()) if is_text else column
