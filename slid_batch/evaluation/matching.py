"""Which recording each reference means."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd

from slid_batch.errors import UsageError
from slid_batch.evaluation.rttm import Reference

_COLUMNS = ["recording_id", "exported_id", "path"]
_EXTENSION = r"\.[^./]*$"
_SPACE = r"\s"


@dataclass
class Matches:
    """References by recording id, and the names of those that fit no recording, or several."""

    found: dict[str, Reference] = field(default_factory=dict)
    unmatched: list[str] = field(default_factory=list)
    ambiguous: dict[str, list[str]] = field(default_factory=dict)


_Index = list[dict[str, list[str]]]
"""For each way to name a recording, best first: the sorted ids that each name fits."""


def match_references(references: Sequence[Reference], recordings: pd.DataFrame) -> Matches:
    """`recordings` has the columns `recording_id`, `exported_id` and `path`."""
    last_names = {posixpath.basename(_plain(each.name)) for each in references}
    index, matches = _index(_with_last_name(recordings, last_names)), Matches()
    for reference in references:
        # References laid out like the corpus tell namesakes apart by their folders.
        in_folder = posixpath.join(reference.folder, reference.name)
        fitting = _fitting(in_folder, index) or _fitting(reference.name, index)
        if not fitting:
            matches.unmatched.append(reference.name)
        elif len(fitting) > 1:
            matches.ambiguous[reference.name] = fitting
        elif earlier := matches.found.get(fitting[0]):
            raise UsageError(
                f"{fitting[0]} has two references: {earlier.name!r} in {earlier.file}, and "
                f"{reference.name!r} in {reference.file}. Remove one, or give --rttm one file."
            )
        else:
            matches.found[fitting[0]] = reference
    return matches


def _plain(name: str) -> str:
    """RTTM has no room for a space, so tools write an underscore."""
    return re.sub(_SPACE, "_", name)


def _with_last_name(recordings: pd.DataFrame, wanted: set[str]) -> pd.DataFrame:
    """Narrow the search in columns: the recordings may be millions, and the references a few."""
    is_wanted = pd.Series(False, recordings.index)
    for column in _COLUMNS:
        names = recordings[column].str.replace("^.*/", "", regex=True)
        names = names.str.replace(_SPACE, "_", regex=True)
        stems = names.str.replace(_EXTENSION, "", regex=True)
        is_wanted |= names.isin(wanted) | stems.isin(wanted)
    return recordings[is_wanted]


def _index(recordings: pd.DataFrame) -> _Index:
    """A name is an id, else an id without its extension, else the end of a path."""
    index: _Index = [defaultdict(list) for _ in range(3)]
    for own, exported, path in sorted(recordings[_COLUMNS].to_numpy().tolist()):
        name, path = _plain(own), _plain(path)
        ends = {
            whole[slash.end() :]
            for whole in (path, re.sub(_EXTENSION, "", path))
            for slash in re.finditer("/", whole)
        }
        ways = {name, exported}, {re.sub(_EXTENSION, "", name)}, ends
        for ids, names in zip(index, ways, strict=True):
            for each in names:
                ids[each].append(own)
    return index


def _fitting(name: str, index: _Index) -> list[str]:
    by_id, by_stem, by_end = index
    name = _plain(name)
    return by_id.get(name) or by_stem.get(name) or by_end.get(name.lstrip("/"), [])
