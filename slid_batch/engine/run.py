"""One run: list, plan, revise what is stored, process what is due, publish."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from slid_batch.config.settings import Settings
from slid_batch.corpus.metadata import save_metadata
from slid_batch.corpus.reading import read_corpus
from slid_batch.corpus.recordings import Corpus
from slid_batch.engine import dispatch, lock, shards, worker
from slid_batch.engine.cluster import connect
from slid_batch.engine.guards import refuse_mass_deletion, refuse_swapped_arguments
from slid_batch.engine.plan import Plan, due_stages, make_plan
from slid_batch.engine.progress import show_progress
from slid_batch.engine.run_folder import RunFolder, new_run_id
from slid_batch.engine.stage import Stage
from slid_batch.engine.store import Catalogue, Store
from slid_batch.engine.summary import RunSummary, StageSummary
from slid_batch.engine.worker import Job
from slid_batch.errors import FailureBudgetError
from slid_batch.storage import Location

if TYPE_CHECKING:
    from distributed import Client

_FAULTS_SHOWN, _FAULTS_LOGGED = 5, 1000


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
    listing: Corpus | None = None
    """Recordings to take in place of the corpus's own. Nothing but `stages` is then touched."""


def run_stages(request: Request) -> RunSummary:
    """Bring OUT up to date with the corpus. A cluster starts only if there is work for it."""
    started, store, settings = time.monotonic(), request.store, request.settings
    corpus = request.listing or read_corpus(
        request.corpus, layout=settings.corpus.layout, out=store.root
    )
    if not len(corpus.recordings):
        refuse_swapped_arguments(request.corpus)
    summary = RunSummary(new_run_id(), request.command, str(request.corpus), str(store.root))
    summary.recordings, summary.ignored_files = len(corpus.recordings), corpus.ignored_files
    summary.warnings = corpus.warnings if summary.recordings else [f"{summary.corpus} has no audio"]
    summary.seconds = time.monotonic() - started
    with lock.hold(store, summary.run_id), RunFolder(store, summary, settings) as folder:
        for warning in summary.warnings:
            folder.warn(warning)
        stored = [
            name for name in store.stages() if name in request.catalogue and not request.listing
        ]
        names = dict.fromkeys([*(stage.name for stage in request.stages), *stored])
        store.staging.remove_tree()
        ledgers = [store.recover(name, request.catalogue[name]) for name in names]
        if not (request.allow_deletions or request.listing):
            last_corpus = store.state().get("corpus")
            refuse_mass_deletion(corpus, ledgers, out=store.root, last_corpus=last_corpus)
        plan = make_plan(
            corpus.recordings,
            ledgers,
            request.stages,
            run_id=summary.run_id,
            retry_failed=request.retry_failed,
        )
        summary.due, summary.relabelled = len(plan.work), plan.relabelled
        summary.deleted = plan.deleted
        if plan.unlabelled:
            summary.warnings.append(
                f"{plan.unlabelled:,} of the recordings lose their language or speaker, which "
                f"{summary.corpus} does not give. To restore them, run again with the labels"
            )
            folder.warn(summary.warnings[-1])
        if not request.listing:
            save_metadata(store.root, corpus.metadata)
        _carry_out(request, plan, summary, folder)
        for name in names:
            store.settle(name, request.catalogue[name])
        if summary.due or plan.revisions or plan.removals:
            ledgers = [store.ledger(stage.name) for stage in request.stages]
        summary.stages = [StageSummary.of(ledger) for ledger in ledgers[: len(request.stages)]]
        _check_budget(summary, settings.corpus.failure_budget)
    return summary


def _check_budget(summary: RunSummary, budget: float) -> None:
    if summary.processed and summary.failed / summary.processed > budget:
        raise FailureBudgetError(
            f"{summary.failed:,} of the {summary.processed:,} files tried in this run failed, "
            f"which is over the budget of {budget * 100:g}%. The rest are saved.\n"
            f"For the reasons, run: slid status {summary.out}",
            summary,
        )


def _carry_out(request: Request, plan: Plan, summary: RunSummary, folder: RunFolder) -> None:
    store, stages = request.store, request.stages

    def commit_to_plan() -> None:
        if not request.listing:
            store.remember(request.corpus, request.settings.remembered())
        for part in plan.removals:
            store.remove(part)

    if not (len(plan.work) or plan.revisions):
        commit_to_plan()
        return
    due = due_stages(plan.work, stages)
    if request.client is None and request.settings.cluster.scheduler is None:
        for model in (model for stage in due for model in stage.models):
            model.fetch()
    modules = [worker.__name__, *(module for stage in due for module in stage.modules)]
    modules += ["slid_batch.audio.decode"] if any(stage.listens for stage in due) else []
    job = Job(request.corpus, store.root, store.staging / summary.run_id, stages, request.catalogue)
    with connect(
        request.settings.cluster,
        request.client,
        preload=modules,
        worker_memory=max(stage.worker_memory for stage in due or stages),
        most_workers=len(plan.work) + len(plan.revisions),
    ) as client:
        # Nothing stored is touched until there is a cluster to replace it.
        slots = dispatch.count_slots(client)
        if any(stage.models for stage in due):
            dispatch.prepare_workers(client, due)
        commit_to_plan()
        _revise(client, plan, job, store)
        if len(plan.work):
            _process(client, slots, plan, job, store, summary, folder)
    store.staging.remove_tree()


def _revise(client: Client, plan: Plan, job: Job, store: Store) -> None:
    if not plan.revisions:
        return
    named_rows = [(revision.name, revision.recordings) for revision in plan.revisions]
    references = shards.write_shards(job.staging / "revisions.arrow", named_rows)
    tasks = [(shard, r.part) for shard, r in zip(references, plan.revisions, strict=True)]
    for (_, old), receipt in dispatch.run_tasks(client, worker.revise, tasks, job):
        [draft] = dispatch.expect(receipt).drafts
        store.publish(draft, job.staging, replaced=old)


def _process(
    client: Client,
    slots: int,
    plan: Plan,
    job: Job,
    store: Store,
    summary: RunSummary,
    folder: RunFolder,
) -> None:
    costs = shards.estimate_costs(plan.work, job.stages)
    ranges = shards.cut(costs, plan.work["location"], slots=slots)
    named_rows = [(f"{summary.run_id}-{i:06}", plan.work[span]) for i, span in enumerate(ranges)]
    references = shards.write_shards(job.staging / "work.arrow", named_rows)
    shares = np.add.reduceat(costs, [span.start for span in ranges]) / costs.sum()
    references.sort(key=lambda shard: -shares[shard.batch])
    with show_progress(summary, folder.save) as progress:
        for shard, receipt in dispatch.process_shards(client, references, job):
            for draft in receipt.drafts:
                store.publish(draft, job.staging)
            for number, fault in enumerate(receipt.faults, start=summary.failed):
                if number < _FAULTS_LOGGED:
                    (folder.warn if number < _FAULTS_SHOWN else folder.note)(fault)
            summary.processed += receipt.files
            summary.failed += receipt.failed
            summary.audio_hours += receipt.audio_seconds / 3600
            span = ranges[shard.batch]
            progress.share_done += shares[shard.batch] * len(shard) / (span.stop - span.start)
