import asyncio
import os
import ssl
import subprocess
import sys

import dask
import psutil
import pytest
from distributed import Security, rpc

import bgs
from bgs.engine.cluster.embedded import embedded
from bgs.engine.cluster.preflight import check_workers
from bgs.location import Location
from tests.archives import FPS, assert_same_results, scene
from tests.clips import write_video
from tests.conftest import free_port
from tests.processes import bgs_command, wait_for
from tests.review.pages import fetch


def test_a_worker_process_gives_the_same_results_and_ends_with_the_cluster(tmp_path, monkeypatch):
    monkeypatch.setattr("bgs.engine.cluster.embedded.core_count", lambda: 2)
    video = write_video(tmp_path / "clip.mp4", scene(12, [(3, 7)]), FPS)
    with embedded(3, processes=3) as client:
        client.wait_for_workers(2, timeout=120)
        assert sorted(client.nthreads().values()) == [1, 2]
        processes = client.run(os.getpid)
        client.retire_workers(
            [name for name, pid in processes.items() if pid == os.getpid()], close_workers=True
        )
        bgs.run(video, tmp_path / "apart", client=client, progress=False)
    assert [pid for pid in processes.values() if psutil.pid_exists(pid)] == [os.getpid()]
    bgs.run(video, tmp_path / "together", progress=False)
    assert_same_results(tmp_path / "apart", tmp_path / "together")


def test_a_job_goes_on_without_a_process_that_fails_to_start_and_says_why(tmp_path, monkeypatch, capsys):
    broken = tmp_path / "python"
    broken.write_text("#!/bin/sh\necho Traceback >&2\necho no such module >&2\nexit 1\n")
    broken.chmod(0o755)
    monkeypatch.setattr("bgs.engine.cluster.embedded.core_count", lambda: 2)
    monkeypatch.setattr("bgs.engine.driver.WORTH_PROCESSES", 0)
    monkeypatch.setattr("sys.executable", str(broken))
    monkeypatch.setitem(dask.config.config, "pool", object())  # as a caller may set, and not for sending on
    video = write_video(tmp_path / "clip.mp4", scene(12, [(3, 7)]), FPS)
    events = bgs.run(video, tmp_path / "out", workers=2).event_rows()
    assert [event["offset_s"] for event in events] == [3]
    assert "ran on fewer cores: no such module\n" in capsys.readouterr().err


SCRIPT = """
import sys
import bgs
from bgs.engine.cluster import embedded

print("began", flush=True)
embedded.core_count = lambda: 2
with embedded.embedded(2, processes=2) as client:
    if sys.argv[1] == "joined":
        client.wait_for_workers(2, timeout=120)
        client.submit(__import__("time").sleep, 600, workers=[1])
    print("ready", flush=True)
    sys.stdin.read()
"""


@pytest.mark.parametrize("moment", ["starting", "joined"])
def test_an_unguarded_script_runs_once_and_no_worker_outlives_it(moment, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, tmp_path / "script.py", moment]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, text=True, **pipes) as driver:
        assert [driver.stdout.readline() for _ in range(2)] == ["began\n", "ready\n"]
        [worker] = psutil.Process(driver.pid).children(recursive=True)
        assert "PRIVATE KEY" not in " ".join(worker.cmdline())
        driver.kill()
        assert driver.stdout.read() == ""
    wait_for(lambda: has_ended(worker), "the worker to end", 60)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture(scope="module")
def closed_cluster():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("bgs.engine.cluster.embedded.core_count", lambda: 2)
        with embedded(2, processes=2) as client:
            client.wait_for_workers(2, timeout=120)
            yield client


def test_only_a_client_with_the_keys_is_answered(closed_cluster):
    async def identity(address, arguments):
        async with rpc(address, connection_args=arguments, timeout=1) as server:
            return await server.identity()

    def ask(address, arguments):
        return asyncio.run(identity(address, arguments))

    no_certificate = ssl.create_default_context()
    no_certificate.check_hostname, no_certificate.verify_mode = False, ssl.CERT_NONE
    another = Security.temporary().get_connection_args("client")
    another["ssl_context"].verify_mode = ssl.CERT_NONE
    for address in (closed_cluster.scheduler.address, *closed_cluster.nthreads()):
        assert address.startswith("tls://127.0.0.1:")
        assert ask(address, closed_cluster.security.get_connection_args("client"))["type"]
        for scheme, arguments in [("tcp", {}), ("tls", {"ssl_context": no_certificate}), ("tls", another)]:
            with pytest.raises(OSError):
                ask(scheme + address[3:], arguments)


def test_http_ports_show_nothing_without_the_token(closed_cluster):
    link = closed_cluster.dashboard_link
    root, token = link.partition("status?token=")[::2]
    pages = ["", "status", "status/ws", "hardware", "metrics", "eventstream", "json/identity.json"]
    for page in [*pages, "info/main/logs.html", "proxy/1/127.0.0.1/status", "api/v1/retire_workers"]:
        for query in ({}, {"token": token[:-1]}):
            assert fetch(root, page, **query)[0] == fetch(root, page, method="POST", **query)[0] == 403
    assert fetch(root, "bgs/../status")[0] == 404
    assert fetch(root, "json/identity.json", token=token)[1]["type"] == "Scheduler"
    for worker in closed_cluster.scheduler_info(n_workers=-1)["workers"].values():
        port = f"http://127.0.0.1:{worker['services']['dashboard']}/"
        assert fetch(port, "sitemap.json")[1] == {"paths": ["/sitemap.json"]}


def test_workers_that_are_missing_or_gone_pass_the_check(client):
    check_workers(client, [], [Location("/no such folder")])
    with dask.config.set({"distributed.comm.timeouts.connect": "1s"}):
        check_workers(client, [f"tcp://127.0.0.1:{free_port()}", *client.nthreads()], [])
    with pytest.raises(bgs.BgsError, match="cannot see /no such folder"):
        check_workers(client, list(client.nthreads()), [Location("/no such folder")])


def test_dask_is_heard_only_when_verbose(tmp_path):
    video = write_video(tmp_path / "clip.mp4", scene(4), FPS)
    quiet, verbose = (
        bgs_command(tmp_path, "run", video, name, "--method", "frame-difference", *flags).outcome()
        for name, flags in [("quiet", []), ("verbose", ["--verbose"])]
    )
    assert quiet[0] == verbose[0] == 0
    assert "distributed" not in quiet[1] and "distributed.scheduler - INFO" in verbose[1]


def test_ctrl_c_while_the_cluster_starts_closes_it_in_silence():
    script = """
import os, signal, threading, psutil
from bgs.engine.cluster import dashboard, embedded

async def interrupt(plugin, scheduler):
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
embedded.core_count, dashboard.Dashboard.start = lambda: 2, interrupt
try:
    with embedded.embedded(2, processes=2):
        print("not interrupted")
except KeyboardInterrupt:
    me = psutil.Process()
    print(me.children(), [port for port in me.net_connections() if port.status == "LISTEN"])
"""
    said = subprocess.check_output([sys.executable, "-c", script], stderr=subprocess.STDOUT, timeout=120)
    assert said == b"[] []\n"
