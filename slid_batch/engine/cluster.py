"""The cluster that a job runs on: the user's, or a local one that listens on loopback only."""

from __future__ import annotations

import logging
import multiprocessing
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from typing import TYPE_CHECKING
from unittest.mock import patch

from slid_batch.config.settings import ClusterSettings
from slid_batch.errors import SlidError, UsageError
from slid_batch.storage import redact

if TYPE_CHECKING:
    from distributed import Client

_WORKER_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "NUMBA_NUM_THREADS": "1",
}
_DASK_SETTINGS = {
    "distributed.nanny.pre-spawn-environ": {},
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.allowed-failures": 1,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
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
) -> Iterator[Client]:
    """Yield `client`, a client of the scheduler, or one of a new local cluster.

    Local workers import `preload` once between them, and are as many as there are cores with
    `worker_memory` bytes to go round, up to `most_workers`.
    """
    if client is not None:
        if settings.workers or settings.scheduler:
            raise UsageError("give a client, workers or a scheduler: only one of them.")
        yield client
    elif settings.scheduler:
        with _connect_to(settings.scheduler) as client:
            yield client
    else:
        with _local_cluster(settings.workers, preload, worker_memory, most_workers) as client:
            yield client


def _connect_to(scheduler: str) -> Client:
    from distributed import Client

    try:
        return Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except ValueError as error:
        raise UsageError(f"{redact(scheduler)} is not a scheduler's address: {error}") from None
    except OSError:
        raise SlidError(
            f"no Dask scheduler answers at {redact(scheduler)}. Check the address, or leave out "
            "--scheduler to run on this machine."
        ) from None


@contextmanager
def _local_cluster(
    workers: int | None, preload: Sequence[str], worker_memory: int, most_workers: int
) -> Iterator[Client]:
    method = _start_fork_server(preload)

    import dask.system
    import distributed.system

    fitting = min(dask.system.CPU_COUNT, distributed.system.MEMORY_LIMIT // worker_memory)
    workers = min(workers or max(fitting, 1), most_workers)
    with (
        _silenced(logging.getLogger("distributed")),
        dask.config.set({**_DASK_SETTINGS, "distributed.worker.multiprocessing-method": method}),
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
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@contextmanager
def _silenced(logger: logging.Logger) -> Iterator[None]:
    """`silence_logs` misses the handlers of a program that has set up logging for itself."""
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)


def _start_fork_server(preload: Sequence[str]) -> str:
    """Begin the workers' imports now, beside the client's own, and return the start method."""
    if "forkserver" not in multiprocessing.get_all_start_methods():
        return "spawn"
    from multiprocessing import forkserver

    forkserver.set_forkserver_preload(["distributed", "pandas", *preload])
    with patch.dict(os.environ, _WORKER_ENVIRONMENT):
        forkserver.ensure_running()
    return "forkserver"
