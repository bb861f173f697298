"""Real searches on Ray: a local one that is killed and resumed, and a cluster of two nodes."""

import ipaddress
import json
import logging
import pickle
import runpy
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import dask.system
import psutil
import pytest

import slid_batch
from slid_batch.errors import SlidError, UsageError
from slid_batch.lstm import ray_cluster
from slid_batch.lstm.ray_cluster import ray_environment, short_temporary_root
from slid_batch.training import lstm_training
from tests.helpers import voice, write_audio
from tests.lstm.sequences import write_slopes

STUDY = Path(__file__).parents[2] / "jobs" / "dbo_lstm_study.py"
STUDY_SETTINGS = STUDY.parents[1] / "conf" / "dbo-lstm-study.toml"
SEARCH = """
import logging, pickle, sys
from slid_batch.lstm.search import search

logging.basicConfig(level=logging.INFO)
search(*pickle.load(open(sys.argv[1], "rb")))
"""
# `ray start` adds no second node under the switch that keeps Ray on loopback.
TWO_NODES = """
import sys
from ray._private.node import Node
from ray.cluster_utils import Cluster

Node.start_api_server = lambda *_, **__: None  # It would ask cloud metadata addresses.
cluster = Cluster()
for cores in (0, 1):
    quiet = {"include_dashboard": False, "include_log_monitor": False, "no_monitor": True}
    cluster.add_node(num_cpus=cores, node_ip_address="127.0.0.1", **quiet)
print("address", cluster.address, flush=True)
sys.stdin.read()
"""


def alive(processes):
    running = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            running += [process] * (
                process.is_running() and process.status() != psutil.STATUS_ZOMBIE
            )
    return running


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def assert_on_loopback(processes):
    sockets = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            sockets += process.net_connections()
    assert sum(each.status == psutil.CONN_LISTEN for each in sockets) >= 3
    for end in (end for each in sockets for end in (each.laddr, each.raddr) if end):
        assert ipaddress.ip_address(end.ip.removeprefix("::ffff:")).is_loopback, end


def test_a_local_search_stays_on_loopback_resumes_after_a_kill_and_uses_its_gaussian_process(
    tmp_path, client, monkeypatch
):
    def train():
        config = {"lstm": {"epochs": 9, "folds": 2, "trials": 8}}
        return slid_batch.train(tmp_path, model="lstm", config=config, client=client)

    def hand_over(*arguments):
        (tmp_path / "arguments").write_bytes(pickle.dumps(arguments))
        raise KeyboardInterrupt

    write_slopes(tmp_path)
    monkeypatch.setattr(dask.system, "CPU_COUNT", 1)  # Each of Ray's workers imports torch.
    with patch.object(lstm_training, "search", hand_over), pytest.raises(KeyboardInterrupt):
        train()
    command = [sys.executable, "-c", SEARCH, tmp_path / "arguments"]
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as job:
        try:
            assert any("trial 5 of 8" in line for line in job.stderr)
            family = job.children(recursive=True)
            assert {"raylet", "gcs_server"} <= {process.name() for process in family}
            assert_on_loopback(family)
            scratch = Path(job.children()[0].cmdline()[-1])
        finally:
            job.kill()
    wait_for(lambda: not alive(family))
    assert not scratch.exists()
    [journal] = tmp_path.rglob("searches/*.json")
    finished = json.loads(journal.read_text())
    assert 5 <= len(finished) < 8

    before = psutil.Process().children(recursive=True)
    [result] = train().models
    assert set(psutil.Process().children(recursive=True)) <= set(before)
    earlier, later = result.trials[: len(finished)], result.trials[len(finished) :]
    assert [trial.loss for trial in earlier] == [trial["losses"][-1] for trial in finished]
    assert {"settings", "random"} <= {trial.proposed_by for trial in earlier}
    # At once: so it was also told of the trials from before the kill.
    assert [trial.proposed_by for trial in later] == ["gaussian process"] * (8 - len(finished))
    assert any(trial.stopped_as_poor and trial.epochs < 9 for trial in result.trials)
    best = min(result.trials, key=lambda trial: trial.loss)
    assert best.parameters.items() <= result.parameters.items()
    assert result.test.accuracy > 0.9


