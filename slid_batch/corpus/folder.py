"""A folder of recordings, labelled by a layout or not at all."""

import os
import stat
from collections.abc import Iterator

from slid_batch.audio.formats import EXTENSIONS
from slid_batch.corpus.layout import Layout
from slid_batch.corpus.recordings import Corpus, FileInfo, Recording, extension_of, tabulate
from slid_batch.errors import UsageError
from slid_batch.storage import Location

_SYSTEM_FOLDERS = {"__macosx", "$recycle.bin", "system volume information", "@eadir", "#recycle"}


def read_folder(root: Location, *, layout: Layout | None, skip: Location) -> Corpus:
    """List the recordings below `root`, except those below `skip`."""
    recordings, ignored, unmatched = [], 0, []
    prefix = len(root.path.rstrip("/")) + 1
    for path, info in _local_files(root, skip) if root.is_local else _remote_files(root, skip):
        name = path[prefix:]
        if extension_of(name) not in EXTENSIONS or any(map(_is_litter, name.split("/"))):
            ignored += 1
            continue
        labels, complete = layout.labels(name) if layout else ({}, True)
        if not complete:
            unmatched.append(name)
        recordings.append(Recording(name, name, Location(root.fs, path), info, labels))
    corpus = Corpus(root, tabulate(root, recordings), ignored)
    if unmatched and len(unmatched) == len(recordings):
        raise UsageError(
            f"no recording in {root} fits the layout; {min(unmatched)!r} is one of them. "
            "The layout's first step names the folders directly below the corpus."
        )
    if unmatched:
        corpus.warnings.append(
            f"{len(unmatched):,} of the recordings do not fit the layout and lack labels, "
            f"such as {min(unmatched)!r}"
        )
    return corpus


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _SYSTEM_FOLDERS


def _remote_files(root: Location, skip: Location) -> Iterator[tuple[str, FileInfo]]:
    for path, info in root.fs.find(root.path, detail=True).items():
        if skip.is_local or not path.startswith(f"{skip.path}/"):
            yield path, info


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
    return not any(map(_is_litter, os.path.relpath(folder, root.path).split("/")))  # Also "..".


def local_info(path: str) -> FileInfo | None:
    """Return a file's size and time, or None if no regular file is there."""
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    is_regular = stat.S_ISREG(status.st_mode)
    return {"size": status.st_size, "mtime": status.st_mtime_ns} if is_regular else None
