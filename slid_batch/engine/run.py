"""One run: list, plan, revise what is stored, process what is due, compact."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa

from slid_batch.config.settings import Settings
from slid_batch.corpus.metadata import save_metadata
from slid_batch.corpus.reading import read_corpus
from slid_batch.corpus.recordings import Corpus
from slid_batch.engine import lock, preflight, processing, shards, worker
from slid_batch.engine.cluster import connect
from slid_batch.engine.copies import with_digests
from slid_batch.engine.guards import refuse_mass_deletion, refuse_swapped_arguments
from slid_batch.engine.plan import Plan, Planner, due_stages
from slid_batch.engine.publishing import Publisher
from slid_batch.engine.run_folder import RunFolder, new_run_id
from slid_batch.engine.stage import Stage
from slid_batch.engine.store import Catalogue, Ledger, Store
from slid_batch.engine.summary import RunSummary, StageSummary
from slid_batch.engine.worker import Job
from slid_batch.errors import FailureBudgetError
from slid_batch.storage import Location, naming_faults

if TYPE_CHECKING:
    from distributed import Client

_CPU_SECONDS_WORTH_A_DASHBOARD = 300


@dataclass(frozen=True)
class Request:
    command: str
    corpus: Location
    store: Store
    stages: Sequence[Stage]
    catalogue: Catalogue
    settings: Settings
    client: Client | None = None
    allow_deletions: bool = False
    retry_failed: bool = False
    dry_run: bool = False
    listing: Corpus | None = None
    """Recordings to take in place of the corpus's own. Nothing but `stages` is then touched."""


def run_stages(request: Request) -> RunSummary:
    """Bring OUT up to date with the corpus. A cluster starts only if there is work for it."""
    started, store, settings = time.time(), request.store, request.settings
    with naming_faults("read", request.corpus):
        corpus = request.listing or read_corpus(
            request.corpus, layout=settings.corpus.layout, out=store.root
        )
    if not len(corpus.recordings):
        refuse_swapped_arguments(request.corpus)
    summary = RunSummary(new_run_id(), request.command, str(request.corpus), str(store.root))
    summary.recordings, summary.ignored_files = len(corpus.recordings), corpus.ignored_files
    summary.warnings = corpus.warnings if summary.recordings else [f"{summary.corpus} has no audio"]
    summary.seconds = time.time() - started
    run = _Run(request, corpus, summary, started + (settings.nightly.max_runtime or math.inf))
    if request.dry_run:
        run.plan(corpus.recordings)
        summary.state = "planned"
        return summary
    with lock.hold(store, summary.run_id) as held, RunFolder(store, summary, settings) as folder:
        with run:
            run.carry_out(folder, held.check)
        held.check()
        store.staging.remove_tree()
        _check_budget(summary, settings.corpus.failure_budget)
    return summary


