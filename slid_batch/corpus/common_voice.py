"""A Common Voice download: one language's folder, or a release with a folder for each."""

import posixpath
from collections.abc import Collection, Iterable

import pyarrow.compute as pc

from slid_batch.corpus.delimited import read_delimited
from slid_batch.corpus.sheets import Sheet
from slid_batch.storage import Location

CLIPS = "clips"

# The other lists hold clips whose sentence nobody has confirmed, or that listeners rejected.
_PREFERENCE = (("validated.tsv",), ("train.tsv", "dev.tsv", "test.tsv"))


def lists_among(audio: Iterable[str], others: Collection[str]) -> list[str]:
    """Return the TSVs that describe a tree, if all its audio lies in Common Voice's folders."""
    lists = {name for name in others if name.endswith(".tsv")}
    chosen = []
    for clips in sorted({name.rpartition("/")[0] for name in audio}) if lists else ():
        folder, last = posixpath.split(clips)
        kinds = ([posixpath.join(folder, name) for name in kind] for kind in _PREFERENCE)
        own = next(filter(None, ([name for name in kind if name in lists] for kind in kinds)), [])
        if last != CLIPS or not own:
            return []
        chosen += own
    return chosen


def read_list(root: Location, name: str) -> Sheet:
    """Read one of the TSVs, with paths that start at `root`."""
    sheet = read_delimited(root / name, ["path"])
    if "path" not in sheet.cells.column_names:
        return sheet
    files = pc.replace_substring_regex(sheet.cells["path"], rf"^.*{CLIPS}[/\\]", "")
    clips = posixpath.join(posixpath.dirname(name), CLIPS)
    return sheet.with_columns(path=pc.binary_join_element_wise(clips, files, "/"))
