"""A Kaldi data directory, at 16 kHz."""

import shlex
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slid_batch.audio.formats import HEADERLESS
from slid_batch.audio.samples import SAMPLE_RATE
from slid_batch.corpus.recordings import extension_of
from slid_batch.outputs.carried import transcripts, with_carried
from slid_batch.outputs.headers import are_plain_wav
from slid_batch.outputs.ids import safe_ids
from slid_batch.outputs.writing import (
    first_of_each,
    row_batches,
    run_starts,
    write_csv,
    write_lines,
)
from slid_batch.storage import Location

_BY_UTTERANCE = {
    "segments": (("id", "track", "start", "end"), "{} {} {} {}"),
    "utt2spk": (("id", "speaker"), "{} {}"),
    "utt2lang": (("id", "language"), "{} {}"),
    "utt2dur": (("id", "duration"), "{} {}"),
    # Lhotse needs a line for every utterance, even for one without a transcript.
    "text": (("id", "text"), "{}{}"),
}
FILES = (*_BY_UTTERANCE, "spk2utt", "wav.scp", "reco2dur", "kaldi-ids.csv", "kaldi-columns.csv")
UNLISTABLE = r"[\n\r]|://"
"""Paths that do not fit on a line, or that Kaldi cannot open."""


def write(segments: pa.Table, files: Sequence[Location]) -> None:
    targets = dict(zip(FILES, files, strict=True))
    # Kaldi's recordings are mono, so each channel becomes one.
    channel = pc.binary_join_element_wise("ch", segments["channel"].cast(pa.string()), "")
    tracks = pc.binary_join_element_wise(segments["file_id"], channel, "-", null_handling="skip")
    segments = segments.append_column("track", tracks)
    _write_recordings(segments, targets)
    utterances = _utterances(segments)
    sources = pa.table({"id": utterances["id"], "recording_id": segments["recording_id"]})
    write_csv(targets["kaldi-columns.csv"], with_carried(sources, segments))
    utterances = utterances.sort_by("id")
    for name, (columns, form) in _BY_UTTERANCE.items():
        write_lines(targets[name], utterances, columns, form)
    starts = run_starts(utterances["speaker"])
    ids = pa.ListArray.from_arrays(
        np.r_[starts, len(utterances)], utterances["id"].combine_chunks()
    )
    lists = pa.table(
        {"speaker": utterances["speaker"].take(starts), "ids": pc.binary_join(ids, " ")}
    )
    write_lines(targets["spk2utt"], lists, lists.column_names, "{} {}")


def _utterances(segments: pa.Table) -> pa.Table:
    """Kaldi sorts by utterance and by speaker at once, so each id begins with its speaker's."""
    is_turn = segments["turn_speaker"].is_valid()
    declared = safe_ids(pc.if_else(is_turn, None, segments["speaker"]))
    own = pc.if_else(is_turn, segments["speaker"], segments["recording"])
    language = pc.replace_substring_regex(segments["language"], r"[\s\pZ\pC]+", "_")
    words = pc.replace_substring_regex(transcripts(segments), r"[\s\pZ\p{Cc}]+", " ")
    columns = {
        "id": pc.binary_join_element_wise(declared, segments["id"], "-", null_handling="skip"),
        "speaker": pc.coalesce(declared, own),
        "language": language.fill_null("und"),
        "text": pc.binary_join_element_wise("", words, " ").fill_null(""),
        **{name: segments[name] for name in ("track", "start", "end", "duration")},
    }
    return pa.table(columns)


def _write_recordings(segments: pa.Table, targets: dict[str, Location]) -> None:
    columns = ["track", "path", "sample_rate", "channel"]
    recordings = first_of_each(segments.select([*columns, "channels", "file_duration"]), "track")
    recordings = recordings.sort_by("track")
    recordings = recordings.append_column("is_readable", _are_readable(recordings))
    with targets["wav.scp"].create() as file:
        for rows in row_batches(recordings, [*columns, "is_readable"]):
            file.write("".join(f"{name} {_source(*row)}\n" for name, *row in rows).encode())
    write_lines(targets["reco2dur"], recordings, ["track", "file_duration"], "{} {}")
    sources = recordings.select(["track", "path", "channel"])
    write_csv(targets["kaldi-ids.csv"], sources.rename_columns({"track": "id"}))


def _are_readable(recordings: pa.Table) -> pa.Array:
    """Return which files Kaldi reads as they are: mono 16-bit WAV at 16 kHz."""
    is_readable = (
        (recordings["sample_rate"].to_numpy() == SAMPLE_RATE)
        & (recordings["channels"].to_numpy() == 1)
        & np.asarray(pc.ends_with(recordings["path"], ".wav", ignore_case=True), bool)
    )
    is_readable[is_readable] = are_plain_wav(recordings["path"].filter(is_readable).to_pylist())
    return pa.array(is_readable)


def _source(path: str, rate: int, channel: int | None, is_readable: bool) -> str:
    """Return the path of a file that Kaldi reads as it is, else a command that converts it."""
    if is_readable:
        return path
    reading = ""
    if raw := HEADERLESS.get(extension_of(path)):
        reading = f"-f {raw.demuxer} " + (f"-sample_rate {rate} " if raw.sample_rate else "")
    mixing = "-ac 1" if channel is None else f"-af 'pan=mono|c0=c{channel}'"
    return (
        f"ffmpeg -nostdin -v error {reading}-i {shlex.quote(path)} {mixing} "
        f"-ar {SAMPLE_RATE} -c:a pcm_s16le -f wav - |"
    )
