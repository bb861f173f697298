"""What a run did, and what OUT holds."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from typing import Literal, get_args

import pyarrow.compute as pc

from slid_batch.engine.stage import Status
from slid_batch.engine.store import Ledger, Store


@dataclass(frozen=True)
class StageSummary:
    """A stage's whole ledger: recordings by status, and their decoded hours."""

    stage: str
    statuses: dict[str, int]
    audio_hours: float

    @classmethod
    def read(cls, store: Store, stage: str) -> StageSummary:
        return cls.of(store.read(stage, (), ledger_columns=["status", "duration"])[0])

    @classmethod
    def of(cls, ledger: Ledger) -> StageSummary:
        rows = ledger.rows
        counts = {c["values"]: c["counts"] for c in rows["status"].value_counts().to_pylist()}
        statuses = {s: counts[s] for s in reversed(get_args(Status)) if s in counts}
        return cls(ledger.stage, statuses, (pc.sum(rows["duration"]).as_py() or 0) / 3600)

    def __str__(self) -> str:
        counts = ", ".join(f"{count:,} {status}" for status, count in self.statuses.items())
        return f"{self.stage}: {counts or 'no recordings'} ({format_audio(self.audio_hours)})"


@dataclass(frozen=True)
class Work:
    """The recordings that `stages` are due for, for one reason. Unread hours are estimated."""

    reason: str
    stages: list[str]
    files: int
    audio_hours: float | None
    example: str

    def __str__(self) -> str:
        about = "about " * (self.reason in ("new", "changed"))
        audio = "" if self.audio_hours is None else f", {about}{format_audio(self.audio_hours)}"
        stages = ", ".join(self.stages) or "no decoding"
        return f"{self.reason}: {self.files:,}{audio} ({stages}), such as {self.example}"


@dataclass
class RunSummary:
    """`due` recordings were out of date; `processed` of them were tried, and `failed` in vain.

    The `postponed` ones are left for the next run: time ran out, or they are still being written.
    """

    run_id: str
    command: str
    corpus: str
    out: str
    state: Literal["running", "done", "failed", "interrupted", "planned"] = "running"
    error: str | None = None
    seconds: float = 0.0
    recordings: int = 0
    ignored_files: int = 0
    due: int = 0
    processed: int = 0
    failed: int = 0
    postponed: int = 0
    relabelled: int = 0
    deleted: int = 0
    kept_missing: int = 0
    audio_hours: float = 0.0
    warnings: list[str] = field(default_factory=list)
    stages: list[StageSummary] = field(default_factory=list)
    work: list[Work] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)
    report: str | None = None

    @classmethod
    def from_json(cls, text: bytes) -> RunSummary:
        fields = json.loads(text)
        fields["stages"] = [StageSummary(**stage) for stage in fields["stages"]]
        fields["work"] = [Work(**work) for work in fields["work"]]
        return cls(**fields)

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=2)

    def __str__(self) -> str:
        noun = "recording" if self.recordings == 1 else "recordings"
        if self.state == "planned":
            head = f"{self.recordings:,} {noun}, {self.due:,} to process. Nothing was changed."
            return "\n".join([head, *(f"  {work}" for work in self.work)])
        counts = {
            f"processed ({format_audio(self.audio_hours)})": self.processed,
            "up to date": self.recordings - self.due - self.relabelled,
            "left for the next run": self.postponed,
            "relabelled": self.relabelled,
            "deleted": self.deleted,
            "kept without their audio": self.kept_missing,
            "ignored as not audio": self.ignored_files,
        }
        done = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count > 0)
        head = f"{self.recordings:,} {noun} in {self.seconds:.1f} s: {done or 'nothing to do'}"
        lines = [head, *(f"  {stage}" for stage in self.stages), *self.findings]
        return "\n".join(
            [*lines, f"Tables: {self.out}", *[f"Report: {self.report}"] * bool(self.report)]
        )


def format_audio(hours: float) -> str:
    return f"{hours:,.1f} h of audio" if hours >= 1 else f"{hours * 60:.1f} min of audio"
