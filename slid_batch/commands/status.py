"""What is done, failed and running in OUT."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from slid_batch.engine.lock import current_holder
from slid_batch.engine.run_folder import last_run
from slid_batch.engine.store import Store
from slid_batch.engine.summary import RunSummary, StageSummary
from slid_batch.storage import PathOrUrl

_FAULTS_SHOWN = 10
_FAULTY = ("failed", "deferred")


@dataclass(frozen=True)
class Fault:
    """The recordings that failed or were deferred for one reason, and the first of them."""

    status: str
    reason: str
    count: int
    example: str

    def __str__(self) -> str:
        others = f" and {self.count - 1:,} more" if self.count > 1 else ""
        return f"{self.example}{others}: {self.status}, {self.reason}"


@dataclass(frozen=True)
class Status:
    corpus: str
    stages: list[StageSummary]
    faults: list[Fault]
    models: list[str]
    last_run: RunSummary | None

    def __str__(self) -> str:
        lines = [f"Corpus: {self.corpus}", *(f"  {stage}" for stage in self.stages)]
        if self.faults:
            lines += ["Faults:", *(f"  {fault}" for fault in self.faults[:_FAULTS_SHOWN])]
        if len(self.faults) > _FAULTS_SHOWN:
            lines.append(f"  The recordings table has {len(self.faults) - _FAULTS_SHOWN:,} more.")
        if self.models:
            lines.append(f"Models: {', '.join(self.models)}")
        if run := self.last_run:
            bound = "" if run.state in ("done", "failed") else "at least "
            files = f"{bound}{run.processed:,} of {run.due:,} files in {run.seconds:,.0f} s"
            lines.append(f"Last run: {run.command} {run.run_id}, {run.state}, {files}")
            lines += [f"  {line}" for line in (run.error or "").splitlines()[:1]]
        return "\n".join(lines)


def status(out: PathOrUrl) -> Status:
    """Describe `out`. This only reads, so it is safe beside a run."""
    store = Store.existing(out)
    stages = [StageSummary.read(store, stage) for stage in store.stages()]
    faulty = [each.stage for each in stages if each.statuses.keys() & _FAULTY]
    holder, run = current_holder(store), last_run(store)
    if run and run.state == "running" and not holder:
        run.state = "interrupted"
    models = store.root / "models"
    return Status(
        corpus=store.state().get("corpus", "not recorded"),
        stages=stages,
        faults=_faults(store, faulty) if faulty else [],
        models=[name for name in models.names() if (models / name / "model.json").exists()],
        last_run=run,
    )


def _faults(store: Store, stages: list[str]) -> list[Fault]:
    columns, is_faulty = ["recording_id", "status", "reason"], pc.field("status").isin(_FAULTY)
    ledgers = (store.read(stage, (), ledger_columns=columns)[0] for stage in stages)
    groups = (
        pa.concat_tables(ledger.rows.select(columns).filter(is_faulty) for ledger in ledgers)
        .group_by(["status", "reason"])
        .aggregate([("recording_id", "count_distinct"), ("recording_id", "min")])
        .select(["status", "reason", "recording_id_count_distinct", "recording_id_min"])
    )
    faults = [Fault(*group.values()) for group in groups.to_pylist()]
    return sorted(faults, key=lambda fault: (-fault.count, fault.example))
