"""What runs on a worker: decode each file once, run its due stages, write draft parts."""

from __future__ import annotations

import io
import logging
import math
import re
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.resources import files
from typing import Any

import pyarrow as pa

from slid_batch.corpus.stretches import Decoder, shift_times
from slid_batch.credentials import redact_message
from slid_batch.engine import parts
from slid_batch.engine.allocator import reuse_freed_memory
from slid_batch.engine.parts import Draft, Part
from slid_batch.engine.plan import due_stages, part_column
from slid_batch.engine.results import Stored, gather, read_needed
from slid_batch.engine.shards import Shard
from slid_batch.engine.stage import Given, Processor, Result, Stage
from slid_batch.engine.watch import Supervision, Watch, watching
from slid_batch.errors import DecodeError, UploadInProgressError
from slid_batch.storage import Location

Row = dict[str, Any]

_log = logging.getLogger(__name__)
_loading = threading.Lock()
_processors: dict[str, tuple[object, Processor]] = {}
_FAULTS = ("failed", "deferred")
_FAULTS_PER_RECEIPT = 20
_SLOWEST_MACHINE = 50  # Times a stage's usual cost.
_OUT_OF_MEMORY = re.compile("out of memory|allocate memory|bad_alloc")  # torch and ONNX Runtime.
_GOOD_FILE = files("slid_batch") / "sample_corpus/en/auth-incorrect.opus"
_GOOD_FILE_SECONDS = 10

STILL_WRITTEN = Result("deferred", "it is still being written")


@dataclass(frozen=True)
class Job:
    """What all the shards of a run share."""

    run_id: str
    corpus: Location
    out: Location
    staging: Location
    stages: Sequence[Stage]
    deadline: float = math.inf


@dataclass(frozen=True)
class Receipt:
    """All that returns to the client. `faults` are the first few of the `failed` files.

    It covers the first `recordings` of its shard, of which `postponed` are still being written.
    """

    drafts: Sequence[Draft]
    recordings: int = 0
    postponed: int = 0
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


def process(shard: Shard, job: Job, watch: Watch) -> Receipt:
    recordings = shard.read()
    stages = due_stages(recordings, job.stages)
    processors = {stage.name: load(stage) for stage in stages}
    stored, rows = read_needed(job.out, recordings, stages), recordings.to_pylist()
    with Decoder(job.corpus, scratch_folder(), watch.allow) as decoder:
        outcomes = [
            _process_file(row, job, processors, stored[row["recording_id"]], decoder, watch)
            for row in map(rows.__getitem__, watch.positions())
        ]
    return _write(shard, job, recordings, outcomes)


def rehearse(shard: Shard, shared: tuple[Sequence[Stage], Supervision]) -> bool:
    """Run the stages on a file that is known to be good, to show that workers can live."""
    from slid_batch.audio.decode import decode

    stages, supervision = shared
    prepare(stages)
    results: dict[str, Result] = {}
    with watching(shard, supervision) as watch:
        watch.allow(sum(_longest(stage, _GOOD_FILE_SECONDS) for stage in stages))
        with decode(io.BytesIO(_GOOD_FILE.read_bytes())) as audio:
            for stage in stages:
                results[stage.name] = load(stage)(Given(results, audio))
    return True


def _longest(stage: Stage, audio_seconds: float) -> float:
    return _SLOWEST_MACHINE * stage.cpu_seconds_per_hour * audio_seconds / 3600


def _due(row: Row, job: Job) -> list[Stage]:
    return [stage for stage in job.stages if row[part_column(stage.name)] is None]


def _process_file(
    row: Row,
    job: Job,
    processors: Mapping[str, Processor],
    stored: Mapping[str, Stored],
    decoder: Decoder,
    watch: Watch,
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
            watch.allow(_longest(stage, row.get("duration") or 0))
            results[stage.name] = _run(stage, processors[stage.name], Given(results, audio), row)
    except Exception as error:
        results = dict.fromkeys(names, fault_of(error, row))
    return row, {name: results[name] for name in names}


def _run(stage: Stage, processor: Processor, given: Given, row: Row) -> Result:
    if fault := _inherited_fault(stage, given.results):
        return fault
    try:
        result = processor(given)
    except Exception as error:
        return fault_of(error, row)
    return with_damage(result, given.audio.damage) if stage.listens else result


def _inherited_fault(stage: Stage, results: Mapping[str, Result]) -> Result | None:
    needed = (results[need.name] for need in stage.needs if need.name in results)
    return next((result for result in needed if result.status in _FAULTS), None)


def with_damage(result: Result, damage: str | None) -> Result:
    if damage is None or damage in (result.reason or ""):
        return result
    status = "damaged" if result.status == "ok" else result.status
    return replace(result, status=status, reason="; ".join(filter(None, (result.reason, damage))))


def fault_of(error: Exception, row: Row) -> Result:
    if isinstance(error, DecodeError):
        return Result("failed", str(error))
    if isinstance(error, UploadInProgressError):
        return STILL_WRITTEN
    reason = redact_message(f"{type(error).__name__}: {error}")
    reason = reason.encode(errors="backslashreplace").decode()
    if isinstance(error, OSError | MemoryError) or _OUT_OF_MEMORY.search(reason):
        return Result("deferred", reason)
    _log.debug("%s raised", row["recording_id"], exc_info=error)
    return Result("failed", reason)


def scratch_folder() -> str | None:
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
                Part(stage.name, shard.part_name, (), stage.identity(), made_in=job.run_id),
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
        if result.status in _FAULTS and result is not STILL_WRITTEN
    }
    postponed = sum(any(r is STILL_WRITTEN for r in results.values()) for _, results in outcomes)
    seconds = sum(row.get("duration") or 0.0 for row, _ in outcomes)
    first_faults = list(faults.values())[:_FAULTS_PER_RECEIPT]
    return Receipt(drafts, len(outcomes), postponed, seconds, len(faults), first_faults)
