"""What runs on a worker: decode each file once, run its due stages, write draft parts."""

from __future__ import annotations

import logging
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from slid_batch.corpus.stretches import Decoder, shift_times
from slid_batch.engine import parts
from slid_batch.engine.allocator import reuse_freed_memory
from slid_batch.engine.parts import Draft, Part
from slid_batch.engine.plan import due_stages, part_column
from slid_batch.engine.results import Stored, gather, read_needed
from slid_batch.engine.shards import Shard
from slid_batch.engine.stage import Given, Processor, Result, Stage
from slid_batch.engine.store import Catalogue
from slid_batch.errors import DecodeError
from slid_batch.storage import Location, redact

Row = dict[str, Any]

_log = logging.getLogger(__name__)
_loading = threading.Lock()
_processors: dict[str, tuple[object, Processor]] = {}
_FAULTS = ("failed", "deferred")
_FAULTS_PER_RECEIPT = 20


@dataclass(frozen=True)
class Job:
    """What all the shards of a run share."""

    corpus: Location
    out: Location
    staging: Location
    stages: Sequence[Stage]
    catalogue: Catalogue


@dataclass(frozen=True)
class Receipt:
    """All that returns to the client. `faults` are the first few of the `failed` files."""

    drafts: Sequence[Draft]
    files: int = 0
    audio_seconds: float = 0.0
    failed: int = 0
    faults: Sequence[str] = ()


def load(stage: Stage) -> Processor:
    """Set a stage up once for each worker process. New settings replace the old."""
    with _loading:
        # Stages of one fingerprint give the same rows, but may be given different things.
        key = stage.fingerprint, stage.listens
        if _processors.get(stage.name, (None,))[0] != key:
            reuse_freed_memory()
            _processors.pop(stage.name, None)
            _processors[stage.name] = key, stage.load()
        return _processors[stage.name][1]


def prepare(stages: Sequence[Stage]) -> None:
    for stage in stages:
        load(stage)


def process(shard: Shard, job: Job) -> Receipt:
    recordings = shard.read()
    stages = due_stages(recordings, job.stages)
    processors = {stage.name: load(stage) for stage in stages}
    stored = read_needed(job.out, recordings, stages)
    with Decoder(job.corpus, _scratch_folder()) as decoder:
        outcomes = [
            _process_file(row, job, processors, stored[row["recording_id"]], decoder)
            for row in recordings.to_pylist()
        ]
    return _write(shard, job, recordings, outcomes)


def record_crash(shard: Shard, job: Job) -> Receipt:
    """Record as failed a file that kills every worker that it is given to alone."""
    recordings = shard.read()
    crash = Result("failed", "it crashes the worker, or needs more memory than a worker has")
    outcomes = [(row, {s.name: crash for s in _due(row, job)}) for row in recordings.to_pylist()]
    return _write(shard, job, recordings, outcomes)


def revise(task: tuple[Shard, Part], job: Job) -> Receipt:
    """Write a part again, with only the shard's recordings and with their present labels."""
    shard, old = task
    _, ledger = parts.read_part(job.out, old.stage, old.name)
    contents = [(t, parts.read_rows(job.out, [old], t)) for t in job.catalogue[old.stage]]
    new = replace(old, name=shard.name, replaces=old.name)
    recordings = shard.read()
    draft = parts.write_draft(
        job.staging, new, ledger=ledger, contents=contents, recordings=recordings
    )
    return Receipt([draft])


def _due(row: Row, job: Job) -> list[Stage]:
    return [stage for stage in job.stages if row[part_column(stage.name)] is None]


def _process_file(
    row: Row,
    job: Job,
    processors: Mapping[str, Processor],
    stored: Mapping[str, Stored],
    decoder: Decoder,
) -> tuple[Row, dict[str, Result]]:
    due = _due(row, job)
    names = [stage.name for stage in due]
    if row["file_version"] is None:
        return row, dict.fromkeys(names, Result("failed", "there is no such file"))
    results = {name: earlier.result for name, earlier in stored.items()}
    for earlier in stored.values():
        row |= earlier.description
    listeners = [stage for stage in due if stage.listens and not _inherited_fault(stage, results)]
    try:
        with_tracks = any(stage.wants_tracks for stage in listeners)
        audio = decoder.recording(row, with_tracks=with_tracks) if listeners else None
        for stage in due:
            results[stage.name] = _run(stage, processors[stage.name], Given(results, audio), row)
    except Exception as error:
        results = dict.fromkeys(names, _fault(error, row))
    return row, {name: results[name] for name in names}


def _run(stage: Stage, processor: Processor, given: Given, row: Row) -> Result:
    if fault := _inherited_fault(stage, given.results):
        return fault
    try:
        result = processor(given)
    except Exception as error:
        return _fault(error, row)
    return _with_damage(result, given.audio.damage) if stage.listens else result


def _inherited_fault(stage: Stage, results: Mapping[str, Result]) -> Result | None:
    needed = (results[need.name] for need in stage.needs if need.name in results)
    return next((result for result in needed if result.status in _FAULTS), None)


def _with_damage(result: Result, damage: str | None) -> Result:
    if damage is None or damage in (result.reason or ""):
        return result
    status = "damaged" if result.status == "ok" else result.status
    return replace(result, status=status, reason="; ".join(filter(None, (result.reason, damage))))


def _fault(error: Exception, row: Row) -> Result:
    if isinstance(error, DecodeError):
        return Result("failed", str(error))
    reason = redact(f"{type(error).__name__}: {error}").encode(errors="backslashreplace").decode()
    if isinstance(error, OSError | MemoryError):
        return Result("deferred", reason)
    _log.debug("%s raised", row["recording_id"], exc_info=error)
    return Result("failed", reason)


def _scratch_folder() -> str | None:
    from distributed import get_worker

    try:
        return str(get_worker().local_directory)
    except ValueError:  # Not on a worker.
        return None


def _write(
    shard: Shard, job: Job, recordings: pa.Table, outcomes: Sequence[tuple[Row, dict[str, Result]]]
) -> Receipt:
    drafts = []
    for stage in job.stages:
        done = [(row, results[stage.name]) for row, results in outcomes if stage.name in results]
        if not done:
            continue
        fingerprint = stage.fingerprint
        entries = [row | vars(result) | {"fingerprint": fingerprint} for row, result in done]
        by_id = {row["recording_id"]: result for row, result in done}
        drafts.append(
            parts.write_draft(
                job.staging,
                Part(stage.name, shard.name, (), stage.identity()),
                ledger=pa.Table.from_pylist(entries, parts.ledger_table(stage.name).schema),
                contents=[
                    (t, shift_times(gather(t, by_id), recordings, into="file"))
                    for t in stage.tables
                ],
                recordings=recordings,
            )
        )
    faults = {
        row["recording_id"]: f"{row['recording_id']}: {result.status}, {result.reason}"
        for row, results in outcomes
        for result in results.values()
        if result.status in _FAULTS
    }
    seconds = sum(row.get("duration") or 0.0 for row, _ in outcomes)
    first_faults = list(faults.values())[:_FAULTS_PER_RECEIPT]
    return Receipt(drafts, len(outcomes), seconds, len(faults), first_faults)
