"""Manifests of one JSON object a line, such as NeMo's and Lhotse's."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import pyarrow as pa
from pydantic_core import from_json, to_json

from slid_batch.corpus.sheets import Sheet, batches, column_name, read_lines
from slid_batch.errors import UsageError
from slid_batch.storage import Location

Entry = tuple[str, int, dict[str, Any]]
"""An object's origin and number, as in `Sheet.places`, and the object."""

_TITLE_LINES = 5


def read_entries(file: Location) -> Iterator[Entry]:
    """Yield a file's objects, passing over blank lines, comments, a title and trailing commas."""
    lines, origin, has_begun = read_lines(file), f"{file}, line", False
    for number, line in enumerate(lines, start=1):
        text = line.strip("\ufeff\t\r\n ,")
        if text.startswith("{"):
            has_begun = True
            yield origin, number, _parsed(text, origin, number)
        elif text.startswith("[") and not has_begun:
            yield from _listed(_parsed("".join(chain([line], lines)), origin, number), file)
        elif not text or text.startswith(("#", "//")):
            continue
        elif has_begun or number > _TITLE_LINES or "}" in text:
            raise UsageError(f"{origin} {number}: this is no JSON object. Give one a line.")


def _parsed(text: str, origin: str, number: int) -> Any:
    try:
        return from_json(text, cache_strings="keys")
    except ValueError as error:
        cause, _, place = str(error).rpartition(" at line ")
        line, _, column = place.partition(" column ")
        mend = "Give one object a line, with its text in double quotes."
        if "escape" in cause:
            mend = "In a path, write / or a double backslash."
        raise UsageError(
            f"{origin} {number + int(line) - 1}: not valid JSON, {cause} at column {column}. {mend}"
        ) from None


def _listed(entries: list[Any], file: Location) -> Iterator[Entry]:
    for number, entry in enumerate(entries, start=1):
        if not isinstance(entry, dict):
            raise UsageError(f"{file}, entry {number}: this is no JSON object.")
        yield f"{file}, entry", number, entry


def sheet_of(entries: Iterable[Entry]) -> Sheet:
    """Make a column of each key. Lists and objects are kept as JSON text."""
    chunks: dict[str, dict[int, pa.Array]] = defaultdict(dict)
    schema = pa.schema([("origin", pa.dictionary(pa.int32(), pa.string())), ("number", pa.int64())])
    places = []
    for index, batch in enumerate(batches(entries)):
        origins, numbers, objects = zip(*batch, strict=True)
        places.append(pa.record_batch([origins, numbers], schema=schema))
        columns: dict[str, list[Any]] = {}
        for key in dict.fromkeys(chain.from_iterable(objects)):
            name, values = column_name(key), [each.get(key) for each in objects]
            columns[name] = (
                _merged(columns[name], values, batch, name) if name in columns else values
            )
        for name, values in columns.items():
            chunks[name][index] = array_of(values)
    cells = {
        name: _unified([own.get(at, pa.nulls(len(batch))) for at, batch in enumerate(places)])
        for name, own in chunks.items()
    }
    return Sheet(pa.table(cells), pa.Table.from_batches(places, schema))


def _merged(one: list[Any], other: list[Any], batch: list[Entry], name: str) -> list[Any]:
    for (origin, number, _), *values in zip(batch, one, other, strict=True):
        if None not in values and values[0] != values[1]:
            raise UsageError(f"{origin} {number}: two keys are called {name!r}.")
    return [b if a is None else a for a, b in zip(one, other, strict=True)]


def array_of(values: Sequence[Any]) -> pa.Array:
    """Keep the values' type if they share one. Nested ones become JSON, and mixed ones text."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds & {list, dict}:
        return _as_json(values)
    try:
        if len(kinds) < 2 or kinds == {int, float}:
            return pa.array(values)
    except (OverflowError, pa.ArrowInvalid):  # An id of more digits than a number holds.
        pass
    return pa.array([v if v is None or isinstance(v, str) else _dumped(v) for v in values])


def _unified(chunks: list[pa.Array]) -> pa.ChunkedArray:
    kinds = {chunk.type for chunk in chunks} - {pa.null()} or {pa.string()}
    if pa.json_() in kinds:
        chunks = [c if c.type == pa.json_() else _as_json(c.to_pylist()) for c in chunks]
        return pa.chunked_array(chunks)
    common = pa.float64() if kinds == {pa.int64(), pa.float64()} else pa.string()
    kind = kinds.pop() if len(kinds) == 1 else common
    return pa.chunked_array([chunk.cast(kind, safe=False) for chunk in chunks])


def _as_json(values: Sequence[Any]) -> pa.Array:
    texts = [None if value is None else _dumped(value) for value in values]
    return pa.array(texts, pa.string()).cast(pa.json_())


def _dumped(value: Any) -> str:
    return to_json(value, inf_nan_mode="null").decode()
