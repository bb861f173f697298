"""A Kaldi data directory."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slid_batch.corpus.sheets import Sheet, as_text, read_lines
from slid_batch.storage import Location

MARKER = "wav.scp"

_BY_UTTERANCE = {"utt2spk": "speaker", "utt2lang": "language", "text": "text"}
_DERIVED = ("utt2dur", "utt2num_frames")


def read_kaldi(folder: Location, names: Collection[str], warnings: list[str]) -> Sheet:
    """Return a row for each utterance. `names` are those of the folder's files."""
    files = _read(folder / MARKER)
    sources = files.cells["value"]
    files.refuse(
        pc.match_substring_regex(sources, r"^\||\|$"),
        "this is a command, and commands are never run. Give the file's path alone: SPHERE, "
        "FLAC, MP3 and the rest are read as they are.",
    )
    files.refuse(
        pc.match_substring_regex(sources, r"\.ark:\d+"),
        "{} lies in an archive, which cannot be read. Write it out with wav-copy.",
        sources,
    )
    paths = pc.replace_substring_regex(sources, r"""^"(.*)"$|^'(.*)'$""", r"\1\2")
    files = files.with_columns(value=paths)
    if "segments" in names:
        sheet = _segments(_read(folder / "segments"), files)
        is_unused = pc.invert(pc.is_in(files.cells["key"], sheet.cells["source_recording_id"]))
        files.warn(warnings, is_unused, "have no line in segments and were left out")
    else:
        sheet = Sheet(pa.table({"id": files.cells["key"], "path": paths}), files.places)
    others = {name: f"utt_{name[4:]}" for name in sorted(names) if name[:4] == "utt2"}
    ids, columns = sheet.cells["id"], {}
    for name, column in (others | _BY_UTTERANCE).items():
        if name in names and name not in _DERIVED and "." not in name:
            columns[column] = _look_up(ids, _read(folder / name))
    if (speakers := columns.get("speaker")) is not None:
        if "spk2gender" in names:
            columns["gender"] = _look_up(speakers, _read(folder / "spk2gender"))
        # Kaldi's way to say that the speaker is unknown.
        columns["speaker"] = pc.if_else(pc.equal(speakers, ids), None, speakers)
    return sheet.with_columns(**columns)


def _read(file: Location) -> Sheet:
    """Return each line's first word as `key`, and the rest as `value`."""
    lines = as_text(pa.array(read_lines(file), pa.string()))
    key, value = _fields(pc.utf8_split_whitespace(lines, max_splits=1), 2)
    cells = pa.table({"key": key, "value": value})
    return Sheet.of(cells, f"{file}, line", np.arange(len(lines)) + 1).filter(lines.is_valid())


def _fields(lists: pa.ChunkedArray, count: int) -> list[pa.ChunkedArray]:
    padded = pc.list_slice(lists, 0, count, return_fixed_size_list=True)
    return [pc.list_element(padded, index) for index in range(count)]


def _look_up(keys: pa.ChunkedArray, table: Sheet) -> pa.ChunkedArray:
    own, values = table.cells["key"], table.cells["value"]
    if not keys.equals(own) or len(own.unique()) < len(own):
        table.refuse(
            pc.not_equal(values, values.take(pc.index_in(own, own))),
            "{} has another value on an earlier line. Remove one.",
            own,
        )
        values = values.take(pc.index_in(keys, own))
    return values


def _segments(lines: Sheet, files: Sheet) -> Sheet:
    words = pc.utf8_split_whitespace(lines.cells["value"])
    lines.refuse(
        pc.invert(pc.is_in(pc.list_value_length(words), pa.array([3, 4]))),
        "give an utterance, a recording, a start and an end, and at most a channel besides.",
    )
    recording, start, end, channel = _fields(words, 4)
    cells = {"id": lines.cells["key"], "path": _look_up(recording, files)}
    times = {"offset": start, "end": end, "channel": channel}
    return Sheet(pa.table({**cells, **times, "source_recording_id": recording}), lines.places)
