"""From OUT's tables to the segments that meet the criteria."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slid_batch.audio.samples import SAMPLE_RATE
from slid_batch.config.export import ExportSettings
from slid_batch.engine.store import Store
from slid_batch.errors import UsageError
from slid_batch.outputs.dialects import Dialects
from slid_batch.outputs.languages import add_languages, filter_languages
from slid_batch.outputs.segments import Segments, owned
from slid_batch.outputs.summary import ExportSummary
from slid_batch.outputs.trimming import cut_at_pauses, remove_overlap
from slid_batch.stages.catalogue import read_table
from slid_batch.stages.quality import LULLS, QUALITY, QualityStage
from slid_batch.stages.speech import SPEECH
from slid_batch.stages.turns import TURNS

_USABLE = ("ok", "damaged")


def select(store: Store, criteria: ExportSettings, summary: ExportSummary) -> Segments:
    """Each second that is dropped counts under the first reason that applies."""
    recordings, rows = _turns(store) if criteria.by == "turn" else _whole_recordings(store)
    unusable = recordings.filter(~pc.field("status").isin(_USABLE))["status"].value_counts()
    summary.skipped_recordings = {each["values"]: each["counts"] for each in unusable.to_pylist()}
    segments = Segments(recordings, rows, summary)
    segments.keep(
        pc.is_in(segments.of_recordings("status"), pa.array(_USABLE)),
        otherwise="no speech, or too short",
    )
    segments.keep(segments.lengths > 0, otherwise="empty")
    if criteria.overlap == "remove":
        # First, because a voice that is filtered out can still be heard.
        segments.replace(remove_overlap(segments.ranges), lost="overlapping speech")
    add_languages(store, segments, criteria)
    filter_languages(segments, criteria, Dialects.stored_in(store))
    if criteria.filters_quality:
        _filter_quality(store, segments, criteria)
    shortest = round((criteria.min_duration or 0) * SAMPLE_RATE)
    if criteria.max_duration:
        _limit_duration(store, segments, criteria, shortest)
    segments.keep(segments.lengths >= shortest, otherwise=f"under {shortest / SAMPLE_RATE:g} s")
    return segments


def _turns(store: Store) -> tuple[pa.Table, pa.Table]:
    ledger, rows = read_table(store, TURNS)
    recordings = ledger.rows.combine_chunks()
    return recordings, owned(rows.drop_columns("overlap_seconds"), recordings)


def fullest_stage(store: Store) -> str:
    """Return the stage with the most recordings. In a tie, prefer one that detects speech."""
    stages = sorted(store.stages(), key=lambda name: (name != "identify", name != "speech", name))
    return max(stages or ["identify"], key=lambda s: sum(p.recordings for p in store.parts(s)))


def _whole_recordings(store: Store) -> tuple[pa.Table, pa.Table]:
    recordings = store.ledger(fullest_stage(store)).rows.combine_chunks()
    count = len(recordings)
    blanks = {
        name: pa.nulls(count, TURNS.schema.field(name).type)
        for name in ("speaker", "language", "confidence")
    }
    start = recordings["offset"].fill_null(0)
    times = {"start": start, "end": pc.add(start, recordings["duration"].fill_null(0))}
    # A file that lacks the channel has failed, but still has a row here.
    channel = pc.if_else(recordings["duration"].is_valid(), recordings["channel"], None)
    return recordings, pa.table({"owner": np.arange(count), "channel": channel, **times, **blanks})


def _filter_quality(store: Store, segments: Segments, criteria: ExportSettings) -> None:
    _, [measured] = store.read(QualityStage.name, [QUALITY])
    if len(segments.rows) and not len(measured):
        raise UsageError(
            f"{store.root} holds no clipping or noise measurements. First run: slid run CORPUS OUT"
        )
    measured = owned(measured, segments.recordings)
    # A downmix is as bad as its worst channel.
    worst = measured.group_by("owner").aggregate([("clipping", "max"), ("snr_db", "min")])

    def values(column: str, extreme: str) -> pa.ChunkedArray:
        tracks = (pa.array(segments.track_origins(rows)) for rows in (segments.rows, measured))
        return pc.coalesce(
            measured[column].take(pc.index_in(*tracks)),
            worst[f"{column}_{extreme}"].take(pc.index_in(segments.rows["owner"], worst["owner"])),
        )

    segments.keep(pc.is_in(segments.rows["owner"], worst["owner"]), otherwise="quality unmeasured")
    if (most := criteria.max_clipping) is not None:
        is_intact = pc.less_equal(values("clipping", "max"), most)
        segments.keep(is_intact, otherwise=f"clipping over {most:g}")
    if (least := criteria.min_snr) is not None:
        is_clear = pc.greater_equal(values("snr_db", "min"), least)
        segments.keep(is_clear, otherwise=f"signal-to-noise under {least:g} dB")


def _limit_duration(
    store: Store, segments: Segments, criteria: ExportSettings, shortest: int
) -> None:
    longest = int((criteria.max_duration or 0) * SAMPLE_RATE)
    if not (segments.lengths > longest).any():
        return
    speech = owned(read_table(store, SPEECH)[1], segments.recordings)
    # A downmix pauses only where all its channels do.
    mixed = speech.filter(speech["channel"].is_valid()).drop_columns("channel")
    mixed = mixed.append_column("channel", pa.nulls(len(mixed), pa.int32()))
    spoken = np.concatenate([segments.place(speech), segments.place(mixed)])
    _, [dips] = store.read(QualityStage.name, [LULLS])
    lulls = segments.place(owned(dips, segments.recordings))
    pieces = cut_at_pauses(segments.ranges, spoken, lulls, longest=longest, shortest=shortest)
    segments.replace(pieces, lost="silence at cuts")
    if pieces.forced_cuts:
        why = "for want of a pause" if len(dips) else "for want of the pauses that slid run finds"
        segments.summary.notes.append(f"Cuts that may split a word: {pieces.forced_cuts:,}, {why}.")
