"""Who speaks when: figures over all turns, and a few recordings to look at."""

from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slid_batch.corpus.labels import language_name
from slid_batch.engine import parts
from slid_batch.engine.stage import Table
from slid_batch.engine.store import Store
from slid_batch.outputs.dialects import Dialects
from slid_batch.outputs.report.clips import excerpt
from slid_batch.stages.identify import SPANS, IdentifyStage
from slid_batch.stages.turns import TURNS, TurnsStage

_SHOWN, _RICH_SHOWN = 7, 5
_MOST_TURNS_DRAWN = 300
_EXCERPT_SECONDS = 12.0
_PARTS_AT_ONCE = 32
_SPEAKER_EDGES = np.arange(1, 10)


def conversations(store: Store) -> dict[str, Any]:
    """Turns are read a few parts at a time, for a corpus may have tens of millions."""
    has_turns = TurnsStage.name in store.stages()
    stage, table = (TurnsStage.name, TURNS) if has_turns else (IdentifyStage.name, SPANS)
    own = store.parts(stage)
    pieces = [
        _per_recording(parts.read_rows(store.root, own[at : at + _PARTS_AT_ONCE], table))
        for at in range(0, max(len(own), 1), _PARTS_AT_ONCE)
    ]
    recordings = pa.concat_tables(pieces)
    findings: dict[str, Any] = {
        "speakers": None,
        "timelines": _timelines(store, _choose(recordings), table),
    }
    if has_turns and len(recordings):
        counts = np.minimum(recordings["speakers"].to_numpy(), _SPEAKER_EDGES[-2])
        findings["speakers"] = {
            "turns": pc.sum(recordings["turns"]).as_py(),
            "hours": pc.sum(recordings["seconds"]).as_py() / 3600,
            "multilingual": pc.sum(pc.greater(recordings["languages"], 1)).as_py(),
            "counts": np.histogram(counts, _SPEAKER_EDGES)[0].tolist(),
        }
    return findings


def _per_recording(rows: pa.Table) -> pa.Table:
    if "speaker" not in rows.column_names:
        rows = rows.append_column("speaker", pa.nulls(len(rows), pa.string()))
    rows = rows.append_column("seconds", pc.subtract(rows["end"], rows["start"]))
    measures = {
        "speakers": ("speaker", "count_distinct"),
        "languages": ("language", "count_distinct"),
        "language": ("language", "min"),
        "turns": ("seconds", "count"),
        "seconds": ("seconds", "sum"),
        "end": ("end", "max"),
    }
    groups = rows.group_by("recording_id", use_threads=False).aggregate(list(measures.values()))
    return groups.rename_columns(["recording_id", *measures])


def _choose(recordings: pa.Table) -> list[str]:
    """Take some with several languages or speakers, then one for each of the commonest languages.

    The order depends on a recording's own results alone, so the choice outlasts most runs.
    """
    # A fixed shuffle: the fractional parts of multiples of the golden ratio spread evenly.
    chance = np.modf(np.rint(recordings["end"].to_numpy() * 1000) * (5**0.5 - 1) / 2)[0]
    richness = 2 * (recordings["languages"].to_numpy() > 1) + (
        recordings["speakers"].to_numpy() > 1
    )
    keyed = recordings.append_column("rank", pa.array(chance - richness))
    order = [("rank", "ascending"), ("recording_id", "ascending")]
    ranked = keyed.select(["recording_id", "language", "rank"]).sort_by(order)
    rich, plain = ranked[: np.count_nonzero(richness)], ranked[np.count_nonzero(richness) :]
    counts = plain["language"].drop_null().value_counts().to_pylist()
    common = [c["values"] for c in sorted(counts, key=lambda c: (-c["counts"], c["values"]))]
    firsts = plain.take(pc.index_in(pa.array(common, pa.string()), plain["language"]))
    chosen = (
        rows["recording_id"][:_SHOWN].to_pylist() for rows in (rich[:_RICH_SHOWN], firsts, ranked)
    )
    return list(dict.fromkeys(name for names in chosen for name in names))[:_SHOWN]


def _rows_of(
    store: Store, stage: str, table: Table, ids: list[str]
) -> tuple[dict[str, Any], dict[str, list[dict[str, Any]]]]:
    """Return these recordings' ledger entries and rows, from the parts that hold them."""
    entries: dict[str, Any] = {}
    rows = defaultdict(list)
    is_wanted = pc.field("recording_id").isin(ids)
    for part, listed in store.read(stage, (), ledger_columns=["recording_id"])[0].entries:
        if pc.any(pc.is_in(listed["recording_id"], pa.array(ids))).as_py():
            ledger = parts.read_part(store.root, stage, part.name)[1].filter(is_wanted)
            entries |= {entry["recording_id"]: entry for entry in ledger.to_pylist()}
            content = parts.read_rows(store.root, [part], table).filter(is_wanted)
            for row in content.sort_by("start").to_pylist():
                rows[row["recording_id"]].append(row)
    return entries, rows


def _timelines(store: Store, ids: list[str], table: Table) -> list[dict[str, Any]]:
    if not ids:
        return []
    entries, spans = _rows_of(store, IdentifyStage.name, SPANS, ids)
    turns: dict[str, list[dict[str, Any]]] = {}
    if table is TURNS:
        entries, turns = _rows_of(store, TurnsStage.name, TURNS, ids)
    dialects = Dialects.stored_in(store)
    return [
        _timeline(entries[key], turns.get(key, []), spans[key], dialects)
        for key in ids
        if key in entries
    ]


def _timeline(
    entry: dict[str, Any],
    turns: list[dict[str, Any]],
    spans: list[dict[str, Any]],
    dialects: Dialects,
) -> dict[str, Any]:
    rows, start = turns or spans, entry["offset"] or 0.0
    is_cut = len(rows) > _MOST_TURNS_DRAWN
    end = rows[_MOST_TURNS_DRAWN]["start"] if is_cut else start + entry["duration"]
    lanes, speakers = defaultdict(list), {row["speaker"] for row in turns}
    # A lone speaker's turns show the languages, if they have any.
    is_redundant = len(speakers) == 1 and turns[0]["confidence"] is not None
    for row in (*spans[: 0 if is_redundant else _MOST_TURNS_DRAWN], *turns[:_MOST_TURNS_DRAWN]):
        if row["start"] < end:
            language, unnamed = row["language"], "" if row["confidence"] is None else "Unknown"
            lanes[row.get("speaker", "Language")].append(
                {
                    "start": row["start"],
                    "end": min(row["end"], end),
                    "code": language and dialects.key(language),
                    "name": language_name(language) if language else unnamed,
                }
            )
    voices = [(row.get("speaker"), row["language"]) for row in rows]
    change = next(
        (row for row, voice in zip(rows, voices, strict=True) if voice != voices[0]), None
    )
    first = change["start"] - _EXCERPT_SECONDS / 2 if change else rows[0]["start"]
    return {
        "recording_id": entry["recording_id"],
        "start": start,
        "end": end,
        "duration": entry["duration"],
        "is_cut": is_cut,
        "speakers": len(speakers),
        "lanes": lanes,
        "excerpt": excerpt(entry, first, _EXCERPT_SECONDS),
    }
