"""A folder of recordings, labelled by a layout or not at all."""

import errno
import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from slid_batch.audio.formats import EXTENSIONS
from slid_batch.corpus import web
from slid_batch.corpus.layout import FIELDS, Layout
from slid_batch.corpus.recordings import Corpus, FileInfo, as_utf8, info_columns, tabulate
from slid_batch.errors import UsageError
from slid_batch.storage import Location

Listing = dict[str, FileInfo | None]
"""Files by their paths; None for what is no regular file."""

_SYSTEM_FOLDERS = {"__macosx", "$recycle.bin", "system volume information", "@eadir", "#recycle"}
# Each file system has its own name for what changes when a file's content does.
_STAMPS = (
    "ETag",
    "etag",
    "generation",
    "mtime",
    "last_modified",
    "modify",
    "created",
    "Last-Modified",
)
_TIMES = ("mtime", "LastModified", "last_modified", "created")


def list_files(root: Location, *, skip: Location) -> Listing:
    """List the files below `root`, except those below `skip`."""
    return dict(_local_files(root, skip) if root.is_local else _remote_files(root, skip))


def names_in(root: Location, listing: Listing) -> list[str]:
    """Return the paths below `root`, without system litter."""
    start = len(root.path.rstrip("/")) + 1
    names = [path[start:] for path in listing]
    folders = {name.rpartition("/")[0] for name in names}
    litter = {folder for folder in folders if any(map(_is_litter, folder.split("/")))}
    halves = (name.rpartition("/") for name in names)
    return [
        name
        for name, (folder, _, last) in zip(names, halves, strict=True)
        if folder not in litter and not last.startswith(".")
    ]


def is_audio(name: str) -> bool:
    _, dot, extension = name.rpartition(".")
    return bool(dot) and extension.lower() in EXTENSIONS


def read_files(
    location: Location,
    root: Location,
    names: Sequence[str],
    listing: Listing,
    layout: Layout | None = None,
) -> Corpus:
    """Take each of `names` below `root` as a recording."""
    prefix = f"{root.path.rstrip('/')}/"
    paths = [prefix + name for name in names]
    ids = pa.array(map(as_utf8, names), pa.string())
    shown = as_utf8(str(Location(root.fs, prefix)).rstrip("/"))
    columns = {
        "recording_id": ids,
        "name": ids,
        "path": pc.binary_join_element_wise(shown, ids, "/"),
        "location": pa.array(map(os.fsencode, paths), pa.binary()),
        **info_columns([[listing[path] for path in paths]]),
    }
    warnings: list[str] = []
    if layout and names:
        columns |= _labels(root, ids.to_pylist(), layout, warnings)
    recordings, _ = tabulate(pa.table(columns))
    return Corpus(location, recordings, len(listing) - len(names), warnings)


def _labels(
    root: Location, names: Sequence[str], layout: Layout, warnings: list[str]
) -> dict[str, pa.Array]:
    found = list(map(layout.labels, names))
    unmatched = [name for name, (_, complete) in zip(names, found, strict=True) if not complete]
    if len(unmatched) == len(names):
        raise UsageError(
            f"no recording in {root} fits the layout; {min(unmatched)!r} is one of them. "
            "The layout's first step names the folders directly below the corpus."
        )
    if unmatched:
        warnings.append(
            f"{len(unmatched):,} of the recordings do not fit the layout and lack labels, "
            f"such as {min(unmatched)!r}"
        )
    return {name: pa.array([own.get(name) for own, _ in found], pa.string()) for name in FIELDS}


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _SYSTEM_FOLDERS


def _remote_files(root: Location, skip: Location) -> Iterator[tuple[str, FileInfo]]:
    for path, info in root.files().items():
        if skip.is_local or not path.startswith(f"{skip.path}/"):
            yield path, remote_info(info)


def _local_files(root: Location, skip: Location) -> Iterator[tuple[str, FileInfo | None]]:
    """Walk through links too, which fsspec does not. A folder that cannot be read is an error."""
    pending = [(root.path, frozenset({root.path}))]
    while pending:
        folder, ancestors = pending.pop()
        with os.scandir(folder) as entries:
            for entry in entries:
                if not entry.is_dir():
                    yield entry.path, local_info(entry.path)
                    continue
                real = os.path.realpath(entry.path)
                off_limits = _is_litter(entry.name) or entry.name == "lost+found"
                is_listed_anyway = entry.is_symlink() and _is_listed(real, root)
                if real in ancestors or real == skip.path or is_listed_anyway:
                    continue
                if not off_limits or os.access(real, os.R_OK | os.X_OK):
                    pending.append((entry.path, ancestors | {real}))


def _is_listed(folder: str, root: Location) -> bool:
    """Whether the walk reaches `folder` without a link. A step of `..` counts as litter too."""
    return not any(map(_is_litter, os.path.relpath(folder, root.path).split("/")))


def file_info(file: Location) -> FileInfo | None:
    """Ask about one file, wherever it is. Return None if it is not there."""
    if file.is_local:
        return local_info(file.path)
    try:
        return remote_info(web.describe(file) if file.is_web else file.fs.info(file.path))
    except FileNotFoundError:
        return None


def local_info(path: str) -> FileInfo | None:
    """Return a file's size and time, or None if no regular file is there."""
    try:
        status = os.stat(path)
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG, errno.ELOOP):
            return None
        raise
    is_regular = stat.S_ISREG(status.st_mode)
    return (status.st_size, str(status.st_mtime_ns), status.st_mtime) if is_regular else None


def remote_info(entry: Mapping[str, Any]) -> FileInfo:
    stamp = next((entry[key] for key in _STAMPS if entry.get(key) is not None), "")
    time = next((entry[key] for key in _TIMES if key in entry), None)
    seconds = time.timestamp() if isinstance(time, datetime) else time
    return entry["size"] or 0, str(stamp), seconds if isinstance(seconds, int | float) else None
