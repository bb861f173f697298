"""The cluster for the commands that learn from stored features."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

from slid_batch.config.settings import ClusterSettings
from slid_batch.engine.cluster import connect
from slid_batch.errors import SlidError

if TYPE_CHECKING:
    from distributed import Client

_WORKER_MEMORY = 2 * 10**9


@contextmanager
def learning_cluster(
    settings: ClusterSettings, client: Client | None, *, preload: str
) -> Iterator[Client]:
    """Yield a client once it has imported the slow module `preload`, while the workers do too."""
    with connect(
        settings,
        client,
        preload=[preload],
        worker_memory=_WORKER_MEMORY,
        meanwhile=partial(_import, preload),
    ) as cluster:
        from distributed import KilledWorker, fire_and_forget

        # A cluster that was already running would begin its imports only after the client's.
        for worker in cluster.nthreads():
            options = {"workers": [worker], "allow_other_workers": True, "pure": False}
            fire_and_forget(cluster.submit(_import, preload, **options))
        _import(preload)
        try:
            yield cluster
        except KilledWorker:
            raise SlidError(
                "a worker died twice on the same task, most likely for want of memory. Give each "
                "worker 2 GB, or lower rows_in_memory in the configuration."
            ) from None


def _import(name: str) -> None:
    """Unlike `import_module`, return nothing that a worker would have to hold."""
    import_module(name)
