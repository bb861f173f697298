"""Cutting segments into WAV files on the cluster, from one decoding of each file."""

from __future__ import annotations

import uuid
import wave
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slid_batch.audio.samples import SAMPLE_RATE, Samples
from slid_batch.config.jobs import NightlySettings
from slid_batch.config.settings import ClusterSettings
from slid_batch.corpus.recordings import STRETCH, Corpus
from slid_batch.corpus.stretches import Decoder
from slid_batch.engine import dispatch, shards, worker
from slid_batch.engine.cluster import connect
from slid_batch.engine.isolation import Culprit, Isolation
from slid_batch.engine.progress import show_progress
from slid_batch.engine.shards import Shard
from slid_batch.engine.summary import RunSummary
from slid_batch.engine.watch import Supervision, Watch
from slid_batch.errors import DecodeError, SlidError
from slid_batch.outputs.destination import PRIVATE
from slid_batch.outputs.ids import language_folders
from slid_batch.storage import Location

if TYPE_CHECKING:
    from distributed import Client

Faults = dict[str, str]
"""Why recordings could not be cut, by their ids."""

_CHANGED = "the file has changed since it was analysed; run again first"
_SECONDS_PER_HOUR, _SECONDS_PER_PIECE = 2.0, 0.002
_PIECE = ("target", "channel", "start", "end")
_BLOCK = 60 * SAMPLE_RATE


class _Places(NamedTuple):
    corpus: Location
    dest: Location


def file_names(segments: pa.Table, folder: str) -> pa.ChunkedArray:
    """Return `folder/language/id.wav` for each segment, with a folder for a turn's recording."""
    steps = (
        language_folders(segments["language"]),
        pc.if_else(segments["turn_speaker"].is_valid(), segments["recording"], None),
        pc.binary_join_element_wise(segments["id"], "wav", "."),
    )
    return pc.binary_join_element_wise(folder, *steps, "/", null_handling="skip")


def plan_cuts(segments: pa.Table, ledger: pa.Table, corpus: Corpus) -> tuple[pa.Table, Faults]:
    """Return a row for each recording that is still as it was analysed, with lists of its pieces.

    `segments` are as `Segments.describe` gives them, with each one's `target` in DEST.
    """
    lists = [(name, "list") for name in _PIECE]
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
    for column in ("location", "file_version", *STRETCH):
        work = work.append_column(column, look_up(corpus.recordings, column))
    for column in ("duration", "digest"):
        work = work.append_column(column, look_up(ledger, column))
    work = work.filter(is_whole).sort_by("location")
    return work, dict(zip(lost, reasons.drop_null().to_pylist(), strict=True))


def cut_audio(
    work: pa.Table, corpus: Location, dest: Location, cluster: ClusterSettings, own: Client | None
) -> Faults:
    """Write the pieces that `plan_cuts` listed."""
    if not len(work):
        return {}
    hours = work["duration"].to_numpy() / 3600
    pieces = pc.list_value_length(work["target_list"]).to_numpy()
    costs = hours * _SECONDS_PER_HOUR + pieces * _SECONDS_PER_PIECE
    staging = dest / PRIVATE / f"work-{uuid.uuid4().hex}"
    faults: Faults = {}
    summary = RunSummary("", "export", str(corpus), str(dest), due=len(work))
    preload = [__name__, "slid_batch.audio.decode"]
    with connect(cluster, own, preload=preload, most_workers=len(work)) as client:
        slots = dispatch.count_slots(client)
        tasks = shards.shard_work(staging / "work.arrow", work, costs, slots=slots)
        total, supervision = costs.sum(), Supervision(staging, NightlySettings().hang_time)
        isolation = Isolation(client, _cut_shard, _Places(corpus, dest), supervision)
        try:
            with show_progress(summary, lambda _: None) as progress:
                for shard, found in isolation.run(tasks):
                    if isinstance(found, Culprit):
                        culprits = work["recording_id"][shard.rows].to_pylist()
                        found = dict.fromkeys(culprits, str(found.result.reason))
                    faults |= found
                    summary.processed += len(shard)
                    summary.audio_hours += hours[shard.rows].sum()
                    progress.share_done += costs[shard.rows].sum() / total
        finally:
            staging.remove_tree()
    return faults


def _cut_shard(shard: Shard, places: _Places, watch: Watch) -> Faults:
    faults, rows = {}, shard.read().to_pylist()
    with Decoder(places.corpus, worker.scratch_folder(), watch.allow) as decoder:
        for row in map(rows.__getitem__, watch.positions()):
            try:
                _cut_recording(row, places.dest, decoder, watch)
            except Exception as error:
                faults[row["recording_id"]] = str(worker.fault_of(error, row).reason)
    return faults


def _cut_recording(row: dict[str, Any], dest: Location, decoder: Decoder, watch: Watch) -> None:
    with_tracks = any(channel is not None for channel in row["channel_list"])
    audio = decoder.whole_file(row, with_tracks=with_tracks)
    if decoder.digest != row["digest"]:
        raise DecodeError(_CHANGED)
    pieces = (row[f"{name}_list"] for name in _PIECE)
    for name, channel, start, end in zip(*pieces, strict=True):
        watch.allow(end - start, "stall")
        window = range(round(start * SAMPLE_RATE), round(end * SAMPLE_RATE))
        _write_wav(dest / name, audio.track(channel), window)


def _write_wav(target: Location, samples: Samples, window: range) -> None:
    with target.create() as file, wave.open(file, "wb") as wav:
        # With the length known, the header is never rewritten, which a bucket could not do.
        wav.setparams((1, 2, SAMPLE_RATE, len(window), "NONE", ""))
        for start in window[::_BLOCK]:
            block = samples[start : min(start + _BLOCK, window.stop)] * 2**15
            wav.writeframesraw(np.rint(block).clip(-(2**15), 2**15 - 1).astype(np.int16).tobytes())
