"""The engine at scale: python -m tests.benchmarks.nightly [PART...]

The parts are million, night, workers and tasks.
"""

import multiprocessing
import os
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import cloudpickle
import psutil
from distributed import Client

import slid_batch
from slid_batch.config.settings import ClusterSettings, Settings
from slid_batch.corpus.reading import read_corpus
from slid_batch.engine import shards
from slid_batch.engine.cluster import connect
from slid_batch.engine.plan import Planner
from slid_batch.engine.publishing import Publisher
from slid_batch.engine.run_folder import new_run_id
from slid_batch.engine.stage import Result, with_needs
from slid_batch.engine.store import Ledger, Store
from slid_batch.engine.worker import Job
from slid_batch.stages import catalogue
from slid_batch.storage import Location
from tests.benchmarks.timing import medians, peak_megabytes, seconds_of, show, stage_runner
from tests.helpers import SLID, write_voice
from tests.servers import Cluster


def linked(folder, numbers, seconds):
    """A thousand names for each real file."""
    for number in numbers:
        file = folder / f"2026/day-{number // 1000:04}/call-{number:07}-inbound.wav"
        first = file.with_name(f"call-{number // 1000 * 1000:07}-inbound.wav")
        os.link(first, file) if first.exists() else write_voice(file, seconds, seed=number)
    return folder


def fill_ledger(corpus, out):
    """Mark every recording as done in every stage of `slid run`, with no rows in the tables."""
    store, location, run_id = Store(Location.parse(out)), Location.parse(corpus), new_run_id()
    stages = with_needs(catalogue.run_stages(Settings(), store))
    planner = Planner(
        read_corpus(location, layout="", out=store.root).recordings, stages, run_id=""
    )
    for stage in stages:
        planner.add(Ledger(stage.name))
    job = Job(run_id, location, store.root, store.staging, stages)
    with Publisher(store, job, {}, [], check_lock=lambda: None, cluster=None) as publisher:
        publisher.record(planner.finish().work, Result())
    return len(stages)


def million(folder):
    corpus, out = linked(folder / "million", range(1_000_000), 1.1), folder / "million-out"
    with multiprocessing.get_context("spawn").Pool(1) as pool:  # This process stays small.
        stages = pool.apply(fill_ledger, [corpus, out])
    peak = peak_megabytes(SLID, "run", corpus, out, "--dry-run")
    with patch("slid_batch.engine.run.read_corpus") as reader:
        started = time.perf_counter()
        reader.return_value = read_corpus(
            Location.parse(corpus), layout="", out=Location.parse(out)
        )
        listing = time.perf_counter() - started
        with patch("slid_batch.commands.report.end_run"):
            rest = seconds_of(slid_batch.run, corpus, out)
        graphs, persist = [], Client.persist

        def measured(client, bag, **options):
            graphs.append(len(cloudpickle.dumps(bag.dask)))
            return persist(client, bag, **options)

        with patch.object(Client, "persist", measured):
            summary = slid_batch.extract(corpus, folder / "first-night", max_runtime=15)
    assert summary.processed
    show(
        f"A million recordings, {stages} stages",
        "Listing",
        "The rest",
        "Peak",
        "Graph of a full run",
    )
    show(
        "Nothing new",
        f"{listing:.1f} s",
        f"{rest:.1f} s",
        f"{peak:.0f} MB",
        f"{sum(graphs) / 1e6:.2f} MB",
    )


def night(folder):
    show("On a warm cluster", "Full run", "1% more", "Share")
    with connect(ClusterSettings(workers=2)) as client:
        for job, count, seconds in (
            (slid_batch.extract, 5000, 60),
            (slid_batch.extract, 40_000, 5),
        ):
            corpus, out = folder / f"night{count}", folder / f"night{count}-out"
            job(linked(corpus, range(4), seconds), folder / f"warm{count}", client=client)
            full = seconds_of(job, linked(corpus, range(4, count), seconds), out, client=client)
            linked(corpus, range(count, count + count // 100), seconds)
            more = seconds_of(job, corpus, out, client=client)
            name = f"{job.__name__}, {count:,} files of {seconds} s"
            show(name, f"{full:.1f} s", f"{more:.2f} s", f"{more / full:.1%}")


def extract_plainly(paths):
    run = stage_runner(catalogue.extract_stages(Settings(), None))
    run(paths[0])
    return sum(seconds_of(run, path) for path in paths)


def workers(folder):
    corpus = linked(folder / "workers", range(3000), 60)
    paths = sorted(corpus.rglob("*.wav"))[:600]

    def on(client):
        with tempfile.TemporaryDirectory() as out:
            return seconds_of(slid_batch.extract, corpus, out, client=client)

    with connect(ClusterSettings(workers=1)) as one, connect(ClusterSettings(workers=2)) as two:
        for number, client in enumerate((one, two)):
            slid_batch.extract(
                linked(folder / f"w{number}", range(300), 60), folder / f"wo{number}", client=client
            )
        single, double = medians(2, lambda: on(one), lambda: on(two))
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        alone, together = (max(pool.map(extract_plainly, [paths] * count)) for count in (1, 2))
    show("One worker", "Two", "Ratio", "Two bare processes")
    show(
        f"{single:.1f} s",
        f"{double:.1f} s",
        f"{single / double:.2f}",
        f"{2 * alone / together:.2f}",
    )


def tasks(folder):
    count, corpus = 1000, linked(folder / "tasks", range(1000), 1.1)
    with Cluster(folder) as cluster, patch.object(shards, "_MOST_RECORDINGS", 1):
        cluster.add_worker()
        processes = cluster.scheduler, psutil.Process()
        slid_batch.extract(next(corpus.rglob("*.wav")), folder / "warm", scheduler=cluster.address)
        before = [sum(process.cpu_times()[:2]) for process in processes]
        slid_batch.extract(corpus, folder / "tasks-out", scheduler=cluster.address)
        spent = [sum(p.cpu_times()[:2]) - start for p, start in zip(processes, before, strict=True)]
    show("CPU for each shard of one stage", "Scheduler", "Client")
    show(f"{count:,} shards", *(f"{1000 * seconds / count:.1f} ms" for seconds in spent))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (million, night, workers, tasks)}
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or parts:
            parts[name](Path(scratch))
