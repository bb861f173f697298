"""One bad file costs one file, and a killed run costs only its unfinished shards."""

import errno
import os
import signal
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
from slid_batch.engine import dispatch
from slid_batch.engine.run import Request, run_stages
from slid_batch.engine.shards import cut
from slid_batch.engine.stage import Result, Stage, Table
from slid_batch.engine.store import Store
from slid_batch.storage import Location
from tests.helpers import SLID, assert_same_tables, ledger, slid, write_voice
from tests.servers import on_opening_audio, with_startup_code


def copies(folder, count, seconds=1.2):
    write_voice(folder.parent / "take", seconds)
    folder.mkdir()
    for index in range(count):
        os.link(folder.parent / "take", folder / f"{index}.wav")
    return folder


def run_stage(tmp_path, process, client=None, corpus="corpus", **sections):
    class Brittle(Stage):
        name, cpu_seconds_per_hour = "brittle", 10
        tables = (Table("rows", pa.schema([("recording_id", pa.string())])),)

        def identity(self):
            return {}

        def load(self):
            return process

    settings = Settings.model_validate({"corpus": {"failure_budget": 1}, **sections})
    catalogue = {"brittle": Brittle.tables}
    corpus, store = Location.parse(tmp_path / corpus), Store(Location.parse(tmp_path / "out"))
    return run_stages(Request("test", corpus, store, [Brittle()], catalogue, settings, client))


def test_only_an_error_about_the_file_itself_fails_it(tmp_path, client):
    def process(given):
        errors = {
            2: ValueError("odd"),
            3: OSError(errno.ENOSPC, "No space left on device"),
            4: RuntimeError("DefaultCPUAllocator: can't allocate memory"),
        }
        if error := errors.get(given.audio.duration):
            raise error
        return Result()

    for seconds in range(1, 5):
        write_voice(tmp_path / f"corpus/{seconds}.wav", seconds)
    run_stage(tmp_path, process, client)
    statuses = ledger(tmp_path / "out", "brittle").status
    assert list(statuses) == ["ok", "failed", "deferred", "deferred"]
    assert run_stage(tmp_path, process, client).processed == 2


def test_three_files_that_crash_or_hang_among_a_thousand_fail_alone(tmp_path):
    corpus, out = copies(tmp_path / "corpus", 1000), tmp_path / "out"
    faults = """
if name == "17.wav": ctypes.string_at(0)
if name == "18.wav": time.sleep(9999)
if name == "640.wav": ctypes.PyDLL(None).sleep(9999)  # This holds the interpreter's lock.
"""
    environment = with_startup_code(tmp_path / "faults", on_opening_audio(faults))
    (config := tmp_path / "quick.toml").write_text("nightly.hang_time = 1")
    slid("extract", corpus, out, "--config", config, env=environment)
    rows = ledger(out)
    assert set(rows.index[rows.status != "ok"]) == {"17.wav", "18.wav", "640.wav"}
    assert dict(rows.status.value_counts()) == {"ok": 997, "failed": 3}
    assert rows.reason["18.wav"] == "it hangs the worker"
    assert "1,000 up to date" in slid("extract", corpus, out, env=environment).stdout
    assert "3 processed" in slid("extract", corpus, out, "--retry-failed").stdout
    assert set(ledger(out).status) == {"ok"}


def test_a_file_of_many_stretches_is_tried_once_and_a_dead_mount_fails_none(tmp_path):
    corpus, out = copies(tmp_path / "corpus", 3), tmp_path / "out"
    rows = (f"{file}-{at},{file}.wav,{at / 1000},1.1" for file in range(3) for at in range(25))
    (corpus / "list.csv").write_text("\n".join(["id,path,offset,duration", *rows]))
    faults = f"""
if name == "0.wav": open({str(tmp_path / "deaths")!r}, "a", 1).write("x\\n"); os._exit(1)
if name == "1.wav": os.statvfs = lambda _: os.read(-1, 1); time.sleep(9999)
"""
    environment = with_startup_code(tmp_path / "faults", on_opening_audio(faults))
    (config := tmp_path / "quick.toml").write_text("nightly.hang_time = 1")
    slid("extract", corpus / "list.csv", out, "--config", config, env=environment, status=1)
    assert list(ledger(out).status) == ["failed"] * 25 + ["deferred"] * 25 + ["ok"] * 25
    assert len((tmp_path / "deaths").read_text().split()) <= 6


def test_a_stretch_that_crashes_a_stage_spares_the_rest_of_its_file(tmp_path):
    copies(tmp_path / "corpus", 1, seconds=9)
    rows = (f"{seconds},0.wav,0,{seconds}" for seconds in range(1, 5))
    (tmp_path / "corpus/list.csv").write_text("\n".join(["id,path,offset,duration", *rows]))

    def process(given):
        return os._exit(1) if given.audio.duration == 2 else Result()

    run_stage(tmp_path, process, corpus="corpus/list.csv")
    assert list(ledger(tmp_path / "out", "brittle").status) == ["ok", "failed", "ok", "ok"]