@pytest.fixture
def two_nodes():
    """A head with no cores, so that every trial must cross to the other node."""
    with tempfile.TemporaryDirectory(
        dir=short_temporary_root(), ignore_cleanup_errors=True
    ) as root:
        environment = ray_environment(None) | {"RAY_TMPDIR": root}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with psutil.Popen([sys.executable, "-c", TWO_NODES], env=environment, **pipes) as nodes:
            try:
                address = next(line for line in nodes.stdout if line.startswith("address")).split()[
                    1
                ]
                keys = "RAY_AUTH_MODE", "RAY_AUTH_TOKEN", "RAY_TMPDIR"
                yield address, {key: environment[key] for key in keys}, nodes
            finally:
                for process in (nodes, *nodes.children(recursive=True)):
                    with suppress(psutil.NoSuchProcess):
                        process.kill()


def test_the_study_searches_on_a_cluster_of_two_nodes(
    tmp_path, client, two_nodes, monkeypatch, capsys
):
    address, access, nodes = two_nodes
    rows = ["path,language,speaker"]
    for index in range(12):
        write_audio(tmp_path / f"{index}.wav", voice(2, index))
        rows.append(f"{index}.wav,{['de', 'it'][index % 2]},{index}")
    (tmp_path / "list.csv").write_text("\n".join(rows))
    shipped = STUDY_SETTINGS.read_text().replace("[selection]", "[selection]\niterations = 2")
    (tmp_path / "study.toml").write_text(f"{shipped}trials = 2\nfolds = 2\nhidden_units = 8")
    options = ["--config", tmp_path / "study.toml", "--optimisers", "dbo,ga", "--ray", address]
    command = [STUDY, tmp_path / "list.csv", tmp_path / "out", *options]
    monkeypatch.setattr(sys, "argv", [*map(str, command), "--scheduler", client.scheduler.address])
    monkeypatch.setattr(logging, "basicConfig", lambda **_: None)
    monkeypatch.setattr(logging.getLogger("slid_batch"), "setLevel", lambda _: None)
    for key, value in access.items():
        monkeypatch.setenv(key, value)
    runpy.run_path(str(STUDY), run_name="__main__")
    output = capsys.readouterr().out

    family = nodes.children(recursive=True)
    assert sum(process.name() == "raylet" for process in alive(family)) == 2
    assert_on_loopback(family)
    metrics = json.loads((tmp_path / "out/models/lstm/metrics.json").read_text())
    assert len(metrics["trials"]) == 2
    assert f"Epoch 60: accuracy {metrics['accuracy']:.1%}" in output
    assert [line.split()[0] for line in output.splitlines()[-4:-2]] == ["dbo", "ga"]
    models = output.split("== Models")[1].splitlines()[2:8]
    assert [line.split()[0] for line in models] == ["svm", "mlp", "nb", "rf", "lda", "lstm"]
    assert len(list((tmp_path / "out/lstm_study").glob("*.png"))) == 8


def test_a_wrong_ray_address_is_refused_before_any_work(tmp_path):
    write_slopes(tmp_path)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(SlidError, match="no Ray answers"):
            slid_batch.train(tmp_path, model="lstm", ray=address)
        with pytest.raises(UsageError, match="needs --model lstm"):
            slid_batch.train(tmp_path, ray=address)
        for wrong in (f"ray://{address}", "127.0.0.1", "127.0.0.1:port", ""):
            with pytest.raises(UsageError, match="HOST:PORT"):
                slid_batch.train(tmp_path, model="lstm", ray=wrong)


@pytest.mark.parametrize("answer", [b"HTTP/1.1 400 Bad Request\r\n\r\n", b"", None])
def test_a_port_that_is_not_rays_is_refused_be_it_silent_or_not(answer, monkeypatch):
    monkeypatch.setattr(ray_cluster, "_CONNECT_SECONDS", 0.3)

    def serve():
        with server.accept()[0] as link:
            link.recv(100)
            link.recv(100) if answer is None else link.sendall(answer)

    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor(1) as pool:
        pool.submit(serve)
        with pytest.raises(SlidError, match="no Ray answers"):
            ray_cluster.require_ray(f"127.0.0.1:{server.getsockname()[1]}")
