"""From OUT's tables to the segments that meet the criteria."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slid_batch.audio.samples import SAMPLE_RATE
from slid_batch.config.export import ExportSettings
from slid_batch.engine.store import Store
from slid_batch.errors import UsageError
from slid_batch.outputs.dialects import Dialects
from slid_batch.outputs.segments import Segments
from slid_batch.outputs.summary import ExportSummary
from slid_batch.outputs.trimming import cut_at_pauses, remove_overlap
from slid_batch.outputs.writing import run_starts
from slid_batch.stages.catalogue import read_table
from slid_batch.stages.identify import LANGUAGES, SPAN, SPANS, STRETCHES, IdentifyStage
from slid_batch.stages.quality import LULLS, QUALITY, QualityStage
from slid_batch.stages.speech import SPEECH
from slid_batch.stages.turns import TURNS

_VERDICT = ("language", "confidence")
_USABLE = ("ok", "damaged")
_LEAST_SHARE_IN_SPAN = 0.8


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
    _add_languages(store, segments, criteria)
    _filter_languages(segments, criteria, Dialects.stored_in(store))
    if criteria.filters_quality:
        _filter_quality(store, segments, criteria)
    shortest = round((criteria.min_duration or 0) * SAMPLE_RATE)
    if criteria.max_duration:
        _limit_duration(store, segments, criteria, shortest)
    segments.keep(segments.lengths >= shortest, otherwise=f"under {shortest / SAMPLE_RATE:g} s")
    return segments


def _owned(rows: pa.Table, recordings: pa.Table) -> pa.Table:
    """Replace `recording_id` by `owner`, its row in `recordings`.

    Rows without one are dropped: a run may have added them since the ledger was read.
    """
    owners = pc.index_in(rows["recording_id"], recordings["recording_id"])
    rows = rows.drop_columns("recording_id").append_column("owner", owners)
    return rows.filter(owners.is_valid()) if owners.null_count else rows


def _turns(store: Store) -> tuple[pa.Table, pa.Table]:
    ledger, rows = read_table(store, TURNS)
    recordings = ledger.rows.combine_chunks()
    return recordings, _owned(rows.drop_columns("overlap_seconds"), recordings)


def fullest_stage(store: Store) -> str:
    """Return the stage with the most recordings. In a tie, prefer one that detects speech."""
    stages = sorted(store.stages(), key=lambda name: (name != "identify", name != "speech", name))
    return max(stages or ["identify"], key=lambda s: sum(p.recordings for p in store.parts(s)))


def _whole_recordings(store: Store) -> tuple[pa.Table, pa.Table]:
    recordings = store.ledger(fullest_stage(store)).rows.combine_chunks()
    count = len(recordings)
    blanks = {
        name: pa.nulls(count, TURNS.schema.field(name).type) for name in ("speaker", *_VERDICT)
    }
    start = recordings["offset"].fill_null(0)
    times = {"start": start, "end": pc.add(start, recordings["duration"].fill_null(0))}
    # A file that lacks the channel has failed, but still has a row here.
    channel = pc.if_else(recordings["duration"].is_valid(), recordings["channel"], None)
    return recordings, pa.table({"owner": np.arange(count), "channel": channel, **times, **blanks})


def _add_languages(store: Store, segments: Segments, criteria: ExportSettings) -> None:
    """Give a segment without a language of its own that of its recording, or of its span."""
    rows = segments.rows
    has_own = rows["confidence"].is_valid()
    if not rows["confidence"].null_count:
        return
    verdicts = _owned(read_table(store, LANGUAGES)[1], segments.recordings)
    if len(verdicts) or pc.any(has_own).as_py():
        found = verdicts.select(_VERDICT).take(pc.index_in(rows["owner"], verdicts["owner"]))
        if criteria.by == "turn":
            found = _by_spans(store, segments, found)
        else:
            found = _no_surer_than_turns(store, segments, found)
        filled = {name: pc.if_else(has_own, rows[name], found[name]) for name in _VERDICT}
    elif criteria.filters_language:
        raise UsageError(
            f"{store.root} holds no identified languages to filter by. "
            "First run: slid run CORPUS OUT"
        )
    else:
        filled = {"language": segments.of_recordings("language")}
        if filled["language"].null_count < len(rows):
            segments.summary.notes.append(
                "No language was identified: these are the declared ones."
            )
    for name, values in filled.items():
        segments.rows = segments.rows.drop_columns(name).append_column(name, values)


def _no_surer_than_turns(store: Store, segments: Segments, verdicts: pa.Table) -> pa.Table:
    """Turns are heard voice by voice, and can show a second language that identification missed."""
    turns = read_table(store, TURNS)[1].filter(pc.field("language").is_valid())
    turns = _owned(turns, segments.recordings)
    turns = turns.append_column("time", pc.subtract(turns["end"], turns["start"]))
    times = turns.group_by(["owner", "language"]).aggregate([("time", "sum")])
    totals = times.group_by("owner").aggregate([("time_sum", "max"), ("time_sum", "sum")])
    main_shares = pc.divide(totals["time_sum_max"], totals["time_sum_sum"])
    limits = main_shares.take(pc.index_in(segments.rows["owner"], totals["owner"])).fill_null(1)
    confidence = pc.min_element_wise(verdicts["confidence"], limits, skip_nulls=False)
    return pa.table({"language": verdicts["language"], "confidence": confidence})


def _by_spans(store: Store, segments: Segments, verdicts: pa.Table) -> pa.Table:
    """In a recording of several languages, give each turn that of the span which holds it."""
    spans = _owned(_spans_by_channel(store), segments.recordings)
    with_unknown = pc.CountOptions("all")
    counts = spans.group_by("owner").aggregate([("language", "count_distinct", with_unknown)])
    mixed = counts.filter(pc.field("language_count_distinct") > 1)["owner"]
    if not len(mixed):
        return verdicts
    # A trained model's spans are of the downmix, even where turns are of one channel.
    owners, origins = segments.rows["owner"], segments.track_origins(segments.rows)
    is_split = np.isin(origins, segments.track_origins(spans))
    tracks = {"owner": owners, "channel": pc.if_else(is_split, segments.rows["channel"], None)}
    turns = segments.ranges + (segments.track_origins(pa.table(tracks)) - origins)[:, None]
    ranges = segments.place(spans)
    order = np.argsort(ranges[:, 0])
    nearest = order[np.searchsorted(ranges[order, 0], turns.sum(axis=1) // 2, side="right") - 1]
    starts, ends = np.clip(turns, ranges[nearest, :1], ranges[nearest, 1:]).T
    shared = ends - starts
    found = spans.take(pa.array(nearest, mask=shared < _LEAST_SHARE_IN_SPAN * segments.lengths))
    is_mixed = pc.is_in(owners, mixed)
    return pa.table({name: pc.if_else(is_mixed, found[name], verdicts[name]) for name in _VERDICT})


def _spans_by_channel(store: Store) -> pa.Table:
    """Return each channel's own spans beside the common ones, which have one party at a time."""
    _, [common, stretches] = store.read(IdentifyStage.name, [SPANS, STRETCHES])
    common = common.select(SPAN.names)
    own = stretches.select(SPAN.names).filter(stretches["channel"].is_valid())
    keys = (own[name].cast(pa.string()) for name in ("recording_id", "channel", "language"))
    firsts = run_starts(pc.binary_join_element_wise(*keys, "\0", null_handling="replace"))
    ends = own["end"].take(np.r_[firsts, len(own)][1:] - 1)
    own = own.take(firsts).set_column(own.column_names.index("end"), "end", ends)
    return pa.concat_tables([common.filter(common["channel"].is_null()), own])


