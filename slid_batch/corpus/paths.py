"""From the paths in a manifest to its files. Each folder is resolved and listed only once."""

import os
import posixpath
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from slid_batch.corpus import web
from slid_batch.corpus.folder import file_info, local_info, remote_info
from slid_batch.corpus.recordings import FileInfo, as_utf8, info_columns, map_distinct
from slid_batch.corpus.sheets import Sheet, batches
from slid_batch.credentials import redact
from slid_batch.storage import Location

_PROBES = 20


def check_paths(sheet: Sheet, typed: Any) -> None:
    sheet.refuse(
        pc.match_substring_regex(typed, r"[\x00\x08\t\n\f\r]"),
        "the path {} holds a control character. In JSON, write / or a double backslash.",
        typed,
    )
    suspects = typed.filter(pc.match_substring_regex(typed, "://.*[@?]")).to_pylist()
    secret = pa.array([url for url in suspects if redact(url) != url], pa.string())
    sheet.refuse(
        pc.is_in(typed, secret),
        "the URL holds credentials, which would be stored. Give them in the environment or in "
        "fsspec's configuration.",
    )


def choose_base(typed: Any, bases: Sequence[Location]) -> Location:
    """Return the first of `bases` in which some of the relative paths are found."""
    if len(bases) == 1:
        return bases[0]
    spread = _slashed(typed[:: max(len(typed) // _PROBES, 1)]).to_pylist()
    probes = [path for path in spread if "://" not in path and not path.startswith("/")]
    return next((b for b in bases if any(_holds(b, path) for path in probes)), bases[0])


def _holds(base: Location, path: str) -> bool:
    try:
        return bool(base.fs.isfile(posixpath.normpath(posixpath.join(base.path, path))))
    except OSError:  # A folder above the corpus may be closed to us.
        return False


def find_files(
    typed: Any, *, root: Location, base: Location, listing: Mapping[str, FileInfo | None]
) -> pa.Table:
    """Return each row's `name`, `path`, `location` and `info_columns`.

    Relative paths start at `base`, and names at `root`. Files in `listing` are not asked for.
    """
    distinct = typed.unique()
    literal = map_distinct(web.escaped, distinct) if base.is_web else distinct
    halves = pc.split_pattern(_slashed(literal), "/", max_splits=1, reverse=True)
    is_bare = pc.equal(pc.list_value_length(halves), 1)
    head, tail = (
        pc.list_element(pc.list_slice(halves, 0, 2, return_fixed_size_list=True), index)
        for index in range(2)
    )
    lasts = pc.coalesce(tail, head)
    heads = pc.if_else(is_bare, ".", head).dictionary_encode()
    resolved = [_resolve(f"{folder}/", root, base) for folder in heads.dictionary.to_pylist()]
    folders = [folder for _, folder in resolved]
    prefixes = [_slash_after(folder.path) for folder in folders]
    shown = [as_utf8(_slash_after(str(folder))) for folder in folders]
    # On the corpus's own file system a bare path is kept, so that no credential is written down.
    urls = (f.path if f.fs is root.fs else f.fs.unstrip_protocol(f.path) for f in folders)
    located = [os.fsencode(_slash_after(url)) for url in urls]

    def joined(starts: Sequence[str | bytes], kind: pa.DataType) -> pa.Array:
        pieces = (pa.array(starts, kind).take(heads.indices), lasts.cast(kind))
        return pc.binary_join_element_wise(*pieces, pa.scalar("", kind))

    listed = cache(_list_folder)

    def look_up(file: tuple[int, str]) -> FileInfo | None:
        index, last = file
        folder, path = folders[index], prefixes[index] + last
        if folder.fs is root.fs and path in listing:
            return listing[path]
        if is_local[index]:
            return local_info(path)
        return file_info(folder / last) if folder.is_web else listed(folder).get(path)

    is_local = [folder.is_local for folder in folders]
    # A web server takes a request for each file, so those go side by side.
    apply = next((folder.map for folder in folders if folder.is_web), map)
    wanted = zip(heads.indices.to_pylist(), lasts.to_pylist(), strict=True)
    columns = {
        "name": joined([as_utf8(name) for name, _ in resolved], pa.string()),
        "path": joined(shown, pa.string()),
        "location": joined(located, pa.binary()),
        **info_columns(list(apply(look_up, batch)) for batch in batches(wanted)),
    }
    files = pa.table(columns)
    return files if len(files) == len(typed) else files.take(pc.index_in(typed, distinct))


def _slashed(typed: Any) -> Any:
    return pc.replace_substring(typed, "\\", "/")


def _slash_after(path: str) -> str:
    return path if path.endswith("/") else f"{path}/"


def _resolve(typed: str, root: Location, base: Location) -> tuple[str, Location]:
    """Return the prefix of the names of a typed folder's files, and where that folder is."""
    if "://" in typed:
        folder = web.parse_url(typed, root)
        outside_name = str(folder)
    elif base.is_web:
        outside_name = posixpath.normpath(typed)
        folder = web.joined(base, outside_name)
    else:
        outside_name = posixpath.normpath(typed)
        folder = Location(root.fs, posixpath.normpath(posixpath.join(base.path, outside_name)))
    prefix, own = _slash_after(root.path), _slash_after(folder.path)
    if folder.fs is root.fs and own.startswith(prefix):
        return own[len(prefix) :], folder
    return "" if outside_name == "." else _slash_after(outside_name), folder


def _list_folder(folder: Location) -> dict[str, FileInfo]:
    """One request lists a thousand objects, where asking for each would take a thousand."""
    try:
        entries = folder.fs.ls(folder.path, detail=True)
    except FileNotFoundError:
        return {}
    return {entry["name"]: remote_info(entry) for entry in entries if entry["type"] == "file"}
