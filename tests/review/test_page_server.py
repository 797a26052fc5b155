"""How the page's server starts, which jobs it lists and whom it answers."""

import json
import logging
import re
import socket
import subprocess
import sys
from pathlib import Path
from urllib.parse import urljoin, urlsplit
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import pytest

import bgs
from bgs.engine.cluster.access import REFUSAL
from bgs.web import jobs
from bgs.web.handlers import STATIC
from tests.archives import record, scene
from tests.processes import wait_for
from tests.review.pages import Api, fetch


def test_only_the_page_and_its_job_are_served(api, results):
    for path in ("../views.py", "..%2fviews.py", "..", "/etc/passwd", "views.py", "api/cameras"):
        assert fetch(api.url, path)[0] == 404
    assert fetch(api.url, "api/cameras", job=results.root.url)[0] == 404
    assert fetch(api.url, "api/jobs", method="POST")[0] == 405
    status, _, headers = fetch(api.url, "")
    assert status == 200 and "default-src 'none'" in headers["Content-Security-Policy"]


def test_other_host_names_are_refused_on_loopback(api, results, monkeypatch):
    assert api.url.startswith("http://127.0.0.1:")
    hosts = {"localhost:1": 200, "[::1]:1": 200, "rebound.example": 403, "127.0.0.1.example": 403}
    assert {host: fetch(api.url, "api/jobs", host)[0] for host in hosts} == hosts
    monkeypatch.setenv("BGS_PAGE_HOSTS", "proxy.example")
    with bgs.report(results.root.url) as server:
        assert fetch(server.url, "api/jobs", "Proxy.example:443")[0] == 200


def test_nothing_about_a_job_is_served_without_the_token(api, results):
    bare, _, token = api.url.partition("?token=")
    names = ["jobs", "nothing", "cameras", "timeline", "unreadable", "events", "scene", "frames", "thumbnail"]
    names += ["token", "counts", "changes", "suppressed", "moment", "gap", "table", "still", "clip", "reel"]
    for offered in ({}, {"token": ""}, {"token": token[:-1]}, {"token": token + "0"}, {"token": b"\xff"}):
        answers = [fetch(bare, f"api/{name}", job=api.job, camera="door", **offered) for name in names]
        assert [answer[:2] for answer in answers] == [(403, {"error": REFUSAL, "missing": "token"})] * len(
            names
        )
        status, body, headers = fetch(bare, "", **offered)
        assert (status, body) == (403, (STATIC / "index.html").read_bytes()) and "Set-Cookie" not in headers
    assert not [
        file
        for file in Path(results.root.url).rglob("*")
        if file.is_file() and token.encode() in file.read_bytes()
    ]


def test_the_link_leaves_a_cookie_that_no_other_server_disturbs(api, results):
    browser = build_opener(ProxyHandler({}), HTTPCookieProcessor())
    with bgs.report(results.root.url) as other:
        for link in (api.url, other.url):
            assert "HttpOnly" in browser.open(link).headers["Set-Cookie"]
        for link in (api.url, other.url):
            assert json.load(browser.open(urljoin(link, "api/jobs")))["jobs"]
        name, _, token = fetch(api.url, "")[2]["Set-Cookie"].partition(";")[0].partition("=")
        assert fetch(other.url, "api/jobs", token=token, headers={"Cookie": f"{name}={token}"})[0] == 403
        assert fetch(api.url, "api/jobs", token="", headers={"Cookie": f"{name}=wrong"})[0] == 403


def test_the_token_can_be_chosen_or_turned_off(results, monkeypatch):
    monkeypatch.setenv("BGS_PAGE_TOKEN", "off")
    with bgs.report(results.root.url) as server:
        assert server.url.endswith("/") and Api(server.url)("cameras")
    monkeypatch.setenv("BGS_PAGE_TOKEN", "chosen-by-the-operator")
    with bgs.report(results.root.url) as server:
        assert server.url.endswith("?token=chosen-by-the-operator") and Api(server.url)("cameras")
    monkeypatch.setenv("BGS_PAGE_TOKEN", "0")
    with pytest.raises(bgs.UsageError, match="BGS_PAGE_TOKEN"):
        bgs.report(results.root.url)


