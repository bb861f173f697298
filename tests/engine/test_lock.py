import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import slid_batch
from slid_batch import SlidError
from slid_batch.engine import lock
from slid_batch.engine.store import Store
from slid_batch.storage import Location


@pytest.fixture(params=["disk", "s3"])
def out(request, tmp_path):
    return (
        tmp_path / "out"
        if request.param == "disk"
        else f"{request.getfixturevalue('s3').bucket}/out"
    )


def test_a_second_run_is_refused_until_the_first_ends(tmp_path, out):
    (tmp_path / "corpus").mkdir()
    with lock.hold(Store(Location.parse(out)), "first"), pytest.raises(SlidError, match="another"):
        slid_batch.extract(tmp_path / "corpus", out)
    assert slid_batch.extract(tmp_path / "corpus", out).state == "done"


def test_one_of_many_runs_that_start_together_gets_the_lease(s3):
    store = Store(Location.parse(s3.bucket))

    def claim(number):
        with suppress(SlidError):
            return lock.Lease(store, str(number))

    for _ in range(3):
        with ThreadPoolExecutor(6) as pool:
            [winner] = filter(None, pool.map(claim, range(6)))
        winner.release()


def test_the_lease_of_another_machine_lapses_and_its_run_then_stops(s3, monkeypatch):
    store = Store(Location.parse(s3.bucket))
    paused = lock.Lease(store, "paused")
    file = store.private / "leases/000000000001"
    file.write_bytes(json.dumps(json.loads(file.read_bytes()) | {"processes": "far:1"}).encode())
    with pytest.raises(SlidError, match="another run is writing"):
        lock.Lease(store, "early")
    now = lock.time.time()
    monkeypatch.setattr(lock.time, "time", lambda: now + lock.LEASE_SECONDS + 1)
    lock.Lease(store, "next")
    with pytest.raises(SlidError, match="taken over"):
        paused.check()
    assert lock.current_holder(store).run_id == "next"


def test_a_run_that_wakes_while_its_lease_is_being_claimed_is_not_joined(s3, monkeypatch):
    store = Store(Location.parse(s3.bucket))
    (paused := lock.Lease(store, "paused")).release()
    claim = lock.Lease._claim
    monkeypatch.setattr(lock.Lease, "_claim", lambda lease: paused.renew() or claim(lease))
    with pytest.raises(SlidError, match="another run is writing"):
        lock.Lease(store, "next")
