"""The language of each exported segment, and the filters on it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slid_batch.config.export import ExportSettings
from slid_batch.corpus.recordings import map_distinct
from slid_batch.engine.store import Store
from slid_batch.errors import UsageError
from slid_batch.outputs.dialects import Dialects
from slid_batch.outputs.segments import Segments, owned
from slid_batch.outputs.writing import run_starts
from slid_batch.stages.catalogue import read_table
from slid_batch.stages.identify import LANGUAGES, SPAN, SPANS, STRETCHES, IdentifyStage
from slid_batch.stages.turns import TURNS

_VERDICT = ("language", "confidence")
_LEAST_SHARE_IN_SPAN = 0.8


def add_languages(store: Store, segments: Segments, criteria: ExportSettings) -> None:
    """Give a segment without a language of its own that of its recording, or of its span."""
    rows = segments.rows
    has_own = rows["confidence"].is_valid()
    if not rows["confidence"].null_count:
        return
    verdicts = owned(read_table(store, LANGUAGES)[1], segments.recordings)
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
    turns = read_table(store, TURNS)[1].filter(pc.field("confidence").is_valid())
    turns, owners = owned(turns, segments.recordings), segments.rows["owner"]
    main = verdicts["language"].take(pc.index_in(turns["owner"], owners))
    key = Dialects.stored_in(store).key  # The turns may be those of an earlier model.
    is_main = pc.equal(map_distinct(key, turns["language"]), map_distinct(key, main))
    time = pc.subtract(turns["end"], turns["start"])
    times = {"all": time, "main": pc.if_else(is_main.fill_null(False), time, 0.0)}
    totals = pa.table({"owner": turns["owner"], **times}).filter(main.is_valid()).group_by("owner")
    sums = totals.aggregate([(name, "sum") for name in times])
    shares = pc.divide(sums["main_sum"], sums["all_sum"])
    limits = shares.take(pc.index_in(owners, sums["owner"])).fill_null(1)
    confidence = pc.min_element_wise(verdicts["confidence"], limits, skip_nulls=False)
    return pa.table({"language": verdicts["language"], "confidence": confidence})


def _by_spans(store: Store, segments: Segments, verdicts: pa.Table) -> pa.Table:
    """In a recording of several languages, give each turn that of the span which holds it."""
    spans = owned(_spans_by_channel(store), segments.recordings)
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


def filter_languages(segments: Segments, criteria: ExportSettings, dialects: Dialects) -> None:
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
