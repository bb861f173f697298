"""What the report says of the corpus. Its size does not grow with the corpus's."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slid_batch.corpus.labels import language_name
from slid_batch.corpus.recordings import map_distinct
from slid_batch.engine.store import Store
from slid_batch.outputs.dialects import Dialects
from slid_batch.outputs.report.accuracy import against_labels
from slid_batch.outputs.report.timelines import conversations
from slid_batch.outputs.selection import fullest_stage
from slid_batch.stages.identify import LANGUAGES, SPANS, IdentifyStage
from slid_batch.stages.quality import QUALITY, QualityStage

_LANGUAGES_SHOWN, _REASONS_SHOWN = 40, 25
_CONFIDENCE_EDGES = np.linspace(0, 1, 21)
_SNR_EDGES = np.arange(-5, 65, 5)


def find(store: Store) -> dict[str, Any]:
    """Return JSON values, so that they can be kept for the next report."""
    columns = ["recording_id", "status", "duration", "language", "label", "speaker"]
    recordings = store.read(fullest_stage(store), (), ledger_columns=columns)[0].rows
    findings = {
        "recordings": len(recordings),
        "hours": (pc.sum(recordings["duration"]).as_py() or 0) / 3600,
        **_statuses(store),
        **_languages(store, recordings),
        **store.retrying(lambda: conversations(store)),
    }
    _, [quality] = store.read(QualityStage.name, [QUALITY], ledger_columns=["status"])
    return findings | {"snr": _histogram(quality["snr_db"], _SNR_EDGES) if len(quality) else None}


def _histogram(values: pa.ChunkedArray, edges: Any) -> dict[str, Any]:
    clipped = np.clip(values.drop_null().to_numpy(), edges[0], edges[-1])
    return {"edges": edges.tolist(), "counts": np.histogram(clipped, edges)[0].tolist()}


def _languages(store: Store, recordings: pa.Table) -> dict[str, Any]:
    ledger, [verdicts, spans] = store.read(IdentifyStage.name, [LANGUAGES, SPANS])
    heard = spans.append_column("duration", spans["speech_seconds"])
    dialects, labelled = (
        Dialects.stored_in(store),
        recordings.filter(pc.field("language").is_valid()),
    )
    finest = pc.coalesce(map_distinct(dialects.named, labelled["label"]), labelled["language"])
    declared = labelled.drop_columns("language").append_column("language", finest)
    rows: dict[str | None, dict[str, Any]] = {}
    for kind, table in (("heard", heard), ("declared", declared)):
        for group in _by_language(table, dialects):
            key = group["key"]
            name = language_name(group["language_min"]) if key else "Unknown"
            blank = {"code": key, "name": name, "heard": 0.0, "declared": 0.0, "recordings": 0}
            row = rows.setdefault(key, blank)
            row[kind] = (group["duration_sum"] or 0) / 3600
            if kind == "heard" or not len(verdicts):
                row["recordings"] = group["recording_id_count_distinct"]
    ranked = sorted(
        rows.values(), key=lambda r: (not r["code"], -r["heard"], -r["declared"], r["name"])
    )
    named = [row for row in ranked if row["code"]]
    if rest := named[_LANGUAGES_SHOWN:]:
        sums = {
            name: sum(row[name] for row in rest) for name in ("heard", "declared", "recordings")
        }
        others = {"code": None, "name": f"{len(rest):,} more languages", **sums}
        ranked[_LANGUAGES_SHOWN : len(named)] = [others]
    findings: dict[str, Any] = {"languages": ranked, "identified": None, "accuracy": None}
    if len(verdicts):
        outcomes = {
            c["values"]: c["counts"] for c in verdicts["outcome"].value_counts().to_pylist()
        }
        confidence = {
            outcome: _histogram(
                verdicts["confidence"].filter(pc.equal(verdicts["outcome"], outcome)),
                _CONFIDENCE_EDGES,
            )
            for outcome in ("identified", "unknown")
        }
        findings["identified"] = {
            "count": sum(row["heard"] > 0 for row in named),
            "model": verdicts["model"][0].as_py(),
            "outcomes": outcomes,
            "confidence": confidence,
        }
        findings["accuracy"] = against_labels(ledger, verdicts, spans)
    return findings


def _by_language(rows: pa.Table, dialects: Dialects) -> list[dict[str, Any]]:
    keyed = rows.append_column("key", map_distinct(dialects.key, rows["language"]))
    measures = [("duration", "sum"), ("recording_id", "count_distinct"), ("language", "min")]
    return list(keyed.group_by("key").aggregate(measures).to_pylist())


def _statuses(store: Store) -> dict[str, Any]:
    stages, troubles = {}, []
    for stage in store.stages():
        columns = ["recording_id", "status", "reason"]
        rows = store.read(stage, (), ledger_columns=columns)[0].rows.select(columns)
        stages[stage] = {
            c["values"]: c["counts"] for c in rows["status"].value_counts().to_pylist()
        }
        troubles.append(rows.filter(pc.field("status") != "ok"))
    if not troubles:
        return {"stages": {}, "failed": 0, "reasons": [], "more_reasons": 0}
    rows = pa.concat_tables(troubles)
    # Reasons that differ only in a figure or a path are one reason.
    kinds = pc.replace_substring_regex(rows["reason"], r"'[^']*/[^']*'|\S*/\S*|[\d.,]+", "#")
    groups = (
        rows.append_column("kind", kinds)
        .group_by(["status", "kind"], use_threads=False)
        .aggregate(
            [("recording_id", "count_distinct"), ("recording_id", "first"), ("reason", "first")]
        )
        .drop_columns("kind")
        .rename_columns(["status", "count", "example", "reason"])
    )
    faults = pa.array(["failed", "deferred"])
    groups = groups.append_column("is_fault", pc.is_in(groups["status"], faults))
    groups = groups.sort_by([("is_fault", "descending"), ("count", "descending")])
    return {
        "stages": stages,
        "failed": len(rows["recording_id"].filter(pc.is_in(rows["status"], faults)).unique()),
        "reasons": groups[:_REASONS_SHOWN].to_pylist(),
        "more_reasons": max(len(groups) - _REASONS_SHOWN, 0),
    }
