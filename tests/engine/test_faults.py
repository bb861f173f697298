"""One bad file costs one file, and a killed run costs only its unfinished shards."""

import os
import subprocess
import time

import numpy as np
import psutil
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import slid_batch
from slid_batch.config.settings import Settings
from slid_batch.engine.run import Request, run_stages
from slid_batch.engine.shards import cut
from slid_batch.engine.stage import Result, Stage
from slid_batch.engine.store import Store
from slid_batch.storage import Location
from tests.helpers import SLID, assert_same_tables, ledger, slid, write_voice


def test_files_that_raise_or_kill_their_worker_cost_only_themselves(tmp_path):
    class Brittle(Stage):
        name, tables, cpu_seconds_per_hour = "brittle", (), 400

        def identity(self):
            return {}

        def load(self):
            def process(given):
                audio = given.audio
                if audio.duration == 2:
                    os._exit(1)
                if audio.duration in (3, 4):
                    raise ValueError("odd") if audio.duration == 3 else OSError("share is down")
                return Result()

            return process

    for index, seconds in enumerate([1, 1, 2, 1, 3, 1, 4, 1]):
        write_voice(tmp_path / f"corpus/{index}.wav", seconds)
    settings = Settings.model_validate({"corpus": {"failure_budget": 1}})
    corpus, store = Location.parse(tmp_path / "corpus"), Store(Location.parse(tmp_path / "out"))
    request = Request("test", corpus, store, [Brittle()], {"brittle": ()}, settings)
    run_stages(request)
    statuses = ledger(tmp_path / "out", "brittle").status
    assert len(statuses) == 8
    assert dict(statuses[statuses != "ok"]) == {
        "2.wav": "failed",
        "4.wav": "failed",
        "6.wav": "deferred",
    }
    assert run_stages(request).processed == 1


@pytest.mark.parametrize("stop", ["kill", "terminate"])
def test_a_stopped_run_keeps_its_work_leaves_no_process_and_converges(tmp_path, client, stop):
    write_voice(tmp_path / "take.wav", 60)
    (corpus := tmp_path / "corpus").mkdir()
    for index in range(400):
        os.link(tmp_path / "take.wav", corpus / f"{index}.wav")
    out = tmp_path / "out"
    job = psutil.Popen([SLID, "extract", corpus, out, "--workers", "1"], stderr=subprocess.PIPE)
    while not list(out.glob("recordings/*/*.parquet")):
        assert job.poll() is None, job.stderr.read()
        time.sleep(0.005)
    family = job.children(recursive=True)
    sockets = [s for process in (job, *family) for s in process.net_connections()]
    assert {s.laddr.ip for s in sockets} == {"127.0.0.1"}
    getattr(job, stop)()
    assert b"Traceback" not in job.communicate(timeout=30)[1]
    _, alive = psutil.wait_procs(family, timeout=3)
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)
    assert "interrupted" in slid("status", out).stdout
    assert 0 < slid_batch.extract(corpus, out, client=client).processed < 400
    slid_batch.extract(corpus, tmp_path / "fresh", client=client)
    assert_same_tables(out, tmp_path / "fresh")
    assert not (out / ".slid/staging").exists()


@given(st.lists(st.floats(1e-4, 500), min_size=1, max_size=200), st.integers(1, 64))
def test_shards_cover_every_recording_once_and_a_long_one_stands_alone(costs, slots):
    ranges = cut(np.array(costs), pa.array(range(len(costs))), slots=slots)
    assert [i for span in ranges for i in range(span.start, span.stop)] == list(range(len(costs)))
    assert all(sum(costs[span]) < 61 or len(costs[span]) == 1 for span in ranges)
