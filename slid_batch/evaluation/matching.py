"""Which recording each reference means."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd

from slid_batch.errors import UsageError
from slid_batch.evaluation.rttm import Reference

_EXTENSION = r"\.[^./]*$"
_SPACE = r"\s"


@dataclass
class Matches:
    """References by recording id, and the names of those that fit no recording, or several."""

    found: dict[str, Reference] = field(default_factory=dict)
    unmatched: list[str] = field(default_factory=list)
    ambiguous: dict[str, list[str]] = field(default_factory=dict)


class _Recording(NamedTuple):
    recording_id: str
    exported_id: str
    path: str


def match_references(references: Sequence[Reference], recordings: pd.DataFrame) -> Matches:
    """`recordings` has the columns `recording_id`, `exported_id` and `path`."""
    namesakes = _by_last_name(recordings, {_last_name(each.name) for each in references})
    matches = Matches()
    for reference in references:
        candidates = namesakes[_last_name(reference.name)]
        # References laid out like the corpus tell namesakes apart by their folders.
        names = (posixpath.join(reference.folder, reference.name), reference.name)
        fitting = _fitting(names[0], candidates) or _fitting(names[1], candidates)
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


def _last_name(name: str) -> str:
    return posixpath.basename(_plain(name))


def _by_last_name(recordings: pd.DataFrame, wanted: set[str]) -> dict[str, set[_Recording]]:
    """Narrow the search in columns: the recordings may be millions, and the references a few."""
    rows = recordings[list(_Recording._fields)]
    namesakes = defaultdict(set)
    for column in rows:
        names = rows[column].str.replace("^.*/", "", regex=True)
        names = names.str.replace(_SPACE, "_", regex=True)
        for keys in (names, names.str.replace(_EXTENSION, "", regex=True)):
            is_wanted = keys.isin(wanted)
            for key, row in zip(keys[is_wanted], rows[is_wanted].to_numpy(), strict=True):
                namesakes[key].add(_Recording(*row))
    return namesakes


def _fitting(name: str, candidates: Iterable[_Recording]) -> list[str]:
    """Return the ids that fit best: whole, else but for the extension, else by the path's end."""
    name, fits = _plain(name), defaultdict(list)
    for candidate in candidates:
        own, path = _plain(candidate.recording_id), _plain(candidate.path)
        ways = (
            name in (own, candidate.exported_id),
            name == re.sub(_EXTENSION, "", own),
            any(
                end.endswith(f"/{name.lstrip('/')}") for end in (path, re.sub(_EXTENSION, "", path))
            ),
        )
        if any(ways):
            fits[ways.index(True)].append(candidate.recording_id)
    return sorted(fits[min(fits)]) if fits else []