def test_a_file_whose_results_kill_the_worker_as_they_are_written_fails_alone(tmp_path):
    class Fatal(dict):
        def __contains__(self, _):
            os._exit(1)

    def process(given):
        return Result(rows=Fatal() if given.audio.duration == 2 else {})

    for seconds in (1, 2):
        write_voice(tmp_path / f"corpus/{seconds}.wav", seconds)
    run_stage(tmp_path, process)
    assert list(ledger(tmp_path / "out", "brittle").status) == ["ok", "failed"]


def test_a_local_worker_that_is_slow_to_restart_is_not_retired(tmp_path):
    copies(tmp_path / "corpus", 2)
    faults = on_opening_audio('if name == "0.wav": os._exit(1)')
    environment = with_startup_code(tmp_path / "faults", faults)
    environment["DASK_DISTRIBUTED__DEPLOY__LOST_WORKER_TIMEOUT"] = "10ms"
    options = "--workers", 1, "--max-runtime", 100
    slid("extract", tmp_path / "corpus", tmp_path / "out", *options, env=environment, status=1)
    assert list(ledger(tmp_path / "out").status) == ["failed", "ok"]


def test_local_workers_never_pause_for_memory_that_dask_cannot_free(client):
    shares = client.run(lambda dask_worker: dask_worker.memory_manager.memory_pause_fraction)
    assert set(shares.values()) == {False}


@pytest.mark.parametrize("process", [lambda _: os._exit(1), lambda _: time.sleep(9999)])
def test_workers_that_die_of_every_file_blame_none(tmp_path, process, monkeypatch):
    monkeypatch.setattr(dispatch, "_ATTEMPTS", 1)
    copies(tmp_path / "corpus", 1)
    with pytest.raises(slid_batch.SlidError, match="no file is the cause"):
        run_stage(tmp_path, process, nightly={"hang_time": 0.1})
    assert not list((tmp_path / "out").glob("recordings/*/*"))


def test_a_full_disk_under_out_fails_the_job_and_no_file(tmp_path):
    corpus, out = copies(tmp_path / "corpus", 3), tmp_path / "out"
    full = """
import os, sys
def hook(event, arguments):
    if event == "os.rename" and len(os.path.basename(arguments[1])) == 32:
        raise OSError(28, "No space left on device")
sys.addaudithook(hook)
"""
    done = slid("extract", corpus, out, status=1, env=with_startup_code(tmp_path / "full", full))
    assert "No space left on device" in done.stderr
    assert not list(out.glob("recordings/*/*"))


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_a_stopped_run_keeps_its_work_leaves_no_process_and_converges(tmp_path, client, stop):
    corpus, out = copies(tmp_path / "corpus", 300, seconds=30), tmp_path / "out"
    # The last file hangs, so that the run is still there to stop, and its worker does not yield.
    stuck = on_opening_audio('if name == "99.wav": time.sleep(9999)')
    job = psutil.Popen(
        [SLID, "extract", corpus, out, "--workers", "1"],
        stderr=subprocess.PIPE,
        env=with_startup_code(tmp_path / "stuck", stuck),
        start_new_session=True,
    )
    while not list(out.glob("recordings/*/*.parquet")):
        assert job.poll() is None, job.stderr.read()
        time.sleep(0.005)
    family = job.children(recursive=True)
    sockets = [s for process in (job, *family) for s in process.net_connections()]
    assert {s.laddr.ip for s in sockets} == {"127.0.0.1"}
    (os.killpg if stop == signal.SIGINT else os.kill)(job.pid, stop)  # As a terminal does.
    assert b"Traceback" not in job.communicate(timeout=30)[1]
    assert job.returncode in (-signal.SIGKILL, 128 + stop)
    _, alive = psutil.wait_procs(family, timeout=3)
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)
    assert "interrupted" in slid("status", out).stdout
    assert 0 < slid_batch.extract(corpus, out, client=client).processed < 300
    slid_batch.extract(corpus, tmp_path / "fresh", client=client)
    assert_same_tables(out, tmp_path / "fresh")
    assert not (out / ".slid/staging").exists()


@given(st.lists(st.floats(1e-4, 500), min_size=1, max_size=200), st.integers(1, 64))
def test_shards_cover_every_recording_once_and_a_long_one_stands_alone(costs, slots):
    ranges = cut(np.array(costs), pa.array(range(len(costs))), slots=slots)
    assert [i for span in ranges for i in range(span.start, span.stop)] == list(range(len(costs)))
    assert all(sum(costs[span]) < 61 or len(costs[span]) == 1 for span in ranges)
