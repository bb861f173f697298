"""DEST: an export replaces the last one of its format there, and touches no other file."""

import os
import posixpath
import re
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager

import filelock
import pyarrow as pa
import pyarrow.compute as pc

from slid_batch.engine.store import Store
from slid_batch.errors import SlidError, UsageError
from slid_batch.stages.catalogue import CATALOGUE
from slid_batch.storage import Location

PRIVATE = ".slid-export"
_DRAFT = re.compile(r"(.*/)?\.[0-9a-f]{32}\.tmp")


def refuse_bad_destination(
    dest: Location, store: Store, paths: pa.ChunkedArray, files: Collection[str]
) -> None:
    """`paths` are those of the corpus's recordings, and `files` the names of the format's files."""
    if dest.fs.isfile(dest.path):
        raise UsageError(f"{dest} is a file. DEST must be a folder.")
    tables = {table.folder.split("/")[0] for tables in CATALOGUE.values() for table in tables}
    own_folders = (
        store.root / name for name in (*tables, "recordings", "metadata", "models", "runs")
    )
    if str(dest) == str(store.root) or any(_lies_in(dest, each) for each in own_folders):
        raise UsageError(f"{dest} is where results are kept. Choose another DEST.")
    corpus = store.state().get("corpus", "")
    # A listing of the corpus skips OUT, should OUT lie inside it.
    is_skipped = _lies_in(dest, store.root) and _lies_in(store.root, corpus)
    is_in_corpus = _lies_in(dest, corpus) and not is_skipped
    # An earlier export may have become the corpus, with the user's transcripts in it.
    is_manifest = _lies_in(corpus, dest) and posixpath.basename(corpus) in files
    if (
        is_in_corpus
        or is_manifest
        or pc.any(pc.starts_with(paths, f"{str(dest).rstrip('/')}/")).as_py()
    ):
        raise UsageError(
            f"{dest} lies in the corpus or holds some of it, and the corpus is only read. "
            "Choose another DEST."
        )


def _lies_in(place: Location | str, folder: Location | str) -> bool:
    return bool(folder) and f"{place}/".startswith(f"{str(folder).rstrip('/')}/")


@contextmanager
def replacing(dest: Location, format_name: str, files: set[str]) -> Iterator[None]:
    """Let the block write `files` in `dest`; then remove the earlier export's other files.

    The block takes out of `files` those that it fails to write. A file is listed as ours before it
    is written, so the next export clears up after one that was killed.
    """
    record = dest / PRIVATE / f"{format_name}.files"
    _refuse_links(dest, {PRIVATE})
    with _locked(dest):
        earlier = set(record.read_bytes().decode().splitlines()) if record.exists() else set()
        claimed = earlier | files
        folders = {folder for file in claimed for folder in _parents(file)}
        _refuse_links(dest, folders)
        present = _list(dest, {file.partition("/")[0] for file in claimed})
        if foreign := ((present & files) - earlier) | (present & folders):
            raise UsageError(
                f"{dest / min(foreign)} is in the way, and no export wrote it. "
                "Move it, or choose another DEST."
            )
        ours = (present & earlier) | files
        _write_list(record, ours)
        yield
        drafts = filter(_DRAFT.fullmatch, {*present, *dest.names()})  # Left by a killed export.
        for file in (ours - files).union(drafts):
            (dest / file).remove()
        emptied = {folder for file in ours - files for folder in _parents(file)}
        for folder in sorted(emptied, reverse=True):
            (dest / folder).remove_if_empty()
        _write_list(record, files)


@contextmanager
def _locked(dest: Location) -> Iterator[None]:
    with ExitStack() as stack:
        if dest.is_local:
            try:
                stack.enter_context(filelock.FileLock((dest / PRIVATE / "lock").path, timeout=0))
            except filelock.Timeout:
                raise SlidError(f"another export is writing to {dest}. Wait for it.") from None
        yield


def _parents(file: str) -> Iterator[str]:
    while file := file.rpartition("/")[0]:
        yield file


def _refuse_links(dest: Location, folders: set[str]) -> None:
    for folder in folders if dest.is_local else ():
        if os.path.islink((dest / folder).path):
            raise UsageError(
                f"{dest / folder} is a link, and an export writes only inside DEST. "
                "Remove the link, or choose another DEST."
            )


def _list(dest: Location, tops: set[str]) -> set[str]:
    """Return the files at or below the names `tops`, however much else `dest` holds."""
    found = (dest.fs.find((dest / top).path) for top in tops.intersection(dest.names()))
    return {posixpath.relpath(path, dest.path) for paths in found for path in paths}


def _write_list(record: Location, files: set[str]) -> None:
    record.write_bytes("".join(f"{file}\n" for file in sorted(files)).encode())
