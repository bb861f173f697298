"""Tuning against scikit-learn's GridSearchCV, and training and clustering at scale.

python -m tests.benchmarks.training [tuning] [scale]
"""

import logging
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import suppress
from pathlib import Path

import psutil
from distributed import LocalCluster
from joblib import Parallel, delayed
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

import slid_batch
from slid_batch.config.settings import ClusterSettings
from slid_batch.config.training import TrainSettings
from slid_batch.engine.cluster import connect
from slid_batch.training.classical import recipe_for
from slid_batch.training.experiment import Experiment
from slid_batch.training.splits import choose_test
from tests.benchmarks.timing import seconds_of, show
from tests.helpers import SLID
from tests.training.tables import dataset_in, planted, recordings_of, speakers, write_features

WORKERS = 2
KINDS = ("knn", "svm", "rf")


def write_corpus(out, rows, *, languages, segments, each, language, voice):
    voices = rows // (languages * segments * each)
    pairs = speakers(**{f"l{number:02}": voices for number in range(languages)})
    recordings = recordings_of(pairs, each)
    values = planted(recordings, segments=segments, columns=44, language=language, voice=voice)
    return write_features(out, recordings, values)


def cpu_seconds_of_family(process):
    total = 0.0
    for member in (process, *process.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += sum(member.cpu_times()[:2])
    return total


def grid_searches(experiment):
    values, codes = experiment.search.values.result(), experiment.data.codes
    for kind in KINDS:
        recipe = recipe_for(kind, experiment.size, seed=42)
        pipeline = recipe.pipeline({})
        if kind == "svm":
            pipeline.set_params(classify=SVC(probability=True))
        grid = {f"classify__{name}": choices for name, choices in recipe.grid[0].items()}
        search = GridSearchCV(pipeline, grid, cv=experiment.folds, n_jobs=WORKERS)
        search.fit(values, codes[experiment.search.owners])


def tuning(folder, rows=11_000):
    """The languages lie well apart, which suits the peer: overlap slows its SVC much more."""
    warnings.simplefilter("ignore", FutureWarning)
    Parallel(WORKERS)(delayed(SVC)() for _ in range(WORKERS))
    out = write_corpus(folder, rows, languages=4, segments=10, each=5, language=0.6, voice=0.5)
    preload = ["slid_batch.training.trainer"]
    with connect(ClusterSettings(workers=WORKERS), preload=preload) as client:
        __import__(*preload)
        config = {"train": {"model": KINDS, "cross_gender": False}}
        ours = seconds_of(slid_batch.train, out, config=config, client=client)
        data = dataset_in(out, client)
        test = choose_test(data, share=0.2, seed=42)
        peer = seconds_of(grid_searches, Experiment.prepare(data, test, TrainSettings(), client))
    show("GridSearchCV", "`slid train`", "Ratio")
    show(f"{peer:.1f} s", f"{ours:.1f} s", f"{ours / peer:.2f}")


def watch(command, cluster):
    """Return wall and CPU seconds, and the peak megabytes of the client and of any worker."""
    workers = [psutil.Process(nanny.pid) for nanny in cluster.workers.values()]
    started, before = time.perf_counter(), cpu_seconds_of_family(psutil.Process())
    process = psutil.Popen([SLID, *command], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    client_peak = worker_peak = cpu = 0
    while process.poll() is None:
        worker_peak = max(worker_peak, *(worker.memory_info().rss for worker in workers))
        with suppress(psutil.NoSuchProcess):
            client_peak = max(client_peak, process.memory_info().rss)
            cpu = max(cpu, sum(process.cpu_times()[:2]))
        time.sleep(0.05)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    cpu += cpu_seconds_of_family(psutil.Process()) - before
    return map(round, (time.perf_counter() - started, cpu, client_peak / 1e6, worker_peak / 1e6))


def scale(folder, sizes=(500_000, 5_000_000)):
    show("Rows", "Command", "Seconds", "CPU seconds", "Client, MB", "Largest worker, MB")
    # One model streams and one samples. Tuning and the cross-gender test take samples of one size,
    # and so would only flatter the ratio.
    config = folder / "untuned.toml"
    config.write_text('[train]\nmodel = "linear,lda"\ntune = false\ncross_gender = false\n')
    for rows in sizes:
        out = folder / f"scale-{rows}"
        write_corpus(out, rows, languages=10, segments=2, each=50, language=0.25, voice=0.5)
        for command in ("train", "cluster"):
            with LocalCluster(
                n_workers=WORKERS,
                threads_per_worker=1,
                memory_limit="2GB",
                host="127.0.0.1",
                protocol="tcp://",
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
                silence_logs=logging.ERROR,
            ) as cluster:
                arguments = [command, out, "--config", config]
                arguments += ["--scheduler", cluster.scheduler_address]
                cells = (f"{figure:,}" for figure in watch(arguments, cluster))
                show(f"{rows:,}", f"`slid {command}`", *cells)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (tuning, scale)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))
