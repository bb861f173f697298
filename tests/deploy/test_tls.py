"""The scheduler and worker of Compose and Kubernetes, run for real on loopback."""

import os
import shutil
import socket
import ssl
import stat
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
from distributed import Client, Security

import slid_batch
from tests.deploy.files import DEPLOY, cluster_of, compose_services
from tests.helpers import write_voice

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("openssl"),
    reason="needs openssl, and all of 127.0.0.0/8",
)


def make_certificate(folder):
    return subprocess.run([DEPLOY / "make-certificate.sh", folder], capture_output=True).returncode


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def is_admitted(port, folder):
    """Whether the scheduler greets a peer that has the key in `folder`, or none."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if folder:
        context.load_cert_chain(folder / "tls.crt", folder / "tls.key")
    try:
        with context.wrap_socket(socket.create_connection(("127.0.0.2", port), 30)) as peer:
            return bool(peer.recv(1))
    except (ssl.SSLError, ConnectionError):
        return False


def test_the_key_is_private_and_is_never_overwritten(tmp_path):
    assert make_certificate(tmp_path / "my tls") == 0
    key = tmp_path / "my tls" / "tls.key"
    before = key.read_bytes()
    assert stat.S_IMODE(key.stat().st_mode) == 0o600
    assert (make_certificate(key.parent), key.read_bytes()) == (2, before)


@pytest.mark.parametrize("role", ["scheduler", "worker"])
def test_kubernetes_starts_what_compose_does(role):
    command, variables = cluster_of("kubernetes")[role]
    words = " ".join(command).replace("=", " ").replace("//slid-", "//").split()
    assert (words, variables) == cluster_of("compose")[role]


def test_the_cluster_works_and_admits_only_its_own_key(tmp_path):
    tls, port, dashboard = tmp_path / "tls", free_port(), free_port()
    assert make_certificate(tls) == make_certificate(tmp_path / "other") == 0
    # 127.0.0.2 stands for the network, so that it shows what would listen there.
    changes = {
        **dict.fromkeys(["//slid-scheduler:", "//scheduler:"], "//127.0.0.2:"),
        "0.0.0.0": "127.0.0.2",
        "8786": str(port),
        ":8787": f":{dashboard}",
        "/run/secrets/slid": str(tls),
        "/opt/slid/deploy": str(tmp_path),
    }

    def local(text):
        for old, new in changes.items():
            text = text.replace(old, new)
        return text

    def start(role, *more):
        (program, *words), variables = cluster_of("compose")[role]
        process = psutil.Popen(
            [Path(sys.executable).with_name(program), *map(local, words), *more],
            env=os.environ | {key: local(value) for key, value in variables.items()},
            cwd=tmp_path,
        )
        stack.enter_context(process)
        stack.callback(process.terminate)
        return process

    (tmp_path / "dask.yaml").write_text(local((DEPLOY / "dask.yaml").read_text()))
    write_voice(tmp_path / "corpus" / "a.wav")
    certificate, key = str(tls / "tls.crt"), str(tls / "tls.key")
    security = Security(tls_ca_file=certificate, tls_client_cert=certificate, tls_client_key=key)
    with ExitStack() as stack:
        processes = [start("scheduler"), start("worker", "--host=127.0.0.2")]
        address = f"tls://127.0.0.2:{port}"
        for platform in ("compose", "kubernetes"):
            assert local(cluster_of(platform)["job"][0][-1]).endswith(address)
        with Client(address, security=security, timeout=90, set_as_default=False) as client:
            client.wait_for_workers(1, timeout=90)
            summary = slid_batch.extract(tmp_path / "corpus", tmp_path / "out", client=client)
        assert (summary.processed, summary.failed) == (1, 0)
        health = compose_services()["scheduler"]["healthcheck"]["test"][2:]
        subprocess.run([sys.executable, *map(local, health)], check=True)

        listening = [
            connection.laddr
            for process in (*processes, *processes[1].children())
            for connection in process.net_connections("tcp")
            if connection.status == psutil.CONN_LISTEN and connection.laddr.ip != "127.0.0.1"
        ]
        assert len(listening) == 3  # The scheduler, the nanny and the worker; no dashboard.
        for each in listening:
            admitted = [is_admitted(each.port, keys) for keys in (tls, tmp_path / "other", None)]
            assert admitted == [True, False, False]
