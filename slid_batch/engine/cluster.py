"""The cluster that a job runs on: the user's, or a local one that listens on loopback only."""

from __future__ import annotations

import json
import logging
import multiprocessing
import os
import ssl
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from importlib.machinery import ModuleSpec
from typing import TYPE_CHECKING
from unittest.mock import patch

from slid_batch.config.settings import ClusterSettings
from slid_batch.credentials import redact
from slid_batch.errors import SlidError, UsageError
from slid_batch.storage import Location

if TYPE_CHECKING:
    from distributed import Client

_log = logging.getLogger(__name__)
_WORKER_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "NUMBA_NUM_THREADS": "1",
}
_DASK_SETTINGS = {
    "distributed.nanny.pre-spawn-environ": {},
    "distributed.worker.profile.enabled": False,
    # Dask's timers would take a twentieth of two cores.
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.worker.memory.monitor-interval": "500ms",
    "distributed.scheduler.allowed-failures": 1,
    "distributed.worker.http.routes": [],
    # A worker's memory is its models, which Dask cannot spill: a paused one would never go on.
    "distributed.worker.memory.pause": False,
    # A worker that is away this long after any of its deaths is retired, even if it is restarting.
    "distributed.deploy.lost-worker-timeout": "365d",
}
_CONNECT_SECONDS = 10


@contextmanager
def connect(
    settings: ClusterSettings,
    client: Client | None = None,
    *,
    preload: Sequence[str] = (),
    worker_memory: int = 2**30,
    most_workers: int = sys.maxsize,
    with_dashboard: bool = False,
    meanwhile: Callable[[], object] = lambda: None,
) -> Iterator[Client]:
    """Yield `client`, a client of the scheduler, or one of a new local cluster.

    Local workers import `preload` once between them, and are as many as there are cores with
    `worker_memory` bytes to go round, up to `most_workers`. Their dashboard takes a second to
    start, which only a long job is worth. `meanwhile` is called while they import.
    """
    if client is not None:
        if settings.workers or settings.scheduler:
            raise UsageError("give a client, workers or a scheduler: only one of them.")
        if client.status == "closed":
            raise UsageError("the client is closed. Connect a new one.")
        with _naming_loss("the scheduler"):
            yield client
    elif settings.scheduler:
        with _connect_to(settings.scheduler, settings) as client:
            yield client
    else:
        method = _start_fork_server(preload)
        meanwhile()
        local = settings.workers, method, worker_memory, most_workers, with_dashboard
        with _local_cluster(*local) as client:
            yield client


@contextmanager
def _connect_to(scheduler: str, settings: ClusterSettings) -> Iterator[Client]:
    import distributed
    from distributed.versions import VersionMismatchWarning

    address, shown = _address_of(scheduler), redact(scheduler)
    files = settings.tls_ca_file, settings.tls_cert, settings.tls_key
    names = "tls_ca_file", "tls_client_cert", "tls_client_key"
    given = {name: os.path.expanduser(f) for name, f in zip(names, files, strict=True) if f}
    # What is not given comes from Dask's own configuration.
    security = distributed.Security(**given)
    has_certificate = all(getattr(security, name) for name in names[:2])
    if address.startswith("tls://") and not has_certificate:
        raise UsageError(f"{shown} needs TLS. Set tls_ca_file, tls_cert and tls_key in [cluster].")
    if given and not address.startswith("tls://"):
        raise UsageError(f"TLS is configured, and {shown} is not a tls:// address.")
    with (
        _silenced(),
        warnings.catch_warnings(action="ignore", category=VersionMismatchWarning),
    ):
        try:
            client = distributed.Client(
                address, timeout=_CONNECT_SECONDS, security=security, set_as_default=False
            )
        except ssl.SSLError as error:
            raise UsageError(f"the TLS certificate or key cannot be used: {error}") from None
        except FileNotFoundError:
            raise UsageError("a file of tls_ca_file, tls_cert or tls_key is not there.") from None
        except ValueError as error:
            raise UsageError(f"{shown} is not a scheduler's address: {error}") from None
        except OSError as error:
            raise SlidError(
                f"no Dask scheduler answers at {shown} ({error.__cause__ or error}).\n"
                "Check the address and its TLS files, or leave out --scheduler to run here."
            ) from None
        with client, _naming_loss(f"the scheduler at {shown}"):
            if "dashboard" in client.scheduler_info().get("services", ()):
                _log.info("dashboard: %s", client.dashboard_link)
            yield client


@contextmanager
def _naming_loss(scheduler: str) -> Iterator[None]:
    from distributed.client import ClosedClientError
    from distributed.comm.core import CommClosedError

    try:
        yield
    except (CancelledError, ClosedClientError, CommClosedError) as error:
        raise SlidError(f"lost {scheduler}. Finished work is saved: run again to go on.") from error


def _address_of(scheduler: str) -> str:
    """Take an address, or the file that `dask scheduler --scheduler-file` writes."""
    if not (scheduler.endswith(".json") or os.path.isfile(scheduler)):
        return scheduler
    file = Location.parse(scheduler)
    try:
        return str(json.loads(file.read_bytes())["address"])
    except FileNotFoundError:
        raise SlidError(f"there is no scheduler file {file}. Is the scheduler running?") from None
    except (KeyError, TypeError, ValueError):
        raise UsageError(f"{file} is not a scheduler file: it names no address.") from None


@contextmanager
def _local_cluster(
    workers: int | None,
    method: str,
    worker_memory: int,
    most_workers: int,
    with_dashboard: bool,
) -> Iterator[Client]:
    import dask.system
    import distributed.system

    fitting = min(dask.system.CPU_COUNT, distributed.system.MEMORY_LIMIT // worker_memory)
    workers = min(workers or max(fitting, 1), most_workers)
    routes = ["distributed.http.statics"] if with_dashboard else []
    with (
        _silenced(),
        dask.config.set({**_DASK_SETTINGS, "distributed.worker.multiprocessing-method": method}),
        dask.config.set({"distributed.scheduler.http.routes": routes}),
        # Workers would otherwise run the user's script again, unless it guards its entry point.
        patch.object(sys.modules["__main__"], "__spec__", ModuleSpec("__main__", None)),
        tempfile.TemporaryDirectory(prefix="slid-", ignore_cleanup_errors=True) as scratch,
        distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            memory_limit=distributed.system.MEMORY_LIMIT // workers,
            local_directory=scratch,
            host="127.0.0.1",
            protocol="tcp://",
            dashboard_address="127.0.0.1:0" if with_dashboard else None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        if with_dashboard:
            _log.info("dashboard: %s", client.dashboard_link)
        yield client


@contextmanager
def _silenced() -> Iterator[None]:
    """`silence_logs` misses the handlers of a program that has set up logging for itself."""
    with ExitStack() as stack:
        for logger in map(logging.getLogger, ("distributed", "distributed.client")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        yield


def _start_fork_server(preload: Sequence[str]) -> str:
    """Begin the workers' imports now, beside the client's own, and return the start method."""
    if "forkserver" not in multiprocessing.get_all_start_methods():
        return "spawn"
    from multiprocessing import forkserver

    first, last = (f"{__package__}.{when}_imports" for when in ("before", "after"))
    forkserver.set_forkserver_preload([first, "distributed", "pandas", *preload, last])
    with patch.dict(os.environ, _WORKER_ENVIRONMENT):
        forkserver.ensure_running()
    return "forkserver"
