"""What a run did, and what OUT holds."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, get_args

import pyarrow.compute as pc

from slid_batch.engine.stage import Status
from slid_batch.engine.store import Ledger


@dataclass(frozen=True)
class StageSummary:
    """A stage's whole ledger: recordings by status, and their decoded hours."""

    stage: str
    statuses: dict[str, int]
    audio_hours: float

    @classmethod
    def of(cls, ledger: Ledger) -> StageSummary:
        rows = ledger.rows
        counts = {c["values"]: c["counts"] for c in rows["status"].value_counts().to_pylist()}
        statuses = {s: counts[s] for s in reversed(get_args(Status)) if s in counts}
        return cls(ledger.stage, statuses, (pc.sum(rows["duration"]).as_py() or 0) / 3600)

    def __str__(self) -> str:
        counts = ", ".join(f"{count:,} {status}" for status, count in self.statuses.items())
        return f"{self.stage}: {counts or 'no recordings'} ({format_audio(self.audio_hours)})"


@dataclass
class RunSummary:
    """`due` recordings were out of date; `processed` of them were tried, and `failed` in vain."""

    run_id: str
    command: str
    corpus: str
    out: str
    state: Literal["running", "done", "failed", "interrupted"] = "running"
    error: str | None = None
    seconds: float = 0.0
    recordings: int = 0
    ignored_files: int = 0
    due: int = 0
    processed: int = 0
    failed: int = 0
    relabelled: int = 0
    deleted: int = 0
    audio_hours: float = 0.0
    warnings: list[str] = field(default_factory=list)
    stages: list[StageSummary] = field(default_factory=list)

    def __str__(self) -> str:
        counts = {
            f"processed ({format_audio(self.audio_hours)})": self.processed,
            "up to date": self.recordings - self.due - self.relabelled,
            "relabelled": self.relabelled,
            "deleted": self.deleted,
            "ignored as not audio": self.ignored_files,
        }
        done = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count > 0)
        noun = "recording" if self.recordings == 1 else "recordings"
        head = f"{self.recordings:,} {noun} in {self.seconds:.1f} s: {done or 'nothing to do'}"
        return "\n".join([head, *(f"  {stage}" for stage in self.stages), f"Tables: {self.out}"])


def format_audio(hours: float) -> str:
    return f"{hours:,.1f} h of audio" if hours >= 1 else f"{hours * 60:.1f} min of audio"
