"""A manifest: a row for each recording, with its path and labels."""

import posixpath
from functools import cache

from slid_batch.corpus.delimited import read_rows
from slid_batch.corpus.folder import local_info
from slid_batch.corpus.layout import FIELDS
from slid_batch.corpus.recordings import Corpus, FileInfo, Recording, tabulate
from slid_batch.errors import UsageError
from slid_batch.storage import Location, redact

EXTENSIONS = ("csv", "tsv")
_OWN_NAMES = ("recording_id", *FIELDS)
_OTHER_NAMES = {
    "id": "recording_id",
    "locale": "language",
    "lang": "language",
    "client_id": "speaker",
    "speaker_id": "speaker",
    "sex": "gender",
}


def read_manifest(manifest: Location) -> Corpus:
    root = manifest.parent
    listing = cache(_list_folder)
    found: dict[str, tuple[int, Recording]] = {}
    repeated, pathless = [], []
    for line, cells in read_rows(manifest, required="path", optional=(*_OWN_NAMES, *_OTHER_NAMES)):
        row = {own: cells[other] for other, own in _OTHER_NAMES.items() if other in cells} | cells
        if not row.get("path"):
            pathless.append(line)
            continue
        if redact(row["path"]) != row["path"]:
            raise UsageError(
                f"{manifest}, line {line}: the URL holds credentials, which would be stored. "
                "Give them in the environment or in fsspec's configuration."
            )
        name, file = _resolve(root, row["path"])
        recording_id = row.get("recording_id") or name
        if recording_id not in found:
            info = local_info(file.path) if file.is_local else listing(file.parent).get(file.path)
            found[recording_id] = line, Recording(recording_id, name, file, info, row)
            continue
        first_line, first = found[recording_id]
        if first.name != name:
            raise UsageError(
                f"{manifest}, line {line}: the id {recording_id!r} is that of another file on "
                f"line {first_line}. Give each recording its own id, or remove the column."
            )
        repeated.append(line)
    corpus = Corpus(manifest, tabulate(manifest, [recording for _, recording in found.values()]))
    for lines, problem in ((repeated, "repeat an earlier file"), (pathless, "have no path")):
        if lines:
            corpus.warnings.append(
                f"{len(lines):,} of the rows in {manifest} {problem} and were left out; "
                f"the first is on line {lines[0]}"
            )
    return corpus


def _resolve(root: Location, typed: str) -> tuple[str, Location]:
    """Return a file's name within the corpus, and the file."""
    if "://" in typed:
        file = Location.parse(typed)
        outside_name = str(file)
    else:
        outside_name = posixpath.normpath(typed.replace("\\", "/"))
        file = Location(root.fs, posixpath.normpath(posixpath.join(root.path, outside_name)))
    prefix = f"{root.path.rstrip('/')}/"
    is_inside = file.fs is root.fs and file.path.startswith(prefix)
    return file.path[len(prefix) :] if is_inside else outside_name, file


def _list_folder(folder: Location) -> dict[str, FileInfo]:
    """One request lists a thousand objects, where asking for each would take a thousand."""
    try:
        entries = folder.fs.ls(folder.path, detail=True)
    except FileNotFoundError:
        return {}
    return {entry["name"]: entry for entry in entries if entry["type"] == "file"}
