"""What is out of date: the corpus's listing against the ledger, column by column."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from slid_batch.corpus.recordings import LABELS
from slid_batch.engine.parts import Part
from slid_batch.engine.stage import Stage
from slid_batch.engine.store import Ledger
from slid_batch.engine.summary import StageSummary, Work

Mask = NDArray[np.bool_]

_NO_IDS = pa.array([], pa.string())
_COMPARED = ["file_version", *LABELS]


@dataclass(frozen=True)
class Revision:
    """Parts to write again as one; given `recordings`, with only those and under their labels."""

    parts: tuple[Part, ...]
    name: str
    recordings: pa.Table | None = None


@dataclass
class Plan:
    """`work` is the recordings to process.

    It has a column for each stage, with the name of the part that holds the recording's current
    result, or null where the stage must run. `copies` may be known files under a new path and time.
    Of the files that OUT has results for, `missing` are gone, and `resized` of the `found` differ.
    """

    work: pa.Table
    copies: pa.Table
    missing: pa.Array
    parts: list[Part] = field(default_factory=list)
    removals: list[Part] = field(default_factory=list)
    revisions: list[Revision] = field(default_factory=list)
    reasons: list[Work] = field(default_factory=list)
    stages: list[StageSummary] = field(default_factory=list)
    relabelled: int = 0
    unlabelled: int = 0
    deleted: int = 0
    found: int = 0
    resized: int = 0


def part_column(stage: str) -> str:
    return f"part:{stage}"


def due_stages(work: pa.Table, stages: Sequence[Stage]) -> list[Stage]:
    return [stage for stage in stages if work[part_column(stage.name)].null_count]


class Planner:
    """Takes one ledger at a time, so that only one is in memory.

    It plans `stages`; other stages' rows follow deleted, changed and relabelled files too. If
    `recordings` has a `digest` column, a file with the ledger's digest counts as unchanged.
    """

    def __init__(
        self,
        recordings: pa.Table,
        stages: Sequence[Stage],
        *,
        run_id: str,
        retry_failed: bool = False,
        keep_missing: bool = False,
    ) -> None:
        self._recordings, self._stages, self._run_id = recordings, stages, run_id
        self._fingerprints = {stage.name: stage.fingerprint for stage in stages}
        self._retried = pa.array(["deferred", "failed"] if retry_failed else ["deferred"])
        self._keep_missing = keep_missing
        self._plan = Plan(recordings, recordings, _NO_IDS)
        self._seconds = recordings["estimated_seconds"].to_numpy().copy()
        marks = np.zeros((5, len(recordings)), bool)
        self._relabelled, self._unlabelled, self._found, self._resized, self._copied = marks
        self._deleted = _NO_IDS

    def add(self, ledger: Ledger) -> None:
        rows = ledger.rows
        places = pc.index_in(rows["recording_id"], self._recordings["recording_id"])
        indices = places.fill_null(0).to_numpy()
        now = self._recordings.select(_COMPARED).take(places)
        is_listed, was_there = _mask(places.is_valid()), _mask(rows["file_version"].is_valid())
        is_missing = was_there & _mask(now["file_version"].is_null())
        is_restamped = _differs(rows["file_version"], now["file_version"])
        is_same = is_listed & ~is_restamped
        if (others := np.flatnonzero(is_restamped & was_there & ~is_missing)).size:
            is_same[others] = self._compare_copies(rows.take(others), indices[others])
        is_retried = _mask(pc.is_in(rows["status"], self._retried))
        is_current = is_same.copy()
        if fingerprint := self._fingerprints.get(ledger.stage):
            is_current &= _mask(pc.starts_with(rows["fingerprint"], fingerprint)) & ~is_retried
        keep = is_current
        if self._keep_missing:
            keep = keep | (is_missing & _mask(pc.not_equal(rows["status"], "deferred")))
        differences = (_differs(rows[label], now[label]) for label in LABELS)
        relabel = keep & is_listed & reduce(np.logical_or, differences, is_restamped & is_same)

        self._relabelled[indices[relabel]] = True
        self._found[indices[was_there & ~is_missing]] = True
        for label in ("language", "speaker"):
            is_lost = relabel & _mask(rows[label].is_valid()) & _mask(now[label].is_null())
            self._unlabelled[indices[is_lost]] = True
        self._plan.missing = _union(self._plan.missing, rows["recording_id"].filter(is_missing))
        self._deleted = _union(self._deleted, rows["recording_id"].filter(~is_listed & ~keep))
        is_timed = is_same & _mask(rows["duration"].is_valid())
        self._seconds[indices[is_timed]] = rows["duration"].filter(is_timed).to_numpy()
        holders = self._revise(ledger, now, indices, keep, is_listed, relabel)
        if fingerprint:
            self._plan.work = self._plan.work.append_column(part_column(ledger.stage), holders)
            self._plan.stages.append(StageSummary.of(ledger))
            is_new = np.ones(len(self._recordings), bool)
            is_new[indices[is_listed]] = False
            is_stale = is_same & ~is_current
            self._explain(ledger.stage, "new", np.flatnonzero(is_new))
            self._explain(ledger.stage, "changed", indices[is_listed & ~is_same & ~keep])
            self._explain(ledger.stage, "other settings", indices[is_stale & ~is_retried])
            self._explain(ledger.stage, "tried again", indices[is_stale & is_retried])

    def finish(self) -> Plan:
        plan = self._plan
        self._explain(None, "relabelled or moved", np.flatnonzero(self._relabelled))
        plan.deleted = len(self._deleted)
        if plan.deleted:
            plan.reasons.append(Work("deleted", [], plan.deleted, None, self._deleted[0].as_py()))
        is_due = (plan.work[part_column(stage.name)].is_null() for stage in self._stages)
        seconds = plan.work.schema.get_field_index("estimated_seconds")
        work = plan.work.set_column(seconds, "estimated_seconds", pa.array(self._seconds))
        plan.work = work.filter(reduce(pc.or_, is_due))
        plan.copies = self._recordings.filter(self._copied)
        plan.relabelled, plan.unlabelled = int(self._relabelled.sum()), int(self._unlabelled.sum())
        plan.found, plan.resized = int(self._found.sum()), int(self._resized.sum())
        return plan

    def _compare_copies(self, rows: pa.Table, indices: NDArray[np.integer]) -> Mask:
        """Return which of the files with a new version are known to have the old content."""
        now = self._recordings.take(indices)
        (old_size, old_name), (size, name) = (_size_and_name(table) for table in (rows, now))
        is_resized = _differs(old_size, size)
        self._resized[indices[is_resized]] = True
        is_alike = ~is_resized & ~_differs(old_name, name) & _mask(rows["digest"].is_valid())
        if "digest" in now.column_names:
            return is_alike & ~_differs(rows["digest"], now["digest"])
        self._copied[indices[is_alike & _differs(rows["path"], now["path"])]] = True
        return np.zeros(len(rows), bool)

    def _revise(
        self,
        ledger: Ledger,
        now: pa.Table,
        indices: NDArray[np.integer],
        keep: Mask,
        is_listed: Mask,
        relabel: Mask,
    ) -> pa.DictionaryArray:
        """Plan each part's fate, and return the part that will hold each listed recording."""
        plan, holders = self._plan, np.full(len(self._recordings), -1, np.int32)
        names: list[str] = []
        start = 0
        for part, rows in ledger.entries:
            span = slice(start, start := start + len(rows))
            name = part.name
            plan.parts.append(part)
            if not keep[span].any():
                plan.removals.append(part)
            elif not keep[span].all() or relabel[span].any():
                name = f"{self._run_id}-r{len(plan.revisions):06}"
                labels = {c: pc.if_else(relabel[span], now[c][span], rows[c]) for c in _COMPARED}
                labels["file_version"] = pc.coalesce(labels["file_version"], rows["file_version"])
                kept = pa.table({"recording_id": rows["recording_id"], **labels}).filter(keep[span])
                plan.revisions.append(Revision((part,), name, kept))
            holders[indices[span][keep[span] & is_listed[span]]] = len(names)
            names.append(name)
        return pa.DictionaryArray.from_arrays(
            pa.array(holders, mask=holders < 0), pa.array(names, pa.string())
        )

    def _explain(self, stage: str | None, reason: str, indices: NDArray[np.integer]) -> None:
        if not len(indices):
            return
        example = self._recordings["recording_id"][int(indices.min())].as_py()
        alike = [w for w in self._plan.reasons if w.reason == reason and w.files == len(indices)]
        if alike and stage and alike[0].example == example:
            alike[0].stages.append(stage)
        else:
            hours = float(self._seconds[indices].sum() / 3600)
            stages = [stage] if stage else []
            self._plan.reasons.append(Work(reason, stages, len(indices), hours, example))


def _union(ids: pa.Array, others: pa.ChunkedArray) -> pa.Array:
    return pa.chunked_array([ids, *others.chunks]).unique()


def _size_and_name(rows: pa.Table) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
    """A file's version is its size, its time or tag, and its name."""
    fields = pc.split_pattern(rows["file_version"], ":", max_splits=2)
    return pc.list_element(fields, 0), pc.list_element(fields, 2)


def _mask(values: pa.ChunkedArray) -> Mask:
    return np.array(values.fill_null(False), dtype=bool)


def _differs(left: pa.ChunkedArray, right: pa.ChunkedArray) -> Mask:
    is_equal = pc.coalesce(pc.equal(left, right), pc.and_(left.is_null(), right.is_null()))
    return ~_mask(is_equal)
