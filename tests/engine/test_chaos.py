"""Whatever is killed, whenever, and however the corpus changes: the tables of a fresh run.

SLID_CHAOS_ROUNDS sets the rounds for each kind of storage.
"""

import itertools
import os
import random
import subprocess
import time
from functools import partial

import psutil
import pytest

import slid_batch
from slid_batch.storage import Location
from tests.helpers import SLID, assert_same_tables, ledger, write_voice
from tests.servers import Cluster, kill_family, wait_for, with_startup_code

ROUNDS = int(os.environ.get("SLID_CHAOS_ROUNDS", 2))
VICTIMS = {"disk": ["worker", "scheduler", "client"], "s3": ["client", "worker", "scheduler"]}
# Many slow shards, so that kills fall among workers' writes and the client's publishing.
DAWDLE = """
import sys, time
def hook(event, arguments):
    if event == "import" and arguments[0] == "slid_batch.engine.worker":
        import slid_batch.engine.shards as shards
        shards._LEAST_SECONDS, read = 0.001, shards.Shard.read
        shards.Shard.read = lambda shard: time.sleep(0.1) or read(shard)
sys.addaudithook(hook)
"""


class Corpus:
    def __init__(self, root, scratch, chance):
        self.root, self.scratch, self.chance = root, scratch, chance
        self.manifest, self.labels, self.seeds = root / "list.csv", {}, itertools.count()

    def change(self, edits):
        for _ in range(edits):
            name, language = (
                f"{self.chance.randrange(40)}.wav",
                self.chance.choice(["de", "it", ""]),
            )
            action = self.chance.choice(["put", "put", "put", "relabel", "delete"])
            if action == "put":
                self.put(name, language)
            elif name in self.labels and action == "relabel":
                self.labels[name] = language
            elif self.labels.pop(name, None) is not None:
                (self.root / name).remove()
        self.put(f"{self.chance.randrange(40)}.wav", "fr")
        rows = (f"{name},{language}" for name, language in self.labels.items())
        self.manifest.write_bytes("\n".join(["path,language", *rows]).encode())

    def put(self, name, language):
        write_voice(self.scratch, self.chance.uniform(1.2, 6), next(self.seeds))
        (self.root / name).write_bytes(self.scratch.read_bytes())
        self.labels[name] = language


def is_at_work(job, out, earlier_runs):
    runs = [name for name in (out / ".slid/staging").names() if name not in earlier_runs]
    return runs or job.poll() is not None


def kill(victim, cluster, job):
    if victim == "client":
        job.kill()
    elif victim == "worker":
        kill_family(cluster.workers.pop(0))
        cluster.add_worker(threads=2, wait=False)
    else:
        kill_family(cluster.scheduler)


@pytest.mark.parametrize("storage", VICTIMS)
def test_chaos(storage, tmp_path, client, request):
    root = Location.parse(request.getfixturevalue("s3").bucket if storage == "s3" else tmp_path)
    chance, out = random.Random(storage), root / "out"
    corpus = Corpus(root / "corpus", tmp_path / "take", chance)
    environment, hits = with_startup_code(tmp_path / "slow", DAWDLE), 0
    with Cluster(tmp_path, env=environment) as cluster:
        cluster.add_worker(threads=2)
        for number, victim in zip(range(ROUNDS), itertools.cycle(VICTIMS[storage])):
            corpus.change(20)
            runs = (out / "runs").names()
            command = [SLID, "extract", str(corpus.manifest), str(out), "--allow-deletions"]
            command += ["--scheduler", cluster.address]
            job = psutil.Popen(command, stderr=subprocess.PIPE, text=True, env=environment)
            wait_for(partial(is_at_work, job, out, runs))
            time.sleep(chance.uniform(0, 0.8))
            hits += job.poll() is None
            kill(victim, cluster, job)
            errors = job.communicate(timeout=120)[1]
            assert "Traceback" not in errors
            if victim == "worker":
                assert job.returncode == 0, errors
            if victim == "scheduler":
                assert job.returncode == 0 or "lost the scheduler" in errors, errors
                kill_family(cluster.workers.pop())
                cluster.start_scheduler()
                cluster.add_worker(threads=2)
            if chance.random() < 0.3:
                corpus.change(5)
            slid_batch.extract(str(corpus.manifest), str(out), allow_deletions=True, client=client)
            slid_batch.extract(str(corpus.manifest), fresh := tmp_path / f"{number}", client=client)
            assert_same_tables(out, fresh)
            assert set(ledger(out).status) == {"ok"}
    print(f"{storage}: {hits} of {ROUNDS} kills met a running job")
    assert hits
