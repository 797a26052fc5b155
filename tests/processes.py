"""Real servers and clusters as separate processes, all on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

import s3fs

from tests.conftest import free_port


def wait_for(condition, what, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.05)
    return result


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Process(subprocess.Popen):
    def __init__(self, arguments, log, environment=None):
        self.log = log
        with log.open("ab") as output:
            super().__init__(
                [str(argument) for argument in arguments],
                env=os.environ | (environment or {}),
                cwd=log.parent,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def destroy(self):
        """kill -9, children included."""
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self.wait()

    def outcome(self, seconds=400):
        try:
            return self.wait(seconds), self.log.read_text()
        finally:
            self.destroy()


def bgs_command(folder, *arguments, environment=None):
    return Process(
        [sys.executable, "-m", "bgs", *arguments], folder / f"bgs-{time.time_ns()}.log", environment
    )


class SeaweedFS:
    """An S3 server that checks keys and keeps its data over a restart."""

    def __init__(self, folder):
        self.folder = folder
        self.ports = {name: free_port() for name in ("master", "volume", "filer", "s3")}
        self.control_ports = {name: free_port() for name in self.ports}
        self.environment = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.ports['s3']}"}
        self.fs = s3fs.S3FileSystem(
            endpoint_url=self.environment["AWS_ENDPOINT_URL"], use_listings_cache=False
        )
        self.process = Process(
            [
                *("weed", "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"),
                *("-master.telemetry=false", "-master.peers=none", "-s3.port.iceberg=0"),
                *("-master.volumeSizeLimitMB=64", "-volume.max=100", "-volume.preStopSeconds=0"),
                *(f"-{name}.port={port}" for name, port in self.ports.items()),
                *(f"-{name}.port.grpc={port}" for name, port in self.control_ports.items()),
            ],
            folder / "weed.log",
        )
        wait_for(lambda: listening(self.ports["s3"]), "SeaweedFS")

    def restart_after(self, seconds):
        self.process.terminate()
        wait_for(lambda: not listening(self.ports["s3"]), "SeaweedFS to stop")
        time.sleep(seconds)
        self.process.destroy()
        self.process = Process(self.process.args, self.process.log)


class DaskProcesses:
    """`dask scheduler` and single-threaded `dask worker`s."""

    def __init__(self, folder, environment=None, workers=2, memory="4GB"):
        self.folder, self.environment, self.memory = folder, environment, memory
        self.port = free_port()
        self.address = f"tcp://127.0.0.1:{self.port}"
        self.scheduler = self._dask("scheduler", "--port", self.port)
        self.workers = []
        wait_for(lambda: listening(self.port), "the scheduler")
        for _ in range(workers):
            self.add_worker()

    def _dask(self, role, *arguments, environment=None):
        loopback = ("--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard")
        command = [sys.executable, "-m", "dask", role, *arguments, *loopback]
        return Process(
            command,
            self.folder / f"{role}-{time.time_ns()}.log",
            (self.environment or {}) | (environment or {}),
        )

    def add_worker(self, environment=None):
        options = ("--nthreads", 1, "--no-nanny", "--memory-limit", self.memory)
        self.workers.append(self._dask("worker", self.address, *options, environment=environment))

    def await_workers(self):
        wait_for(lambda: all("Registered to" in worker.log.read_text() for worker in self.workers), "workers")

    def destroy(self):
        for process in (*self.workers, self.scheduler):
            process.destroy()
