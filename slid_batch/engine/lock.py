"""One run at a time for each OUT.

A run claims the next number in `.slid/leases` by a write that fails if the name exists, and the
highest number holds the lock. Its lease lapses when its heartbeat stops. On a local or mounted
disk the kernel's lock decides instead, and the lease only says who has it.
"""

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
from slid_batch.storage import Location, naming_faults, storage_faults

HEARTBEAT_SECONDS = 15
LEASE_SECONDS = 120


@dataclass(frozen=True)
class Holder:
    """`pid` has a meaning only among the `processes` of one machine or container."""

    run_id: str
    host: str
    processes: str
    pid: int
    heartbeat: float

    @property
    def is_alive(self) -> bool:
        is_fresh = time.time() - self.heartbeat <= LEASE_SECONDS
        return is_fresh and (self.processes != _these_processes() or _is_running(self.pid))


def current_holder(store: Store) -> Holder | None:
    """Return the run that is at work in OUT, if one is."""
    return _newest(store.private / "leases")[1]


class Lease:
    def __init__(self, store: Store, run_id: str) -> None:
        self._store, self._folder = store, store.private / "leases"
        self._renewing = threading.Lock()
        self._is_lost = False
        number, other = _newest(self._folder)
        if other and not store.root.is_local:
            raise _busy(store)
        self._file = self._folder / f"{number + 1:012}"
        self._holder = Holder(
            run_id, socket.gethostname(), _these_processes(), os.getpid(), time.time()
        )
        if not self._claim() or self._is_overtaken():
            raise _busy(store)
        with suppress(FileNotFoundError):
            if not store.root.is_local and _living_holder(self._folder, number):
                self.release()  # It woke just now, and may have renewed before this claim.
                raise _busy(store)
        for older in filter(number.__ge__, _numbers(self._folder)):
            (self._folder / f"{older:012}").remove()

    def check(self) -> None:
        """Call before each change. A run that was paused past its lease must make no more."""
        if time.time() - self._holder.heartbeat > LEASE_SECONDS / 2:
            self.renew()
        if self._is_lost:
            raise SlidError(f"another run has taken over {self._store.root}. This one stops.")

    def renew(self) -> None:
        with self._renewing:
            renewed = replace(self._holder, heartbeat=time.time())
            self._file.write_bytes(_to_json(renewed))
            self._is_lost |= self._is_overtaken()
            self._holder = renewed

    def release(self) -> None:
        """The file stays, so that its number is never claimed twice."""
        self._file.write_bytes(_to_json(replace(self._holder, heartbeat=0)))

    def _claim(self) -> bool:
        content = _to_json(self._holder)
        if not self._file.is_object_store:
            self._file.write_bytes(content)
        else:
            with suppress(FileExistsError):
                self._file.fs.pipe_file(self._file.path, content, mode="create")
        # A write whose answer was lost is tried again, and then meets its own file.
        with suppress(FileNotFoundError):
            return self._file.read_bytes() == content
        return False

    def _is_overtaken(self) -> bool:
        return max(_numbers(self._folder), default=0) > int(self._file.name)


@contextmanager
def hold(store: Store, run_id: str) -> Iterator[Lease]:
    """Refuse to start beside another run. A crash frees the lock."""
    stopped = threading.Event()

    def keep_beating() -> None:
        while not stopped.wait(HEARTBEAT_SECONDS):
            with suppress(*storage_faults()):  # The next beat may get through; `check` finds out.
                lease.renew()

    with ExitStack() as stack:
        with naming_faults("write to", store.root):
            try:
                if store.root.is_local:
                    stack.enter_context(filelock.FileLock((store.private / "lock").path, timeout=0))
            except filelock.Timeout:
                raise _busy(store) from None
            lease = Lease(store, run_id)
        heart = threading.Thread(target=keep_beating, daemon=True)
        heart.start()
        try:
            yield lease
        finally:
            stopped.set()
            heart.join()
            with suppress(*storage_faults()):  # It lapses by itself.
                lease.release()


def _newest(folder: Location) -> tuple[int, Holder | None]:
    while number := max(_numbers(folder), default=0):
        with suppress(FileNotFoundError):  # A newer run has just removed it.
            return number, _living_holder(folder, number)
    return 0, None


def _living_holder(folder: Location, number: int) -> Holder | None:
    holder = Holder(**json.loads((folder / f"{number:012}").read_bytes()))
    return holder if holder.is_alive else None


def _numbers(folder: Location) -> list[int]:
    return [int(name) for name in folder.names() if name.isdecimal()]


def _to_json(holder: Holder) -> bytes:
    return json.dumps(asdict(holder)).encode()


def _these_processes() -> str:
    namespace = os.stat("/proc/self/ns/pid").st_ino if psutil.LINUX else 0
    return f"{socket.gethostname()}:{namespace}"


def _is_running(pid: int) -> bool:
    try:
        return bool(psutil.Process(pid).status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False


def _busy(store: Store) -> SlidError:
    holder = current_holder(store)
    who = f" (process {holder.pid} on {holder.host})" if holder else ""
    return SlidError(f"another run is writing to {store.root}{who}. Wait for it, or stop it.")