def test_a_schedulers_clients_get_the_link_again_and_no_log_has_it(results, client, cli, caplog):
    caplog.set_level(logging.DEBUG, "tornado")
    status, link, _ = cli("page", results.root, "--scheduler", client.scheduler.address)
    assert status == 0 and link.strip() == bgs.page(results.root.url, client=client)
    address = urlsplit(link.strip())
    assert address.fragment in [job["id"] for job in fetch(link, "api/jobs")[1]["jobs"]]
    assert fetch(link, "api/jobs", token="")[0] == 403
    assert fetch(link, "api/jobs", method="POST")[0] == 405
    assert fetch(link.replace("/bgs/", "/bgs"), "")[2]["Location"] == f"bgs/?{address.query}"
    wait_for(lambda: "302 GET /bgs" in caplog.text, "the access log", 10)
    assert address.query.removeprefix("token=") not in caplog.text


def test_jobs_whose_outs_end_alike_have_different_names():
    listed = jobs.Jobs()
    names = {"/site/a/out": "a/out", "/site/b/out": "site/b/out", "s3://b/out": "s3://b/out", "/c/own": "own"}
    names["/out"] = "/out"
    for out in names:
        listed.put(jobs.job_id(out), jobs.Job(out, {"state": "done"}))
    assert {job["out"]: job["name"] for job in listed.describe(None)} == names


def test_job_list_is_bounded_and_notices_silence():
    listed = jobs.Jobs()
    listed.put("silent", jobs.Job("/a", {"state": "running"}, reported_at=-1000))
    assert listed.describe(None)[0]["state"] == "interrupted"
    for number in range(jobs.MOST_JOBS):
        listed.put(str(number), jobs.Job(None, {"state": "running"}))
    assert [job["id"] for job in listed.describe(None)] == [str(n) for n in reversed(range(jobs.MOST_JOBS))]


def test_command_errors_are_one_line(results, tmp_path, cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        status, _, message = cli("report", results.root, "--port", taken.getsockname()[1])
    assert (status, message.count("\n")) == (1, 1) and "cannot serve on 127.0.0.1" in message
    assert cli("report", tmp_path / "nothing")[0] == 1
    assert cli("report", results.root, "--html", tmp_path)[0] == 1
    assert cli("report", results.root, "--html", tmp_path / "a.html", "--port", 1)[0] == 2


def test_command_prints_its_address(results):
    command = [sys.executable, "-m", "bgs", "report", results.root.url]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            assert len(Api(process.stdout.readline().strip())("cameras")["cameras"]) == 3
        finally:
            process.kill()


def test_a_job_goes_on_without_its_page(tmp_path, client, monkeypatch, capsys):
    def refuse(plugin, scheduler):
        raise OSError("no room")

    monkeypatch.setattr("bgs.web.plugin.PagePlugin.start", refuse)
    monkeypatch.setattr("bgs.web.plugin.PagePlugin.name", "another")
    record(tmp_path / "in", "door", "2024-05-01T08:00", scene(4))
    results = bgs.run(tmp_path / "in", tmp_path / "out", method="zivkovic", client=client)
    assert results.progress()["state"] == "done"
    assert "no bgs page: no room" in capsys.readouterr().err


def test_registering_loads_nothing_heavy():
    script = """
import sys
import tempfile
from bgs.engine.cluster.embedded import embedded
from bgs.web.watcher import PageWatcher
with embedded(1) as client:
    PageWatcher(print).connected(client, "/out")
print([name for name in ("bokeh", "bgs.web.views", "bgs.results.pictures") if name in sys.modules])
"""
    link, loaded = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert re.fullmatch(r"bgs page: +http://127.0.0.1:\d+/bgs/\?token=\w{32}#\w{12}", link) and loaded == "[]"
