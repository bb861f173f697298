"""A manifest: a row for each recording, with its path, its labels and whatever else."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slid_batch.corpus.layout import FIELDS
from slid_batch.corpus.metadata import KEYS, tells_words
from slid_batch.corpus.paths import check_paths, choose_base, find_files
from slid_batch.corpus.recordings import Corpus, FileInfo, stretch_names, tabulate
from slid_batch.corpus.sheets import PATH_NAMES, Sheet, as_text, columns_of, first_true
from slid_batch.corpus.times import channels_in, read_stretches, seconds_in
from slid_batch.errors import UsageError
from slid_batch.storage import Location

NAMES = {
    "path": PATH_NAMES,
    "recording_id": ("id", "recording_id"),
    "language": ("language", "locale", "lang", "source_lang"),
    "speaker": ("speaker", "speaker_id", "client_id"),
    "gender": ("gender", "sex"),
    "text": ("text", "sentence", "transcript", "transcription"),
    "offset": ("offset", "start"),
    "duration": ("duration",),
    "end": ("end",),
    "channel": ("channel", "channel_selector"),
}
"""What each column may be called. The first name that a manifest has counts."""

# These columns may hold something else, such as dates. They count only if a cell can be read.
_DOUBTFUL = {"start": seconds_in, "channel": channels_in}


def read_manifest(
    location: Location,
    sheet: Sheet,
    warnings: list[str],
    *,
    bases: Sequence[Location],
    listing: Mapping[str, FileInfo | None],
    crops: bool = False,
) -> Corpus:
    """Turn a sheet's rows into recordings, adding to `warnings`.

    Relative paths start at the first of `bases` that holds them; ids always start at `bases[0]`.
    A duration selects a stretch where there is a column of offsets, or if the format `crops`.
    """
    if not len(sheet):
        sheet = Sheet(pa.table({"path": pa.array([], pa.string())}), sheet.places)
    names = _own_names(location, sheet, crops, warnings)
    has_path = as_text(sheet.cells[names["path"]]).is_valid()
    sheet.warn(warnings, pc.invert(has_path), "have no path and were left out")
    sheet = sheet.filter(has_path)
    texts = ("path", "recording_id", "text", *FIELDS)
    own = {name: as_text(sheet.cells[names[name]]) for name in texts if name in names}
    check_paths(sheet, own["path"])
    stretches = read_stretches(sheet, names)
    base = choose_base(own["path"], bases)
    files = find_files(own["path"], root=bases[0], base=base, listing=listing)
    columns = own | stretches | columns_of(files)
    is_first, audio_rows = _name_recordings(sheet, columns, warnings)
    listed = pa.table(columns) if is_first.all() else pa.table(columns).filter(is_first)
    carried = _carried(sheet, names, own.get("text"))
    _drop_disputed_words(sheet, carried, audio_rows, warnings)
    recordings, order = tabulate(listed)
    corpus = Corpus(location, recordings, warnings=warnings)
    if carried:
        rows = pa.table(carried).take(np.flatnonzero(is_first)[order])
        corpus.metadata = pa.table(columns_of(recordings.select(KEYS)) | columns_of(rows))
    return corpus


def _own_names(
    location: Location, sheet: Sheet, crops: bool, warnings: list[str]
) -> dict[str, str]:
    """Return, for each of `NAMES` that the sheet has, the name of its column there."""
    present = set(sheet.cells.column_names)
    for name in sorted(present & _DOUBTFUL.keys()):
        cells = sheet.cells[name]
        if _DOUBTFUL[name](cells).null_count == len(cells) > as_text(cells).null_count:
            present.remove(name)
            warnings.append(
                f"the column {name!r} of {location} holds no numbers, so it is only carried along"
            )
    found = {own: [name for name in names if name in present] for own, names in NAMES.items()}
    if not found["offset"]:
        found |= {"end": [], "duration": found["duration"] if crops else []}
    if not found["path"]:
        raise UsageError(
            f"{sheet.where(0)}: there is no 'path' or 'audio_filepath', only "
            f"{', '.join(sheet.cells.column_names) or 'nothing'}. Name each recording's file."
        )
    return {own: names[0] for own, names in found.items() if names}


def _name_recordings(sheet: Sheet, columns: dict[str, Any], warnings: list[str]) -> tuple[Any, Any]:
    """Give each row in `columns` an id, and refuse one id for different audio.

    Return which rows are the first with their id, and for each row the first with its audio.
    """
    files, stretches = columns["name"], stretch_names(columns)
    audio = pc.binary_join_element_wise(files, stretches, "")
    ids, file_rows = files, _firsts(files)
    is_another_stretch = pc.not_equal(stretches, stretches.take(file_rows))
    if pc.any(is_another_stretch).as_py():
        is_shared = pa.array(np.isin(file_rows, file_rows[np.asarray(is_another_stretch)]))
        ids = pc.if_else(is_shared, audio, files)
        columns["offset"] = pc.coalesce(columns["offset"], pc.if_else(is_shared, 0.0, None))
    ids = columns["recording_id"] = pc.coalesce(columns.get("recording_id", ids), ids)
    firsts = file_rows if ids.equals(files) else _firsts(ids)
    if (row := first_true(pc.not_equal(audio, audio.take(firsts)))) is not None:
        other = "file" if files[row] != files[firsts[row]] else "stretch"
        raise UsageError(
            f"{sheet.where(row)}: the id {ids[row].as_py()!r} is that of another {other} on "
            f"{sheet.where(firsts[row]).rpartition(', ')[2]}. Give each recording its own id, or "
            "remove the column."
        )
    rows = np.arange(len(ids))
    is_first = firsts == rows
    sheet.warn(warnings, ~is_first, "repeat an earlier file and were left out")
    audio_rows = _firsts(audio) if (file_rows != rows).any() else rows
    is_twin = is_first & (audio_rows != rows)
    sheet.warn(warnings, is_twin, "repeat an earlier file under another id, and were kept")
    return is_first, audio_rows


def _drop_disputed_words(
    sheet: Sheet, carried: dict[str, Any], audio_rows: Any, warnings: list[str]
) -> None:
    """Take the transcripts from rows that give the same audio different ones.

    Such rows are likely stretches whose times stand under column names that we do not know.
    """
    if (audio_rows == np.arange(len(audio_rows))).all():
        return
    words = [name for name, column in carried.items() if tells_words(name, column)]
    differs = np.zeros(len(audio_rows), bool)
    for name in words:
        text = carried[name].cast(pa.string())
        differs |= np.asarray(pc.not_equal(text, text.take(audio_rows)).fill_null(False))
    sheet.warn(
        warnings,
        differs,
        "give other words for the same audio, so it gets no transcript. If they are stretches, "
        "give their seconds in columns called offset and end",
    )
    undisputed = pa.array(np.arange(len(differs)), mask=np.isin(audio_rows, audio_rows[differs]))
    carried |= {name: carried[name].take(undisputed) for name in words}


def _firsts(values: Any) -> Any:
    """Return for each value the row where it first occurs."""
    return pc.index_in(values, values).to_numpy()


def _carried(sheet: Sheet, names: Mapping[str, str], text: Any) -> dict[str, Any]:
    """Return the transcripts, and the columns that mean nothing to us, unless they are empty."""
    # NeMo's manifests for diarization have a dash for no transcript.
    carried = {} if text is None else {"text": pc.if_else(pc.equal(text, "-"), None, text)}
    for name, column in columns_of(sheet.cells).items():
        if name not in names.values():
            while name in (*KEYS, *carried) or not name:
                name = f"source_{name}"
            carried[name] = column
    return {name: column for name, column in carried.items() if column.null_count < len(column)}
