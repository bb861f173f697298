"""Every command beside its floor: python -m tests.benchmarks.commands [INPUT...]

Each input is timed through the command line, the Python API on a warm client, and a remote
scheduler; and through the command line again at ten times the size.
"""

import os
import shutil
import sys
import tempfile
import time
from functools import cache, partial
from pathlib import Path

import fsspec
import pyarrow.parquet as pq

import slid_batch
import tests.conftest  # noqa: F401  It keeps the S3 client from asking any outside address.
from slid_batch.config.settings import ClusterSettings, Settings
from slid_batch.engine.cluster import connect
from slid_batch.engine.store import Store
from slid_batch.stages import catalogue
from slid_batch.storage import Location
from tests.benchmarks import inputs
from tests.benchmarks.timing import (
    cpu_seconds,
    seconds_and_megabytes,
    seconds_of,
    show,
    stage_runner,
)
from tests.helpers import SLID
from tests.servers import S3, Cluster

WORKERS, LAYOUT, QUICK_SECONDS = 2, "{language}/{speaker}", 5
JOBS = ("extract", "identify", "diarize", "run")
STUDIES = {"cluster": {}, "train": {"model": "linear"}, "retrain": {}, "models": {}}
READERS = {"status": {}, "evaluate": {}, "report": {}, "export": {"format": "audio"}}
INPUTS = {
    "one": (inputs.one_file, JOBS, {}),
    "clips": (inputs.clips, ["extract"], STUDIES),
    "books": (inputs.books, ["extract", "run"], {}),
    "calls": (inputs.calls, JOBS, READERS),
    "lopsided": (inputs.lopsided, ["extract"], {}),
    "s3": (partial(inputs.clips, count=200), ["extract"], {}),
}


@cache
def bare(job):
    nowhere = Store(Location.parse("memory://nowhere"))
    run = stage_runner(getattr(catalogue, f"{job}_stages")(Settings(), nowhere))
    run(next(Path(slid_batch.__file__).with_name("sample_corpus").rglob("*.opus")))
    return run


def stages_floor(job, corpus):
    """The stages alone, in a loop, shared out perfectly: no start-up, Dask or Parquet."""
    files = sorted((p for p in corpus.rglob("*") if p.is_file()), key=os.path.getsize, reverse=True)
    longest, others = cpu_seconds(bare(job), files[0]), files[1:]
    some = others[:: len(others) // 200 + 1]
    total = longest + sum(cpu_seconds(bare(job), file) for file in some) * len(others) / (
        len(some) or 1
    )
    return max(longest, total / WORKERS)


def download_floor(url):
    fs = fsspec.filesystem("s3")
    return seconds_of(lambda: list(map(fs.cat_file, fs.find(url))))


def reading_floor(out):
    return seconds_of(lambda: list(map(pq.read_table, out.glob("[!.]*/**/*.parquet"))))


class Ways:
    def __init__(self, client, scheduler):
        self.client, self.scheduler = client, scheduler

    def time(self, name, command, options, places, floor):
        """`places(size)` gives the command's arguments, with nothing yet done in them."""
        flags = [word for key, value in options.items() for word in (f"--{key}", value)]

        def by_command(size, *more):
            return seconds_and_megabytes(SLID, command, *map(str, places(size)), *flags, *more)

        is_local = command in ("status", "evaluate", "report", "models")
        function = getattr(slid_batch, command)
        call = partial(function, **options, **({} if is_local else {"client": self.client}))
        api = seconds_of(call, *places(1))
        if api < QUICK_SECONDS:  # Mostly imports, the first time.
            api = min(api, seconds_of(call, *places(1)))
        remote = "" if is_local else f"{by_command(1, '--scheduler', self.scheduler)[0]:.1f}"
        cells = [f"{floor(1):.2f}", f"{api:.2f}", remote]
        small, large = ([f"{s:.1f}", f"{mb:.0f}"] for s, mb in map(by_command, (1, 10)))
        cells += [*small, f"{floor(10):.2f}", *large]
        show(name, f"`{command}`", *cells)


def time_input(name, folder, ways, s3):
    make, jobs, readers = INPUTS[name]
    corpora = {size: folder / f"corpus{size}" for size in (1, 10)}
    for size, corpus in corpora.items():
        make(corpus, size)
        if name == "s3":
            s3.put(str(corpus), f"s3://bench/{corpus.name}", recursive=True)

    def fresh(size):
        if name == "s3":
            return f"s3://bench/corpus{size}", f"s3://bench/out{time.time_ns()}"
        shutil.rmtree(folder / f"out{size}", ignore_errors=True)
        return corpora[size], folder / f"out{size}"

    def job_floor(job, size):
        return download_floor(fresh(size)[0]) if name == "s3" else stages_floor(job, corpora[size])

    def stored(command, size):
        for earlier in ("dest", f"out{size}/models/nightly"):
            shutil.rmtree(folder / earlier, ignore_errors=True)
        return [folder / f"out{size}", *[folder / "dest"] * (command == "export")]

    for job in jobs:
        ways.time(name, job, {"layout": LAYOUT} if readers else {}, fresh, partial(job_floor, job))
    for command, options in readers.items():
        ways.time(
            name,
            command,
            options,
            partial(stored, command),
            lambda size: reading_floor(folder / f"out{size}"),
        )


def main(names, folder):
    server = S3()
    os.environ["AWS_ENDPOINT_URL"] = server.endpoint
    s3 = fsspec.filesystem("s3", use_listings_cache=False)
    s3.mkdir("bench")
    with connect(ClusterSettings(workers=WORKERS)) as client, Cluster(folder) as remote:
        for _ in range(WORKERS):
            remote.add_worker()
        manifest = slid_batch.sample(folder / "sample")
        seconds, _ = seconds_and_megabytes(SLID, "run", manifest, folder / "cold")
        show("`slid run` on the bundled sample", f"{seconds:.1f} s")
        slid_batch.run(manifest, folder / "warm", scheduler=remote.address)
        slid_batch.run(manifest, folder / "warmer", client=client)
        show(
            "Input",
            "Command",
            "Floor",
            "API",
            "Remote",
            "Command",
            "MB",
            "Floor, 10x",
            "Command, 10x",
            "MB, 10x",
        )
        for name in names:
            with tempfile.TemporaryDirectory(dir=folder) as own:
                time_input(name, Path(own), Ways(client, remote.address), s3)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1:] or INPUTS, Path(scratch))
