"""One run at a time for each OUT."""

from __future__ import annotations

import json
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, replace

import filelock
import psutil

from slid_batch.engine.store import Store
from slid_batch.errors import SlidError

_HEARTBEAT_SECONDS = 15
_LEASE_SECONDS = 120


@dataclass(frozen=True)
class Holder:
    run_id: str
    host: str
    pid: int
    heartbeat: float


def current_holder(store: Store) -> Holder | None:
    """Return the run that is at work in OUT, if one is."""
    try:
        holder = Holder(**json.loads((store.private / "holder.json").read_bytes()))
    except FileNotFoundError:
        return None
    is_dead = holder.host == socket.gethostname() and not _is_running(holder.pid)
    return None if is_dead or time.time() - holder.heartbeat > _LEASE_SECONDS else holder


@contextmanager
def hold(store: Store, run_id: str) -> Iterator[None]:
    """Refuse to start beside another run. A crash frees the lock.

    On a local or mounted disk the kernel's lock decides. Elsewhere a lease does, which lapses
    when its heartbeat stops.
    """
    note = store.private / "holder.json"
    me = Holder(run_id, socket.gethostname(), os.getpid(), time.time())
    stopped = threading.Event()

    def beat() -> None:
        note.write_bytes(json.dumps(asdict(replace(me, heartbeat=time.time()))).encode())

    def keep_beating() -> None:
        while not stopped.wait(_HEARTBEAT_SECONDS):
            with suppress(OSError):  # The next beat may get through.
                beat()

    with ExitStack() as stack:
        if store.root.is_local:
            try:
                stack.enter_context(filelock.FileLock((store.private / "lock").path, timeout=0))
            except filelock.Timeout:
                raise _busy(store) from None
        elif current_holder(store):
            raise _busy(store)
        beat()
        if (holder := current_holder(store)) and holder.run_id != run_id:
            raise _busy(store)
        heart = threading.Thread(target=keep_beating, daemon=True)
        heart.start()
        try:
            yield
        finally:
            stopped.set()
            heart.join()
            note.remove()


def _is_running(pid: int) -> bool:
    try:
        return bool(psutil.Process(pid).status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False


def _busy(store: Store) -> SlidError:
    holder = current_holder(store)
    who = f" (process {holder.pid} on {holder.host})" if holder else ""
    return SlidError(f"another run is writing to {store.root}{who}. Wait for it, or stop it.")
