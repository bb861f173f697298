"""Putting the chosen segments into DEST: as references to the corpus, or with their own audio."""

from __future__ import annotations

from collections.abc import Collection
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slid_batch.audio.samples import SAMPLE_RATE
from slid_batch.config.settings import Settings
from slid_batch.corpus.metadata import metadata_of
from slid_batch.corpus.reading import read_corpus
from slid_batch.corpus.recordings import is_spelled_out
from slid_batch.corpus.sheets import columns_of
from slid_batch.engine.store import Store
from slid_batch.errors import UsageError
from slid_batch.outputs import cutting, kaldi
from slid_batch.outputs.destination import replacing
from slid_batch.outputs.formats import FORMATS
from slid_batch.outputs.ids import language_folders
from slid_batch.outputs.segments import Segments
from slid_batch.outputs.summary import ExportSummary
from slid_batch.outputs.writing import run_starts
from slid_batch.storage import Location, naming_faults

if TYPE_CHECKING:
    from distributed import Client


def write_references(segments: Segments, store: Store, dest: Location, settings: Settings) -> None:
    """Write manifests that point into the corpus, which need not be at hand."""
    format = segments.summary.format
    is_misspelled = is_spelled_out(segments.recordings["path"]).take(segments.rows["owner"])
    if FORMATS[format].is_for_training:
        segments.keep(
            pc.invert(is_misspelled), otherwise="its file's name is not UTF-8; use --cut-audio"
        )
    elif pc.any(is_misspelled).as_py():
        example = segments.of_recordings("path").filter(is_misspelled)[0].as_py()
        segments.summary.notes.append(
            f"Some file names are not UTF-8, so their paths will not open, such as {example}. "
            "Rename them, or use --format audio."
        )
    if format == "kaldi":
        is_unlistable = pc.match_substring_regex(segments.recordings["path"], kaldi.UNLISTABLE)
        segments.keep(
            pc.invert(is_unlistable).take(segments.rows["owner"]),
            otherwise="wav.scp cannot hold its URL or path; use --cut-audio",
        )
    folders = _by_folder(_describe(segments, store), settings)
    if format == "nemo" and pc.any(pc.greater(segments.of_recordings("channels"), 1)).as_py():
        segments.summary.notes.append(
            "Some files have several channels, and a NeMo manifest cannot choose among them. "
            "--cut-audio gives each segment as mono, from its own channel."
        )
    with replacing(dest, format, _manifests_in(folders, segments.summary)):
        for folder, rows in folders.items():
            _write(format, rows, dest / folder)


def write_cut(
    segments: Segments, store: Store, dest: Location, settings: Settings, client: Client | None
) -> None:
    """Write a WAV file for each segment, and manifests that point at those."""
    summary, format = segments.summary, segments.summary.format
    if format == "kaldi" and not dest.is_local:
        raise UsageError(f"Kaldi cannot read audio from {dest}. Choose a local DEST.")
    audio_folder = "audio" if format == "audio" else f"{format}-audio"
    rows = _describe(segments, store)
    rows = rows.append_column("file", cutting.file_names(rows, audio_folder))
    steps = [_folder_of_each(rows)] if settings.export.per_language else []
    rows = rows.append_column("target", pc.binary_join_element_wise(*steps, rows["file"], ""))
    folders = _by_folder(rows, settings)
    files = _manifests_in(folders, summary) | set(rows["target"].to_pylist())
    source = Location.parse(store.state()["corpus"])
    with naming_faults("read", source):
        corpus = read_corpus(source, layout=settings.corpus.layout, out=store.root)
    work, faults = cutting.plan_cuts(rows, segments.recordings, corpus)
    with replacing(dest, format, files):
        faults |= cutting.cut_audio(work, corpus.location, dest, settings.cluster, client)
        is_lost = pc.is_in(rows["recording_id"], pa.array(faults, pa.string()))
        files.difference_update(rows["target"].filter(is_lost).to_pylist())
        segments.keep(pc.invert(is_lost), otherwise="could not be cut")
        left = _by_folder(rows.filter(pc.invert(is_lost)), settings) if faults else folders
        for folder in folders:
            own = left.get(folder, rows[:0])
            _write(format, own if format == "audio" else _as_whole_files(own, dest), dest / folder)
    summary.faults = dict(sorted(faults.items()))
    if len(segments.rows) and not settings.export.per_language:
        summary.files.append(f"{audio_folder}/")


def _describe(segments: Segments, store: Store) -> pa.Table:
    is_bare = segments.summary.format == "rttm"  # It has no place for the manifest's columns.
    return segments.describe(None if is_bare else metadata_of(store.root, segments.recordings))


def _folder_of_each(rows: pa.Table) -> pa.ChunkedArray:
    return pc.binary_join_element_wise("language=", language_folders(rows["language"]), "/", "")


def _by_folder(rows: pa.Table, settings: Settings) -> dict[str, pa.Table]:
    """Return the rows of each folder that gets manifests. DEST itself is the empty name."""
    if not settings.export.per_language:
        return {"": rows}
    folders = _folder_of_each(rows)
    order = pc.sort_indices(folders)
    folders, rows = folders.take(order), rows.take(order)
    edges = np.r_[run_starts(folders), len(rows)].tolist()
    return {folders[start].as_py(): rows[start:end] for start, end in pairwise(edges)}


def _manifests_in(folders: Collection[str], summary: ExportSummary) -> set[str]:
    """Return the manifests' paths in DEST, and name them or their folders in the summary."""
    names = FORMATS[summary.format].files
    summary.files = list(names if "" in folders else folders)
    return {folder + name for folder in folders for name in names}


def _as_whole_files(rows: pa.Table, dest: Location) -> pa.Table:
    """Describe each segment as a recording of its own."""
    count = len(rows)
    columns = columns_of(rows) | {
        "file_id": rows["id"],
        "path": pc.binary_join_element_wise(str(dest), rows["target"], "/"),
        "sample_rate": pa.repeat(SAMPLE_RATE, count),
        "channels": pa.repeat(1, count),
        "channel": pa.nulls(count, pa.int32()),
        "file_duration": rows["duration"],
        "start": pa.repeat(0.0, count),
        "end": rows["duration"],
    }
    return pa.table(columns)


def _write(format: str, rows: pa.Table, folder: Location) -> None:
    FORMATS[format].write(rows, [folder / name for name in FORMATS[format].files])