def _filter_languages(segments: Segments, criteria: ExportSettings, dialects: Dialects) -> None:
    if criteria.languages or criteria.agree_with_declared:
        segments.keep(segments.rows["language"].is_valid(), otherwise="language unknown")
    if criteria.languages:
        found = segments.rows["language"]
        present = found.unique().to_pylist()
        meant = {
            name: [label for label in present if dialects.is_meant(label, name)]
            for name in criteria.languages
        }
        if absent := [name for name, labels in meant.items() if not labels]:
            segments.summary.notes.append(
                f"Nothing is in {', '.join(absent)}. Found: {', '.join(sorted(present)) or 'none'}."
            )
        wanted = pa.array([label for labels in meant.values() for label in labels], pa.string())
        segments.keep(pc.is_in(found, wanted), otherwise="another language")
    if (least := criteria.min_confidence) is not None:
        is_sure = pc.greater_equal(segments.rows["confidence"], least)
        segments.keep(is_sure, otherwise=f"confidence under {least:g}")
    if criteria.agree_with_declared:
        segments.keep(
            segments.of_recordings("language").is_valid(), otherwise="no declared language"
        )
        declared = {name: segments.of_recordings(name) for name in ("label", "language")}
        agrees = pc.equal(*dialects.comparable(segments.rows["language"], **declared))
        segments.keep(agrees, otherwise="not the declared language")


def _filter_quality(store: Store, segments: Segments, criteria: ExportSettings) -> None:
    _, [measured] = store.read(QualityStage.name, [QUALITY])
    if len(segments.rows) and not len(measured):
        raise UsageError(
            f"{store.root} holds no clipping or noise measurements. First run: slid run CORPUS OUT"
        )
    measured = _owned(measured, segments.recordings)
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
    speech = _owned(read_table(store, SPEECH)[1], segments.recordings)
    # A downmix pauses only where all its channels do.
    mixed = speech.filter(speech["channel"].is_valid()).drop_columns("channel")
    mixed = mixed.append_column("channel", pa.nulls(len(mixed), pa.int32()))
    spoken = np.concatenate([segments.place(speech), segments.place(mixed)])
    _, [dips] = store.read(QualityStage.name, [LULLS])
    lulls = segments.place(_owned(dips, segments.recordings))
    pieces = cut_at_pauses(segments.ranges, spoken, lulls, longest=longest, shortest=shortest)
    segments.replace(pieces, lost="silence at cuts")
    if pieces.forced_cuts:
        why = "for want of a pause" if len(dips) else "for want of the pauses that slid run finds"
        segments.summary.notes.append(f"Cuts that may split a word: {pieces.forced_cuts:,}, {why}.")
