import re
import runpy
import socket
import ssl
import subprocess
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, build_opener

import click
import psutil
import pytest

from bgs.engine.cluster import connection
from tests.archives import assert_same_results
from tests.cluster.launching import (
    CLUSTER,
    assert_stops,
    assert_tuned_and_private,
    certified,
    launched,
    listening_hosts,
    make_certificates,
    worker_process,
)
from tests.processes import bgs_command


@pytest.fixture(scope="module")
def launcher(tmp_path_factory, tls):
    arguments = ("--processes", 1, "--threads", 1, "--memory", "2GB")
    with launched("local.py", tmp_path_factory.mktemp("local"), tls, *arguments) as process:
        with certified(tls), connection.dial(process.address) as client:
            process.worker = worker_process(client)
        yield process
        assert_stops(process, process.worker)


def test_workers_are_separate_processes_and_all_is_on_loopback(launcher):
    assert launcher.address.startswith("tls://127.0.0.1:")
    assert launcher.worker.ppid() == launcher.pid
    assert listening_hosts(psutil.Process(launcher.pid)) == {"127.0.0.1"}
    assert_tuned_and_private(launcher.worker)


def test_run_over_tls(launcher, tls, job, cli, tmp_path):
    file, expected = job
    with certified(tls):
        status, _, errors = cli("run", file, tmp_path / "out.zarr", "--scheduler", launcher.address)
    assert status == 0, errors
    assert_same_results(tmp_path / "out.zarr", expected)
    [link] = re.findall(r"bgs page: +(\S+)", errors)
    for page in (f"{launcher.dashboard}/status", link):
        with build_opener(ProxyHandler({})).open(page) as response:
            assert b"bgs" in response.read()


def test_submit_over_tls(launcher, tls, job, cli, tmp_path):
    (file, expected), out = job, tmp_path / "out.zarr"
    environment = {"DASK_CONFIG": str(tls / "tls.yaml")}
    submit = bgs_command(
        tmp_path, "submit", file, out, "--scheduler", launcher.address, environment=environment
    )
    status, log = submit.outcome()
    assert status == 0, log
    [token] = re.findall(rf"{launcher.dashboard}/bgs/\?token=(\w+)", log)
    assert ": done" in cli("status", out, "--follow")[1]
    assert_same_results(out, expected)
    assert token not in launcher.log.read_text()
    with certified(tls):
        assert cli("page", out, "--scheduler", launcher.address)[1] in log
        again = cli("submit", file, out, "--scheduler", launcher.address)[2]
    assert "nothing new to do" in again
    assert "submitted" not in again


def test_the_scheduler_refuses_a_client_without_a_certificate(launcher, tls):
    context = ssl.create_default_context(cafile=tls / "ca.pem")
    context.check_hostname = False
    with (
        socket.create_connection(("127.0.0.1", urlsplit(launcher.address).port), timeout=60) as plain,
        pytest.raises((ssl.SSLError, ConnectionResetError), match=r"certificate required|reset"),
        context.wrap_socket(plain) as secured,
    ):
        secured.recv(1)


def test_each_mistake_with_tls_is_explained(launcher, job, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "CONNECT_TIMEOUT_S", 2)

    def complaint(address=launcher.address):
        status, _, errors = cli("submit", job[0], tmp_path / "out.zarr", "--scheduler", address)
        assert status in (1, 2)
        assert not (tmp_path / "out.zarr").exists()
        return errors

    assert "needs a client certificate" in complaint()
    assert "tls://" in complaint(launcher.address.replace("tls", "tcp"))
    other = make_certificates(tmp_path / "other")
    with certified(other):
        assert "certificate" in complaint()
        (other / "client.key").unlink()
        assert "client.key" in complaint()


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "node1", "127.0.0.1.example"])
def test_other_hosts_need_tls(host, tls):
    settings = runpy.run_path(CLUSTER / "common.py")["settings"]  # opens no socket
    with pytest.raises(click.UsageError, match="needs --tls"):
        settings(host, None)
    assert settings(host, tls)["distributed"]["comm"]["require-encryption"]
    assert "comm" not in settings("127.0.0.1", None)["distributed"]


def test_keys_are_private_and_never_replaced(tls):
    before = {file: file.read_bytes() for file in tls.iterdir()}
    assert not any(file.stat().st_mode & 0o077 for file in (tls, *before))
    with pytest.raises(subprocess.CalledProcessError):
        make_certificates(tls)
    assert before == {file: file.read_bytes() for file in tls.iterdir()}
