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

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Revision:
    """A part to write again with only these recordings, under their present labels."""

    part: Part
    name: str
    recordings: pa.Table


@dataclass
class Plan:
    """`work` is the recordings to process.

    It has a column for each stage, with the name of the part that holds the recording's current
    result, or null where the stage must run.
    """

    work: pa.Table
    removals: list[Part] = field(default_factory=list)
    revisions: list[Revision] = field(default_factory=list)
    relabelled: int = 0
    unlabelled: int = 0
    deleted: int = 0


def part_column(stage: str) -> str:
    return f"part:{stage}"


def due_stages(work: pa.Table, stages: Sequence[Stage]) -> list[Stage]:
    return [stage for stage in stages if work[part_column(stage.name)].null_count]


def make_plan(
    recordings: pa.Table,
    ledgers: Sequence[Ledger],
    stages: Sequence[Stage],
    *,
    run_id: str,
    retry_failed: bool = False,
) -> Plan:
    """Plan `stages`. Other stages' rows follow deleted, changed and relabelled files too."""
    plan = Plan(recordings)
    fingerprints = {stage.name: stage.fingerprint for stage in stages}
    retried = pa.array(["deferred", "failed"] if retry_failed else ["deferred"])
    relabelled, unlabelled = np.zeros((2, len(recordings)), bool)
    deleted = []
    for ledger in ledgers:
        rows = ledger.rows
        places = pc.index_in(rows["recording_id"], recordings["recording_id"])
        now = recordings.select(["file_version", *LABELS]).take(places)
        keep = _mask(places.is_valid()) & ~_differs(rows["file_version"], now["file_version"])
        if ledger.stage in fingerprints:
            keep &= _mask(pc.starts_with(rows["fingerprint"], fingerprints[ledger.stage]))
            keep &= ~_mask(pc.is_in(rows["status"], retried))
        relabel = keep & reduce(np.logical_or, (_differs(rows[c], now[c]) for c in LABELS))
        indices = places.fill_null(0).to_numpy()
        relabelled[indices[relabel]] = True
        for label in ("language", "speaker"):
            is_lost = keep & _mask(rows[label].is_valid()) & _mask(now[label].is_null())
            unlabelled[indices[is_lost]] = True
        deleted += rows["recording_id"].filter(places.is_null()).chunks
        holders = _revise(plan, ledger, recordings, indices, keep, relabel, run_id)
        if ledger.stage in fingerprints:
            plan.work = plan.work.append_column(part_column(ledger.stage), holders)
    is_due = (plan.work[part_column(stage.name)].is_null() for stage in stages)
    plan.work = plan.work.filter(reduce(pc.or_, is_due))
    plan.relabelled, plan.unlabelled = int(relabelled.sum()), int(unlabelled.sum())
    plan.deleted = len(pa.chunked_array(deleted, pa.string()).unique())
    return plan


def _revise(
    plan: Plan,
    ledger: Ledger,
    recordings: pa.Table,
    indices: NDArray[np.integer],
    keep: Mask,
    relabel: Mask,
    run_id: str,
) -> pa.Array:
    """Plan each part's fate, and return the part that will hold each recording of the corpus."""
    holders = np.full(len(recordings), -1)
    names: list[str] = []
    start = 0
    for part, rows in ledger.entries:
        span = slice(start, start := start + len(rows))
        kept = indices[span][keep[span]]
        name = part.name
        if not len(kept):
            plan.removals.append(part)
        elif len(kept) < len(rows) or relabel[span].any():
            name = f"{run_id}-r{len(plan.revisions):06}"
            plan.revisions.append(Revision(part, name, recordings.take(kept)))
        holders[kept] = len(names)
        names.append(name)
    return pa.array(names, pa.string()).take(pa.array(holders, mask=holders < 0))


def _mask(values: pa.ChunkedArray) -> Mask:
    return np.array(values.fill_null(False), dtype=bool)


def _differs(left: pa.ChunkedArray, right: pa.ChunkedArray) -> Mask:
    return _mask(pc.not_equal(left.fill_null(""), right.fill_null("")))
