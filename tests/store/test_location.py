"""Writes that survive power cuts and lost answers, and the ways into a bucket."""

import errno
import http.client
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from bgs.errors import BgsError, blaming
from bgs.location import S3_OPTIONS, Location
from bgs.store import root as store_root
from bgs.store.lease import Lease
from tests.conftest import S3_PORT


class Gateway(BaseHTTPRequestHandler):
    """Stands before moto, and lets a test choose the status of each answer."""

    protocol_version = "HTTP/1.1"

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        signed = {"Authorization": "AWS4-HMAC-SHA256 Credential=test-key/20240101/us-east-1/s3/aws4_request"}
        upstream = http.client.HTTPConnection("127.0.0.1", S3_PORT)
        upstream.request(self.command, self.path, body, signed | dict(self.headers))
        answer = upstream.getresponse()
        status = self.server.refusal(self)
        headers, data = ([("Content-Length", "0")], b"") if status else (answer.getheaders(), answer.read())
        upstream.close()
        self.send_response_only(status or answer.status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_HEAD = do_PUT = do_DELETE = relay


@pytest.fixture
def gateway(s3, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Gateway) as server:
        server.refusal = lambda request: None
        monkeypatch.setitem(S3_OPTIONS, "endpoint_url", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def synced(monkeypatch):
    """The inodes given to fsync, in order."""
    inodes, fsync = [], os.fsync
    monkeypatch.setattr(os, "fsync", lambda file: (inodes.append(os.fstat(file).st_ino), fsync(file)))
    return inodes


def test_a_conditional_write_that_landed_before_a_500_is_no_clash(s3, gateway):
    failed = set()

    def first_answer_is_lost(request):
        if "If-None-Match" in request.headers and request.path not in failed:
            failed.add(request.path)
            return 500
        return None

    gateway.refusal = first_answer_is_lost
    root = Location.parse(s3) / "out"
    store_root.create(root, "results")
    Lease(root).renew({"state": "running"})
    assert len(failed) == 2


@pytest.mark.parametrize("storage", ["disk", "s3"])
def test_an_exclusive_write_never_replaces_another(storage, request, tmp_path):
    file = Location.parse(request.getfixturevalue("s3") if storage == "s3" else tmp_path) / "file"
    file.write(b"first", exclusive=True)
    with pytest.raises(FileExistsError):
        file.write(b"second", exclusive=True)
    assert file.read() == b"first"


@pytest.mark.parametrize(
    ("variable", "admits"),
    [
        ("BGS_S3_ANONYMOUS", lambda headers: "Authorization" not in headers),
        ("BGS_S3_REQUESTER_PAYS", lambda headers: headers["x-amz-request-payer"] == "requester"),
    ],
)
def test_only_the_buckets_named_are_reached_the_other_way(variable, admits, s3, gateway, monkeypatch):
    source, out = Location.parse(s3), Location.parse(f"{s3}-out")
    out.fs.mkdir(out.path)
    (source / "gate/clip").write(b"footage")
    gateway.refusal = lambda request: 403 if admits(request.headers) == (out.path in request.path) else None
    with pytest.raises(BgsError, match=variable), blaming(source):
        source.ping()
    monkeypatch.setenv(variable, f"another, {source.path}")
    source.ping()
    assert [entry.name for entry in source.walk()] == ["gate/clip"]
    assert source.children() == ["gate"]
    assert (source / "gate/clip").read(0, 4) == b"foot"
    with (source / "gate/clip").open() as file:
        (out / "copy").write(file.read())
    assert (out / "copy").read() == b"footage"


def test_a_durable_write_syncs_the_data_and_then_every_new_folder(tmp_path, synced):
    file = tmp_path / "a/b/record"
    Location.parse(file.with_name("scratch")).write(b"")
    assert synced == []
    Location.parse(file).write(b"data", durable=True)
    assert synced[:4] == [path.stat().st_ino for path in (file, *file.parents[:3])]


def test_sync_reaches_all_below_a_folder_and_the_folders_above(tmp_path, synced):
    folder = Location.parse(tmp_path / "day/segment")
    for name in ("zarr.json", "mask/c/0/0"):
        (folder / name).write(b"data")
    folder.sync()
    assert {path.stat().st_ino for path in (tmp_path, *tmp_path.rglob("*"))} <= set(synced)
    with pytest.raises(FileNotFoundError):
        (folder / "missing").sync()


def test_a_failure_to_sync_is_an_error_that_names_the_file(tmp_path, monkeypatch):
    def fail(file):
        raise OSError(errno.EIO, "Input/output error")

    file = Location.parse(tmp_path / "file")
    file.write(b"data")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="/file"):
        file.sync()


@pytest.mark.parametrize("storage", ["disk", "s3"])
def test_listing_and_removing_leave_names_that_only_begin_alike(storage, request, tmp_path):
    top = Location.parse(request.getfixturevalue("s3") if storage == "s3" else tmp_path) / "top"
    for name in ("cam/a/b", "cam/c", "cam.json", "cam.json5", "cam2/a"):
        (top / name).write(b"")
    assert top.children() == ["cam", "cam.json", "cam.json5", "cam2"]
    assert (top / "cam.json").children() == (top / "ca").children() == []
    for name in ("ca", "cam", "cam.json"):
        (top / name).remove()
    assert sorted(entry.name for entry in top.walk()) == ["cam.json5", "cam2/a"]


def test_one_client_reads_with_one_request(s3, gateway):
    file, requests = Location.parse(s3) / "file", []
    first = file.fs
    file.write(b"data")
    gateway.refusal = lambda request: requests.append(request.command)
    assert (file.read(), requests) == (b"data", ["GET"])
    assert file.fs is first
