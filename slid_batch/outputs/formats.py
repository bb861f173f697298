"""Each format's files, written from the rows that `Segments.describe` gives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from slid_batch.outputs import kaldi, lhotse
from slid_batch.outputs.carried import with_carried
from slid_batch.outputs.writing import first_of_each, write_csv, write_json_lines, write_lines
from slid_batch.storage import Location

_SOURCE = ("recording_id", "path", "channel", "start", "end")
_LABELS = ("speaker", "gender", "language", "confidence", "declared_language", "declared_speaker")


@dataclass(frozen=True)
class Format:
    files: tuple[str, ...]
    write: Callable[[pa.Table, Sequence[Location]], None]
    """Takes the segments, and a location for each of `files`."""
    is_for_training: bool = True
    """If so, overlap is removed by default, and the audio can be cut."""


def _write_rttm(segments: pa.Table, files: Sequence[Location]) -> None:
    turns, ids = files
    # Both edges are rounded before the duration is taken, so that turns that touch still do.
    start, end = (pc.round(segments[edge], 3) for edge in ("start", "end"))
    lines = pa.table(
        {
            "recording": segments["recording"],
            "channel": pc.add(segments["channel"].fill_null(0), 1),
            "start": start,
            "duration": pc.subtract(end, start),
            "speaker": segments["turn_speaker"],
        }
    )
    form = "SPEAKER {} {} {:.3f} {:.3f} <NA> <NA> {} <NA> <NA>"
    write_lines(turns, lines, lines.column_names, form)
    sources = first_of_each(segments.select(["recording", "recording_id", "path"]), "recording")
    write_csv(ids, sources.rename_columns({"recording": "id"}))


def _write_csv(segments: pa.Table, files: Sequence[Location]) -> None:
    write_csv(
        files[0], with_carried(segments.select(["id", *_SOURCE, "duration", *_LABELS]), segments)
    )


def _write_audio_list(segments: pa.Table, files: Sequence[Location]) -> None:
    """The list is a manifest too, so the source's columns must not pass for the piece's own."""
    names = {"file": "path", **{name: f"source_{name}" for name in _SOURCE}}
    columns = segments.select(["id", "file", "duration", *_LABELS, *_SOURCE])
    write_csv(files[0], with_carried(columns.rename_columns(names), segments))


def _write_nemo(segments: pa.Table, files: Sequence[Location]) -> None:
    keys = {"path": "audio_filepath", "start": "offset", "language": "lang"}
    columns = ["path", "start", "duration", "channel", "language", "confidence", "speaker"]
    columns += ["gender", "id", "recording_id", "declared_language", "declared_speaker"]
    lines = with_carried(segments.select(columns).rename_columns(keys), segments)
    names = lines.column_names
    with files[0].create() as file:
        write_json_lines(file, lines, names, lambda *row: dict(zip(names, row, strict=True)))


FORMATS = {
    "rttm": Format(("turns.rttm", "rttm-ids.csv"), _write_rttm, is_for_training=False),
    "audio": Format(("audio.csv",), _write_audio_list),
    "nemo": Format(("manifest.jsonl",), _write_nemo),
    "lhotse": Format(lhotse.FILES, lhotse.write),
    "kaldi": Format(kaldi.FILES, kaldi.write),
    "csv": Format(("segments.csv",), _write_csv, is_for_training=False),
}
