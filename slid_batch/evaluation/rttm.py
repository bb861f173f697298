"""Reference turns from RTTM files, and the regions to score from UEM files."""

import math
import posixpath
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from slid_batch.corpus.recordings import extension_of
from slid_batch.corpus.sheets import read_lines
from slid_batch.errors import UsageError
from slid_batch.evaluation.diarization import Times, Turns
from slid_batch.storage import Location

_OTHER_RECORDS = frozenset(
    ("SPKR-INFO", "SEGMENT", "NOSCORE", "NO_RT_METADATA", "LEXEME", "NON-LEX", "NON-SPEECH",
     "FILLER", "EDIT", "IP", "SU", "CB", "A/P", "LANGUAGE")
)  # fmt: skip
_RTTM_LINE = "SPEAKER recording channel start duration <NA> <NA> speaker <NA> <NA>"
_UEM_LINE = "recording channel start end"
_FEWEST_RTTM_FIELDS = 8


@dataclass(frozen=True)
class Reference:
    """What `file` says of the recording `name`. `folder` is the file's, below the one given."""

    name: str
    file: Location
    folder: str
    turns: Turns
    regions: Times | None


def read_references(rttm: Location, uem: Location | None = None) -> list[Reference]:
    """Read a file or a folder of RTTMs. Without `uem`, the UEM files beside them are used."""
    given = _read_uems(_find(uem, "uem")) if uem else {}
    root = uem or (rttm if rttm.fs.isdir(rttm.path) else rttm.parent)

    @cache
    def regions_in(folder: str) -> dict[str, Times]:
        """Recordings of one name in several folders each take the UEM in their own."""
        home = root / folder if folder else root
        names = home.names() if home.fs.isdir(home.path) else []
        return _read_uems([home / name for name in names if _is_a(name, "uem")])

    references = []
    for file in _find(rttm, "rttm"):
        folder = file.parent.path[len(rttm.path) :].strip("/")
        for name, turns in _read_rttm(file).items():
            regions = regions_in(folder).get(name, given.get(name))
            references.append(Reference(name, file, folder, turns, regions))
    return references


def _find(place: Location, extension: str) -> list[Location]:
    if not place.exists():
        raise UsageError(f"{place} does not exist. Check the path given to --{extension}.")
    if not place.fs.isdir(place.path):
        return [place]
    paths = sorted(path for path in place.fs.find(place.path) if _is_a(path, extension))
    if not paths:
        raise UsageError(f"{place} holds no .{extension} file. Give one, or a folder of them.")
    return [Location(place.fs, path) for path in paths]


def _is_a(path: str, extension: str) -> bool:
    return extension_of(path) == extension and not posixpath.basename(path).startswith(".")


def _read_rttm(file: Location) -> dict[str, Turns]:
    """A file with no turns says that the recording of its own name holds no speech."""
    times: dict[str, list[tuple[float, float]]] = defaultdict(list)
    speakers: dict[str, list[str]] = defaultdict(list)
    for line, fields in _records(file, fewest=_FEWEST_RTTM_FIELDS):
        if (kind := fields[0].upper()) in _OTHER_RECORDS:
            continue
        if kind != "SPEAKER" or not _FEWEST_RTTM_FIELDS <= len(fields) <= len(_RTTM_LINE.split()):
            raise _bad_line(file, line, _RTTM_LINE)
        name, own = fields[1], times[fields[1]]
        start, duration = (_seconds(text, file, line) for text in fields[3:5])
        if duration:
            own.append((start, start + duration))
            speakers[name].append(fields[7])
    return {
        name: Turns(np.array(times[name], float).reshape(-1, 2), np.array(speakers[name], object))
        for name in list(times) or [posixpath.splitext(file.name)[0]]
    }


def _read_uems(files: list[Location]) -> dict[str, Times]:
    """A recording's own file prevails over one that lists many."""
    regions: dict[str, list[tuple[float, float]]] = defaultdict(list)
    own: dict[str, list[tuple[float, float]]] = defaultdict(list)
    width = len(_UEM_LINE.split())
    for file in files:
        stem = posixpath.splitext(file.name)[0]
        for line, fields in _records(file, fewest=width):
            if len(fields) != width:
                raise _bad_line(file, line, _UEM_LINE)
            start, end = (_seconds(text, file, line) for text in fields[2:])
            if end < start:
                raise UsageError(f"{file}, line {line}: it ends before it starts. Swap the times.")
            (own if fields[0] == stem else regions)[fields[0]].append((start, end))
    return {name: np.array(times) for name, times in (regions | own).items()}


def _records(file: Location, *, fewest: int) -> Iterator[tuple[int, list[str]]]:
    for number, whole in enumerate(read_lines(file), start=1):
        # Files joined with cat have a byte order mark wherever one began.
        line = whole.replace("\ufeff", "").partition(";;")[0].strip()
        if line and not line.startswith(("#", ";")):
            # Between tabs, a name may hold spaces.
            cells = [cell.strip() for cell in line.split("\t") if cell.strip()]
            yield number, cells if len(cells) >= fewest else line.split()


def _seconds(text: str, file: Location, line: int) -> float:
    try:
        seconds = float(text.replace(",", "."))
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise UsageError(f"{file}, line {line}: {text!r} is not a time. Give seconds, from 0 up.")
    return seconds


def _bad_line(file: Location, line: int, form: str) -> UsageError:
    return UsageError(f"{file}, line {line}: expected {form!r}, with no spaces inside a field.")
