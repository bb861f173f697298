"""Jobs submitted to real `dask scheduler` and `dask worker` processes."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import slid_batch
from tests.helpers import assert_same_tables, slid, write_voice
from tests.servers import Cluster, kill_family, on_opening_audio, wait_for, with_startup_code


@pytest.fixture
def corpus(tmp_path):
    for index in range(12):
        write_voice(tmp_path / f"corpus/{index}.wav", 1.5, seed=index)
    return tmp_path / "corpus"


def certificate(folder, name):
    files = folder / f"{name}.pem", folder / f"{name}.key"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    subprocess.run(
        [*command.split(), "-out", files[0], "-keyout", files[1]], check=True, capture_output=True
    )
    return {"tls_ca_file": str(files[0]), "tls_cert": str(files[0]), "tls_key": str(files[1])}


def test_tls_with_a_scheduler_file_and_workers_that_come_and_go(tmp_path, corpus, client):
    files, out = certificate(tmp_path, "ours"), tmp_path / "out"
    options = [word for key, file in files.items() for word in (f"--{key.replace('_', '-')}", file)]
    (config := tmp_path / "tls.toml").write_text(
        "\n".join(f"cluster.{k} = {v!r}" for k, v in files.items())
    )
    started = tmp_path / "started"
    stuck = on_opening_audio(f"os.mkdir({str(started)!r}); time.sleep(9999)")
    with Cluster(tmp_path, tls=options) as cluster, ThreadPoolExecutor() as pool:
        with pytest.raises(slid_batch.UsageError, match="needs TLS"):
            slid_batch.extract(corpus, out, scheduler=str(cluster.file))
        job = pool.submit(
            slid, "extract", corpus, out, "--scheduler", cluster.file, "--config", config
        )
        first = cluster.add_worker(env=with_startup_code(tmp_path / "stuck", stuck))
        wait_for(lambda: started.exists() or job.done())
        kill_family(first)
        cluster.add_worker(threads=3)
        assert "dashboard: http" in job.result().stderr
        with pytest.raises(slid_batch.SlidError, match="TLS"):
            slid_batch.extract(
                corpus,
                tmp_path / "x",
                scheduler=cluster.address,
                config={"cluster": certificate(tmp_path, "other")},
            )
    slid_batch.extract(corpus, tmp_path / "fresh", client=client)
    assert_same_tables(out, tmp_path / "fresh")


def test_unfit_workers_are_named_before_anything_changes(tmp_path, corpus, client):
    from distributed import Client

    out = tmp_path / "out"
    slid_batch.extract(corpus, out, client=client)
    parts = sorted(out.rglob("*.parquet"))

    def hide(folder):
        stat, opened = os.stat, open

        def unless_hidden(function):
            def call(path, *rest, **options):
                if str(path).startswith(folder):
                    raise FileNotFoundError(2, "No such file or directory")
                return function(path, *rest, **options)

            return call

        import builtins

        os.stat, builtins.open = unless_hidden(stat), unless_hidden(opened)

    def age():
        import importlib.metadata

        importlib.metadata.version = lambda _: "0.0.1"

    def refusal(function, *arguments):
        user.run(function, *arguments)
        with pytest.raises(slid_batch.SlidError, match=address) as raised:
            slid_batch.extract(corpus, out, config={"slicing": {"seconds": 1}}, client=user)
        return str(raised.value)

    with Cluster(tmp_path) as cluster:
        cluster.add_worker()
        with Client(cluster.address, set_as_default=False) as user:
            [address] = user.nthreads()
            with pytest.raises(slid_batch.SlidError, match="has no config"):
                slid_batch.identify(corpus, out, model=corpus, client=user)
            assert "cannot see what this run wrote to OUT" in refusal(hide, str(out))
            assert "cannot reach CORPUS" in refusal(hide, str(corpus))
            assert "slid-batch is 0.0.1 there" in refusal(age)
    assert sorted(out.rglob("*.parquet")) == parts


def test_paused_workers_are_waited_for_only_until_the_time_is_up(tmp_path, corpus, caplog):
    from distributed import Client

    def pause(dask_worker):
        dask_worker.memory_manager.memory_pause_fraction = 1e-9

    out = tmp_path / "out"
    with Cluster(tmp_path) as cluster:
        cluster.add_worker()
        with Client(cluster.address, set_as_default=False) as user:
            slid_batch.extract(corpus, tmp_path / "done", client=user)
            user.run(pause)
            wait_for(lambda: "'paused'" in str(user.scheduler_info()["workers"]))
            assert slid_batch.extract(corpus, out, max_runtime=5, client=user).postponed == 12
            assert "paused for lack of memory; waiting" in caplog.text
            copy = shutil.copytree(corpus, tmp_path / "copy", copy_function=shutil.copyfile)
            with pytest.raises(slid_batch.SlidError, match="time ran out"):
                slid_batch.extract(copy, tmp_path / "done", max_runtime=1, client=user)
        with pytest.raises(slid_batch.UsageError, match="client is closed"):
            slid_batch.extract(corpus, out, client=user)


def test_a_scheduler_file_that_is_missing_or_wrong_is_named(tmp_path, corpus):
    file = tmp_path / "scheduler.json"
    with pytest.raises(slid_batch.SlidError, match="no scheduler file"):
        slid_batch.extract(corpus, tmp_path / "out", scheduler=str(file))
    file.write_text("[]")
    with pytest.raises(slid_batch.UsageError, match="names no address"):
        slid_batch.extract(corpus, tmp_path / "out", scheduler=str(file))