class _Run(ExitStack):
    """Holds the cluster, from when it is first needed."""

    def __init__(
        self, request: Request, corpus: Corpus, summary: RunSummary, deadline: float
    ) -> None:
        super().__init__()
        self._request, self._corpus, self._summary = request, corpus, summary
        self._store, self._settings = request.store, request.settings
        root, staging = self._store.root, self._store.staging / summary.run_id
        self._job = Job(summary.run_id, request.corpus, root, staging, request.stages, deadline)
        self._client: Client | None = None
        self._leftovers: list[Location] = []

    def plan(self, recordings: pa.Table) -> Plan:
        request, summary, keep = self._request, self._summary, self._settings.nightly.keep_missing
        planner = Planner(
            recordings,
            request.stages,
            run_id=summary.run_id,
            retry_failed=request.retry_failed,
            keep_missing=keep,
        )
        for name in self._stage_names():
            planner.add(self._whole_ledger(name))
        plan = planner.finish()
        if not (request.allow_deletions or request.listing):
            refuse_mass_deletion(
                plan,
                corpus=request.corpus,
                out=self._store.root,
                last_corpus=self._store.state().get("corpus"),
                keep_missing=keep,
            )
        summary.due, summary.relabelled = len(plan.work), plan.relabelled
        summary.deleted, summary.kept_missing = plan.deleted, len(plan.missing) * keep
        summary.work, summary.stages = plan.reasons, plan.stages
        return plan

    def carry_out(self, folder: RunFolder, check_lock: Callable[[], None]) -> None:
        request, store, summary, job = self._request, self._store, self._summary, self._job
        store.staging.remove_tree()
        plan = self.plan(self._corpus.recordings)
        if len(plan.copies):
            client = self._cluster(plan)
            plan = self.plan(with_digests(self._corpus.recordings, plan.copies, client, job))
        if plan.unlabelled:
            summary.warnings.append(
                f"{plan.unlabelled:,} of the recordings lose their language or speaker, which "
                f"{summary.corpus} does not give. To restore them, run again with the labels"
            )
        for warning in summary.warnings:
            folder.warn(warning)
        nightly = self._settings.nightly
        work, uploads = processing.split_off_uploads(plan.work, nightly.settle_time)
        if len(work):  # Nothing stored is touched until there is a cluster to replace it.
            self._prepare(plan, due_stages(work, job.stages))

        check_lock()
        store.root.map(Location.remove, self._leftovers)
        if not request.listing:
            store.remember(request.corpus, self._settings.remembered())
            kept = plan.missing if nightly.keep_missing else plan.missing[:0]
            save_metadata(store.root, self._corpus.metadata, kept=kept)
        with Publisher(
            store,
            job,
            request.catalogue,
            plan.parts,
            check_lock=check_lock,
            cluster=lambda: self._cluster(plan),
        ) as publisher:
            publisher.remove(plan.removals)
            publisher.revise(plan.revisions)
            publisher.record(uploads, worker.STILL_WRITTEN)
            summary.postponed = len(uploads)
            if len(work):
                client = self._cluster(plan)
                processing.process(client, work, job, nightly, publisher=publisher, folder=folder)
            publisher.compact()
        check_lock()
        for name in self._stage_names():
            store.settle(name, request.catalogue[name])
        if publisher.has_changed:
            summary.stages = [StageSummary.read(store, stage.name) for stage in job.stages]

    def _stage_names(self) -> list[str]:
        request = self._request
        stored = [] if request.listing else self._store.stages()
        names = (*(stage.name for stage in request.stages), *stored)
        return [name for name in dict.fromkeys(names) if name in request.catalogue]

    def _whole_ledger(self, stage: str) -> Ledger:
        with naming_faults("read", self._store.root):
            ledger, leftovers = self._store.inspect(stage, self._request.catalogue[stage])
        self._leftovers += leftovers
        return ledger

    def _prepare(self, plan: Plan, due: Sequence[Stage]) -> None:
        if self._is_local:
            for model in (model for stage in due for model in stage.models):
                model.fetch()
        client = self._cluster(plan)
        if any(stage.models for stage in due):
            preflight.load_models(client, due)

    @property
    def _is_local(self) -> bool:
        return self._request.client is None and self._settings.cluster.scheduler is None

    def _cluster(self, plan: Plan) -> Client:
        if self._client:
            return self._client
        due = due_stages(plan.work, self._job.stages)
        modules = [worker.__name__, *(module for stage in due for module in stage.modules)]
        modules += ["slid_batch.audio.decode"] if any(stage.listens for stage in due) else []
        cost = shards.estimate_costs(plan.work, due).sum()
        cluster = connect(
            self._settings.cluster,
            self._request.client,
            preload=modules,
            worker_memory=max(stage.worker_memory for stage in due or self._job.stages),
            most_workers=len(plan.work) + len(plan.revisions) or len(plan.parts),
            with_dashboard=cost > _CPU_SECONDS_WORTH_A_DASHBOARD,
        )
        self._client = self.enter_context(cluster)
        if not self._is_local:
            preflight.check_versions(self._client)
            preflight.check_access(self._client, self._job, plan.work)
        return self._client


def _check_budget(summary: RunSummary, budget: float) -> None:
    if summary.processed and summary.failed / summary.processed > budget:
        raise FailureBudgetError(
            f"{summary.failed:,} of the {summary.processed:,} files tried in this run failed, "
            f"which is over the budget of {budget * 100:g}%. The rest are saved.\n"
            f"For the reasons, run: slid status {summary.out}",
            summary,
        )
