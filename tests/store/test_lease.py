"""One job at a time, whatever the clocks say."""

import json
import threading
import time
from contextlib import contextmanager

import pytest

import bgs
from bgs.location import Location
from bgs.store import lease as leases
from bgs.store import root as store_root
from bgs.store.lease import Cancelled, Lease, owner, request_cancel

RUNNING = {"state": "running"}


@pytest.fixture(params=["disk", "s3"])
def root(request, tmp_path):
    root = Location.parse(request.getfixturevalue("s3") if request.param == "s3" else tmp_path) / "out"
    store_root.create(root, "results")
    return root


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr(leases, "HEARTBEAT_S", 0.1)
    monkeypatch.setattr(leases, "SILENCE_S", 1.0)


def beat(root, skew):
    record = RUNNING | {"host": "elsewhere", "pid": 1, "born": 0, "updated": time.time() + skew}
    (root / "work/owners/1.json").write(json.dumps(record).encode())


@contextmanager
def job_elsewhere(root, skew):
    def run():
        while not stop.wait(0.05):
            beat(root, skew)

    beat(root, skew)
    stop, thread = threading.Event(), threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def test_one_owner_at_a_time(root):
    lease = Lease(root)
    with pytest.raises(bgs.BgsError, match="in use by another job"):
        Lease(root)
    lease.renew(RUNNING | {"frames": 7})
    assert owner(root)["frames"] == 7
    request_cancel(root)
    with pytest.raises(Cancelled):
        lease.renew(RUNNING)
    lease.release({"state": "cancelled"})
    assert owner(root)["state"] == "cancelled"
    Lease(root).renew(RUNNING)


def test_an_owner_whose_clock_is_behind_keeps_the_store_until_it_dies(root, quick):
    with job_elsewhere(root, skew=-3600):
        assert owner(root)["state"] == "running"
        with pytest.raises(bgs.BgsError, match="process 1 on elsewhere"):
            Lease(root)
    assert Lease(root).number == 2


def test_a_dead_owner_whose_clock_was_ahead_is_interrupted_and_waited_for_once(root, quick, monkeypatch):
    beat(root, skew=3600)
    assert owner(root)["state"] == "interrupted"
    monkeypatch.setattr(leases, "HEARTBEAT_S", None)  # any further wait would fail
    assert owner(root)["state"] == "interrupted"
    assert Lease(root).number == 2


def test_a_record_that_changed_long_ago_is_no_sign_of_life(tmp_path, quick):
    root = Location.parse(tmp_path)
    with job_elsewhere(root, skew=0):
        assert owner(root)["state"] == "running"
    beat(root, skew=0)
    time.sleep(leases.SILENCE_S)
    assert owner(root)["state"] == "interrupted"


def test_a_record_emptied_by_a_power_cut_does_not_lock_the_store(tmp_path, quick):
    root = Location.parse(tmp_path)
    (root / "work/owners/1.json").write(b"")
    assert owner(root)["state"] == "interrupted"
    Lease(root).renew(RUNNING)


def test_a_deleted_store_stops_its_job_and_stays_deleted(root):
    lease = Lease(root)
    root.remove()
    with pytest.raises(Cancelled, match="deleted"):
        lease.renew(RUNNING)
    request_cancel(root)
    lease.release({"state": "cancelled"})
    assert not root.exists()


def test_a_heartbeat_that_outlasts_the_deletion_does_not_hide_it(root):
    lease = Lease(root)
    record = (root / "work/owners/1.json").read()
    root.remove()
    (root / "work/owners/1.json").write(record)
    with pytest.raises(Cancelled, match="deleted"):
        lease.renew(RUNNING)
    lease.release({"state": "cancelled"})
    assert list(root.walk()) == []


def test_a_job_leaves_alone_a_store_made_in_place_of_its_own(root):
    old = Lease(root)
    root.remove()
    store_root.create(root, "results")
    new = Lease(root)
    with pytest.raises(Cancelled):
        old.renew(RUNNING)
    old.release({"state": "cancelled"})
    assert owner(root)["state"] == "running"
    new.renew(RUNNING)
