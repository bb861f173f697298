"""What runs on a worker: decode each file once, run its due stages, write draft parts."""

from __future__ import annotations

import itertools
import logging
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from slid_batch.corpus.recordings import extension_of, locate
from slid_batch.engine import parts
from slid_batch.engine.allocator import reuse_freed_memory
from slid_batch.engine.parts import Draft, Part
from slid_batch.engine.plan import part_column
from slid_batch.engine.shards import Shard
from slid_batch.engine.stage import Processor, Result, Stage, Table
from slid_batch.engine.store import Catalogue
from slid_batch.errors import DecodeError
from slid_batch.storage import Location, redact

Row = dict[str, Any]

_log = logging.getLogger(__name__)
_loading = threading.Lock()
_processors: dict[str, tuple[str, Processor]] = {}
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
        if _processors.get(stage.name, ("",))[0] != stage.fingerprint:
            reuse_freed_memory()
            _processors.pop(stage.name, None)
            _processors[stage.name] = stage.fingerprint, stage.load()
        return _processors[stage.name][1]


def process(shard: Shard, job: Job) -> Receipt:
    recordings = shard.read()
    processors = {
        stage.name: load(stage)
        for stage in job.stages
        if recordings[part_column(stage.name)].null_count
    }
    scratch = _scratch_folder()
    outcomes = [_process_file(row, job, processors, scratch) for row in recordings.to_pylist()]
    return _write(shard, job, recordings, outcomes)


def record_crash(shard: Shard, job: Job) -> Receipt:
    """Record as failed a file that kills every worker that it is given to alone."""
    recordings = shard.read()
    crash = Result("failed", "it crashes the worker, or needs more memory than a worker has")
    outcomes = [(row, dict.fromkeys(_due(row, job), crash)) for row in recordings.to_pylist()]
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


def _due(row: Row, job: Job) -> list[str]:
    return [stage.name for stage in job.stages if row[part_column(stage.name)] is None]


def _process_file(
    row: Row, job: Job, processors: Mapping[str, Processor], scratch: str | None
) -> tuple[Row, dict[str, Result]]:
    from slid_batch.audio.decode import decode  # The client needs no codecs.

    due = _due(row, job)
    if row["file_version"] is None:
        return row, dict.fromkeys(due, Result("failed", "there is no such file"))
    results: dict[str, Result] = {}
    try:
        source = locate(job.corpus, row["location"])
        extension = extension_of(source.path)
        with source.open() as file, decode(file, extension=extension, scratch=scratch) as audio:
            row |= {
                "duration": audio.duration,
                "sample_rate": audio.sample_rate,
                "channels": audio.channels,
            }
            for name in due:
                try:
                    results[name] = _with_damage(processors[name](audio), audio.damage)
                except Exception as error:
                    results[name] = _fault(error, row)
    except Exception as error:
        results = dict.fromkeys(due, _fault(error, row))
    return row, results


def _with_damage(result: Result, damage: str | None) -> Result:
    if damage is None:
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
        drafts.append(
            parts.write_draft(
                job.staging,
                Part(stage.name, shard.name, (), stage.identity()),
                ledger=pa.Table.from_pylist(entries, parts.ledger_table(stage.name).schema),
                contents=[(table, _gather(table, done)) for table in stage.tables],
                recordings=recordings,
            )
        )
    faults = {
        row["recording_id"]: f"{row['recording_id']}: {result.status}, {result.reason}"
        for row, results in outcomes
        for result in results.values()
        if result.status in ("failed", "deferred")
    }
    seconds = sum(row.get("duration", 0.0) for row, _ in outcomes)
    first_faults = list(faults.values())[:_FAULTS_PER_RECEIPT]
    return Receipt(drafts, len(outcomes), seconds, len(faults), first_faults)


def _gather(table: Table, done: Sequence[tuple[Row, Result]]) -> pa.Table:
    """Join the recordings' rows into one Arrow table; the label columns stay empty for now."""
    owned = [
        (row, result.rows[table.folder]) for row, result in done if table.folder in result.rows
    ]
    if not owned:
        return table.schema.empty_table()
    counts = [len(next(iter(columns.values()))) for _, columns in owned]
    ids = pa.array([row["recording_id"] for row, _ in owned])
    arrays = {"recording_id": ids.take(np.repeat(np.arange(len(owned)), counts))}
    for name in owned[0][1]:
        pieces = [columns[name] for _, columns in owned]
        is_numeric = isinstance(pieces[0], np.ndarray)
        values = np.concatenate(pieces) if is_numeric else list(itertools.chain(*pieces))
        arrays[name] = pa.array(values, table.schema.field(name).type)
    blanks = {f.name: pa.nulls(sum(counts), f.type) for f in table.schema if f.name not in arrays}
    return pa.table(arrays | blanks, schema=table.schema)
