"""The Ray that a search runs on: the user's, or a local one that stays on loopback."""

import os
import secrets
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch
from urllib.parse import urlsplit

from slid_batch.credentials import redact
from slid_batch.errors import SlidError, UsageError

_ALWAYS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "OMP_NUM_THREADS": "1",
}
# Despite its name, this is what keeps Ray from replacing 127.0.0.1 with the host's address.
_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
# Ray would try 20 times to join whatever speaks gRPC at the address. This makes it twice.
_JOINING = {"RAY_gcs_server_port_wait_time_s": "2"}
_CONNECT_SECONDS = 10
# Ray speaks gRPC, and so HTTP/2, in which the first frame of both sides is of the type SETTINGS.
_SETTINGS, _HEADER_BYTES = b"\x04", 9
_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes(3) + _SETTINGS + bytes(5)
_LONGEST_ROOT = 25  # Ray's sockets lie below it, and a socket's path holds 107 bytes.
_SPARE_BYTES = 100 * 2**20


def require_ray(address: str) -> None:
    """Refuse a wrong address now. Ray would retry it for minutes."""
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not (host and port) or "/" in address or "@" in address:
        raise UsageError(
            f"--ray takes the HOST:PORT that `ray start --head` prints, not {redact(address)!r}. "
            "Run slid on a node of that cluster: Ray Client's ray:// addresses do not work."
        )
    if not _speaks_grpc(host, port):
        raise SlidError(
            f"no Ray answers at {address}. Give the address that `ray start --head` prints (port "
            "6379 by default), or leave out --ray to search on this machine."
        )


def _speaks_grpc(host: str, port: int) -> bool:
    try:
        with socket.create_connection((host, port), _CONNECT_SECONDS) as link:
            if os.environ.get("RAY_USE_TLS", "").lower() in ("1", "true"):
                return True  # Only Ray has the certificates to ask with.
            link.sendall(_GREETING)
            return link.recv(_HEADER_BYTES)[3:4] == _SETTINGS
    except (OSError, UnicodeError):
        return False


def ray_environment(address: str | None) -> dict[str, str]:
    """Return the environment of a process that is yet to import Ray."""
    if address is None:
        # Other users of this machine can reach loopback too, and Ray runs whatever it is sent.
        token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        # By default its workers yield to any other process, and crawl on a shared machine.
        return os.environ | _ALWAYS | _LOOPBACK | token | {"RAY_worker_niceness": "0"}
    is_loopback = urlsplit(f"//{address}").hostname in ("127.0.0.1", "localhost", "::1")
    return (_LOOPBACK if is_loopback else {}) | _JOINING | dict(os.environ) | _ALWAYS


def short_temporary_root() -> str:
    root = tempfile.gettempdir()
    return root if len(os.fsencode(root)) <= _LONGEST_ROOT else "/tmp"


@contextmanager
def connected(address: str | None, *, cores: int, data_bytes: int, scratch: str) -> Iterator[None]:
    """For a process that was started in `ray_environment`."""
    import ray
    from ray._private.node import Node

    if address:
        ray.init(address, log_to_driver=False)
    else:
        # Even with the dashboard and usage statistics off, it asks cloud metadata addresses.
        with patch.object(Node, "start_api_server"):
            ray.init(
                "local",
                num_cpus=cores,
                object_store_memory=2 * data_bytes + _SPARE_BYTES,
                include_dashboard=False,
                log_to_driver=False,
                _node_ip_address="127.0.0.1",
                _temp_dir=scratch,
            )
    try:
        yield
    finally:
        ray.shutdown()
