"""The table of a corpus's recordings, which every kind of corpus is read into."""

import os
import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

import pyarrow as pa

from slid_batch.audio.formats import typical_bytes_per_second
from slid_batch.corpus.labels import gender_name, language_code, speaker_name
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

FileInfo = Mapping[str, Any]


class Recording(NamedTuple):
    """`name` is the path as the corpus gives it; `info` is None for a file that is not there."""

    recording_id: str
    name: str
    file: Location
    info: FileInfo | None
    labels: Mapping[str, str]


@dataclass
class Corpus:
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
    return Location.parse(path) if "://" in path else Location(corpus.fs, path)


def tabulate(corpus: Location, recordings: list[Recording]) -> pa.Table:
    """Return a table of `SCHEMA`, sorted so that neighbours share a language."""
    rows = [_row(corpus, recording) for recording in recordings]
    columns = [list(column) for column in zip(*rows, strict=True)] or [[] for _ in SCHEMA]
    table = pa.table(columns, schema=SCHEMA)
    return table.sort_by([("language", "ascending"), ("recording_id", "ascending")])


def _row(corpus: Location, recording: Recording) -> tuple[object, ...]:
    recording_id, name, file, info, labels = recording
    label = _text(labels.get("language", "").strip())
    language = language_code(label)
    # On the corpus's own file system a bare path is kept, so that no credential is written down.
    location = file.path if file.fs is corpus.fs else file.fs.unstrip_protocol(file.path)
    size = (info and info["size"]) or 0
    return (
        _text(recording_id),
        _text(str(file)),
        language,
        language and label,
        _text(speaker_name(labels.get("speaker"))),
        _text(gender_name(labels.get("gender"))),
        *(None for _ in STRETCH),
        None if info is None else _text(f"{size}:{_stamp(info)}:{name}"),
        os.fsencode(location),
        size / typical_bytes_per_second(extension_of(name)),
        _modified(info) if info else None,
    )


def _modified(info: FileInfo) -> float | None:
    """Seconds since 1970. Local files give nanoseconds."""
    keys = ("mtime", "LastModified", "last_modified", "created")
    time = next((info[key] for key in keys if key in info), None)
    if isinstance(time, datetime):
        return time.timestamp()
    return time / 1e9 if isinstance(time, int) else time if isinstance(time, float) else None


def _stamp(info: FileInfo) -> object:
    """What changes when a file's content does. Each file system has its own name for it."""
    keys = ("ETag", "etag", "generation", "mtime", "last_modified", "modify", "created")
    return next((info[key] for key in keys if info.get(key) is not None), "")


def _text(value: str | None) -> str | None:
    """Spell out the bytes of a file name that are not UTF-8, which Parquet cannot hold."""
    if value is None or value.isascii():
        return value
    return os.fsencode(value).decode(errors="backslashreplace")
