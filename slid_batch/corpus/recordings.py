"""The table of a corpus's recordings, which every kind of corpus is read into."""

import os
import posixpath
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from slid_batch.audio.formats import typical_bytes_per_second
from slid_batch.corpus.labels import gender_name, language_code, speaker_name
from slid_batch.corpus.web import parse_url
from slid_batch.storage import Location

LABELS = ("path", "language", "label", "speaker", "gender")
"""What may change about a recording without a new decoding."""

STRETCH = {"offset": pa.float64(), "listed_duration": pa.float64(), "channel": pa.int32()}
"""The part of its file that a manifest names; null for all of it. `file_version` covers these."""

SCHEMA = pa.schema(
    [
        ("recording_id", pa.string()),
        *((label, pa.string()) for label in LABELS),
        *STRETCH.items(),
        ("file_version", pa.string()),
        ("location", pa.binary()),
        ("estimated_seconds", pa.float64()),
        ("modified", pa.float64()),
    ]
)

FileInfo = tuple[int, str, float | None]
"""A file's size, a stamp that changes when its content does, and its time in Unix seconds."""


@dataclass
class Corpus:
    """`metadata` has the manifest's other columns, row for row, if there are any."""

    location: Location
    recordings: pa.Table
    ignored_files: int = 0
    warnings: list[str] = field(default_factory=list)
    metadata: pa.Table | None = None


def extension_of(path: str) -> str:
    return posixpath.splitext(path)[1][1:].lower()


def locate(corpus: Location, location: bytes) -> Location:
    """Return the file that a value of the `location` column stands for."""
    path = os.fsdecode(location)
    return parse_url(path, corpus) if "://" in path else Location(corpus.fs, path)


def as_utf8(value: str) -> str:
    """Spell out the bytes of a file name that are not UTF-8, which Parquet cannot hold."""
    return value if value.isascii() else os.fsencode(value).decode(errors="backslashreplace")


def is_spelled_out(paths: Any) -> Any:
    """Return which paths `as_utf8` has changed, so that they no longer open their files."""
    return pc.match_substring_regex(paths, r"\\x[89a-f][0-9a-f]")


def info_columns(batches: Iterable[Sequence[FileInfo | None]]) -> dict[str, pa.ChunkedArray]:
    kind = pa.struct([("size", pa.int64()), ("stamp", pa.string()), ("modified", pa.float64())])
    infos = pa.chunked_array([pa.array(batch, kind) for batch in batches], kind)
    return {name: pc.struct_field(infos, name) for name in kind.names}


def map_distinct(
    function: Callable[[str], object], values: Any, kind: pa.DataType | None = None
) -> Any:
    """Call `function` once for each distinct text. Null stays null."""
    distinct = values.unique().drop_null()
    results = pa.array(map(function, distinct.to_pylist()), kind or pa.string())
    return results.take(pc.index_in(values, distinct))


def stretch_names(columns: Mapping[str, Any]) -> Any:
    """Return texts such as `@12.5+3#1` for an offset, a duration and a channel; empty for none."""
    parts = (
        pc.binary_join_element_wise(mark, columns[name].cast(pa.string()), "").fill_null("")
        for mark, name in zip("@+#", STRETCH, strict=True)
    )
    return pc.binary_join_element_wise(*parts, "")


def tabulate(listed: pa.Table) -> tuple[pa.Table, NDArray[np.intp]]:
    """Return a table of `SCHEMA`, and the row of `listed` that each of its rows came from.

    `listed` has `recording_id`, `name` (the path as the corpus gives it), `path`, `location`, and
    the `info_columns` (null for a file that is not there). It may have labels and stretches.
    Neighbours in the result share a language, but a file's recordings always stay together.
    """
    count = len(listed)
    columns = {own.name: pa.nulls(count, own.type) for own in SCHEMA}
    columns |= zip(listed.column_names, listed.columns, strict=True)
    language = map_distinct(language_code, columns["language"])
    size, name = listed["size"], listed["name"]
    version = (size.cast(pa.string()), listed["stamp"], name)
    last_letters = pc.utf8_slice_codeunits(name, -6)
    extension = pc.replace_substring_regex(last_letters, r"^[^.]*$|^.*\.", "")
    pace = map_distinct(typical_bytes_per_second, extension, pa.float64())
    columns |= {
        "language": language,
        "label": pc.if_else(
            language.is_valid(), pc.utf8_trim_whitespace(columns["language"]), None
        ),
        "speaker": map_distinct(speaker_name, columns["speaker"]),
        "gender": map_distinct(gender_name, columns["gender"]),
        "file_version": pc.binary_join_element_wise(
            pc.binary_join_element_wise(*version, ":"), stretch_names(columns), ""
        ),
        "estimated_seconds": pc.min_element_wise(
            pc.divide(size.fill_null(0), pace), columns["listed_duration"]
        ),
    }
    table = pa.table({name: columns[name] for name in SCHEMA.names}, schema=SCHEMA)
    leaders = pc.index_in(name, name)
    keys = pa.table({"language": language.take(leaders), "name": name, "id": table["recording_id"]})
    order = pc.sort_indices(keys, [(key, "ascending") for key in keys.column_names]).to_numpy()
    return table.take(order), order.astype(np.intp)
