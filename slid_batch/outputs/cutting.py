"""Cutting segments into WAV files on the cluster, from one decoding of each file."""

from __future__ import annotations

import wave
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slid_batch.audio.samples import SAMPLE_RATE, Samples
from slid_batch.config.settings import ClusterSettings
from slid_batch.corpus.recordings import Corpus
from slid_batch.corpus.stretches import Decoder
from slid_batch.engine import dispatch, shards, worker
from slid_batch.engine.cluster import connect
from slid_batch.engine.progress import show_progress
from slid_batch.engine.shards import Shard
from slid_batch.engine.summary import RunSummary
from slid_batch.errors import DecodeError, SlidError
from slid_batch.outputs.destination import PRIVATE
from slid_batch.stages.quality import track_of
from slid_batch.storage import Location

if TYPE_CHECKING:
    from distributed import Client

Faults = dict[str, str]
"""Why recordings could not be cut, by their ids."""

_CHANGED = "the file has changed since it was analysed; run again first"
_CRASH = "it crashes the worker, or needs more memory than a worker has"
_SECONDS_PER_HOUR, _SECONDS_PER_PIECE = 2.0, 0.002
_BLOCK = 60 * SAMPLE_RATE


class _Places(NamedTuple):
    corpus: Location
    dest: Location


def plan_cuts(segments: pa.Table, ledger: pa.Table, corpus: Corpus) -> tuple[pa.Table, Faults]:
    """Return a row for each recording that is still as it was analysed, with lists of its pieces.

    `segments` are as `Segments.describe` gives them, with each one's `file` in DEST.
    """
    lists = [(name, "list") for name in ("file", "channel", "start", "end")]
    work = segments.group_by(["recording_id", "file_duration"], use_threads=False)
    work = work.aggregate(lists)

    def look_up(table: pa.Table, column: str) -> pa.ChunkedArray:
        return table[column].take(pc.index_in(work["recording_id"], table["recording_id"]))

    version = look_up(corpus.recordings, "file_version")
    changed = pc.if_else(pc.equal(version, look_up(ledger, "file_version")), None, _CHANGED)
    reasons = pc.if_else(version.is_null(), "the file is no longer in the corpus", changed)
    is_whole = reasons.is_null()
    lost = work["recording_id"].filter(reasons.is_valid()).to_pylist()
    if lost and len(lost) == len(work):
        raise SlidError(
            f"every recording to cut is missing from {corpus.location} or has changed, such as "
            f"{lost[0]}.\nCheck the mount, or run again to bring OUT up to date."
        )
    for column in ("location", "offset", "channel"):
        work = work.append_column(column, look_up(corpus.recordings, column))
    work = work.append_column("duration", look_up(ledger, "duration")).filter(is_whole)
    return work.sort_by("location"), dict(zip(lost, reasons.drop_null().to_pylist(), strict=True))


def cut_audio(
    work: pa.Table, corpus: Location, dest: Location, cluster: ClusterSettings, own: Client | None
) -> Faults:
    """Write the pieces that `plan_cuts` listed."""
    if not len(work):
        return {}
    hours = work["duration"].to_numpy() / 3600
    pieces = pc.list_value_length(work["file_list"]).to_numpy()
    costs = hours * _SECONDS_PER_HOUR + pieces * _SECONDS_PER_PIECE
    file = dest / PRIVATE / "work.arrow"
    faults: Faults = {}
    summary = RunSummary("", "export", str(corpus), str(dest), due=len(work))
    preload = [__name__, "slid_batch.audio.decode"]
    with connect(cluster, own, preload=preload, most_workers=len(work)) as client:
        spans = shards.cut(costs, work["location"], slots=dispatch.count_slots(client))
        tasks = shards.write_shards(file, [("", work[span]) for span in spans])
        total = costs.sum()
        try:
            with show_progress(summary, lambda _: None) as progress:
                for shard, found in _run(client, tasks, _Places(corpus, dest)):
                    faults |= found
                    first = spans[shard.batch].start
                    rows = slice(first + shard.start, first + shard.stop)
                    summary.processed += len(shard)
                    summary.audio_hours += hours[rows].sum()
                    progress.share_done += costs[rows].sum() / total
        finally:
            file.remove()
    return faults


def _run(client: Client, tasks: list[Shard], places: _Places) -> Iterator[tuple[Shard, Faults]]:
    """A shard whose workers die is run alone, and halved down to the culprit."""
    run_tasks: Callable[..., Iterator[tuple[Shard, Any]]] = dispatch.run_tasks
    rounds = [tasks]
    while rounds:
        shared = rounds.pop()
        for shard, faults in run_tasks(client, _cut_shard, shared, places):
            if faults is not None:
                yield shard, faults
            elif len(shared) > 1:
                rounds.append([shard])
            elif len(shard) > 1:
                rounds += [[half] for half in shard.halves()]
            else:
                yield shard, {shard.read()["recording_id"][0].as_py(): _CRASH}


def _cut_shard(shard: Shard, places: _Places) -> Faults:
    faults = {}
    with Decoder(places.corpus, worker._scratch_folder()) as decoder:
        for row in shard.read().to_pylist():
            try:
                _cut_recording(row, decoder, places.dest)
            except Exception as error:
                faults[row["recording_id"]] = str(worker._fault(error, row).reason)
    return faults


def _cut_recording(row: dict[str, Any], decoder: Decoder, dest: Location) -> None:
    with_tracks = any(channel is not None for channel in row["channel_list"])
    audio = decoder.whole_file(row, with_tracks=with_tracks)
    if len(audio.samples) != round(row["file_duration"] * SAMPLE_RATE):
        raise DecodeError(_CHANGED)
    pieces = (row[f"{name}_list"] for name in ("file", "channel", "start", "end"))
    for name, channel, start, end in zip(*pieces, strict=True):
        window = range(round(start * SAMPLE_RATE), round(end * SAMPLE_RATE))
        _write_wav(dest / name, track_of(audio, channel), window)


def _write_wav(target: Location, samples: Samples, window: range) -> None:
    with target.create() as file, wave.open(file, "wb") as wav:
        # With the length known, the header is never rewritten, which a bucket could not do.
        wav.setparams((1, 2, SAMPLE_RATE, len(window), "NONE", ""))
        for start in window[::_BLOCK]:
            block = samples[start : min(start + _BLOCK, window.stop)] * 2**15
            wav.writeframesraw(np.rint(block).clip(-(2**15), 2**15 - 1).astype(np.int16).tobytes())
