"""Starting the launchers of cluster/ as a user would, on loopback."""

import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import dask
import psutil
import yaml

from tests.processes import Process, wait_for

CLUSTER = Path(__file__).parents[2] / "cluster"


def make_certificates(folder):
    subprocess.run([CLUSTER / "make-certificates.sh", folder], check=True, capture_output=True)
    return folder


def certified(tls):
    """What DASK_CONFIG=tls.yaml does, for this process."""
    chosen = yaml.safe_load((tls / "tls.yaml").read_text())["distributed"]["comm"]["tls"]
    return dask.config.set({f"distributed.comm.tls.{key}": value for key, value in chosen.items()})


@contextmanager
def launched(script, folder, tls, *arguments, environment=None):
    """The launcher's process, with the scheduler's `address` and the `dashboard`."""
    network = ("--host", "127.0.0.1", "--port", 0, "--dashboard-port", 0, "--tls", tls)
    process = Process(
        [sys.executable, CLUSTER / script, *network, *arguments],
        folder / "launcher.log",
        {"DASK_CONFIG": str(folder / "dask")} | (environment or {}),
    )

    def announcement():
        log = process.log.read_text()
        assert process.poll() is None, log
        return re.search(r"^scheduler: (\S+)$.*^dashboard: (\S+)/status$", log, re.MULTILINE | re.DOTALL)

    try:
        process.address, process.dashboard = wait_for(announcement, script).groups()
        yield process
    finally:
        process.destroy()


def worker_process(client):
    """Waits for the one worker."""
    client.wait_for_workers(1, timeout=120)
    [pid] = client.run(lambda: psutil.Process().pid).values()
    return psutil.Process(pid)


def assert_tuned_and_private(worker):
    """It has the settings of dask.yaml, and listens only where the scheduler does."""
    assert worker.environ()["MALLOC_MMAP_THRESHOLD_"] == "33554432"
    assert worker.environ()["MALLOC_TRIM_THRESHOLD_"] == "268435456"
    assert listening_hosts(worker) == {"127.0.0.1"}


def listening_hosts(process):
    return {socket.laddr.ip for socket in process.net_connections() if socket.status == psutil.CONN_LISTEN}


def assert_stops(launcher, worker):
    launcher.terminate()
    assert launcher.wait(120) == 0, launcher.log.read_text()

    def gone():
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for(gone, "the worker to end")
