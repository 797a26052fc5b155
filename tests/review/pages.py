"""For the review page's tests and benchmark: a browser, and an archive with something of everything."""

import json
import shutil
from contextlib import contextmanager
from datetime import UTC, datetime
from http.client import HTTPConnection
from urllib.parse import parse_qsl, urlencode, urlsplit

from tests.archives import FPS, record, scene
from tests.clips import write_video

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE = (
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
)
SECOND = 1_000_000
START = int(datetime(2024, 5, 1, 8, tzinfo=UTC).timestamp()) * SECOND
HOSTILE = "<img src=x onerror=document.title=1>&\"'"


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE) as browser,
    ):
        yield browser


def mixed_archive(folder):
    """From START, in files of 10 s, `door` is: analysed twice, not recorded, unreadable, analysed.

    A square crosses its top at 4-7 s, and its bottom at 12-15 s and 42-45 s. The camera called HOSTILE is
    quiet for 10 s and then unreadable, and `tape` has no date.
    """
    frames = scene(50, [(4, 7), (12, 15), (42, 45)])
    for number in (*range(12 * FPS, 15 * FPS), *range(42 * FPS, 45 * FPS)):
        frames[number, 14:28], frames[number, 40:54] = frames[0, 14:28], frames[number, 14:28].copy()
        square = (frames[number, 40:54, :, 0] > 200)[..., None]
        frames[number, 40:54] = square * frames[number, 40:54] + ~square * frames[0, 40:54]
    files = record(folder, "door", "2024-05-01T08:00", frames, file_s=10)
    files[2].unlink()
    files[3].write_bytes(b"no video" * 100)
    record(folder, HOSTILE, "2024-05-01T08:00", scene(20), file_s=10)[1].write_bytes(b"no video" * 100)
    write_video(folder / "tape" / "clip.mp4", scene(10, [(5, 8)]), FPS)
    return folder


def fetch(url, path, host=None, method="GET", headers=(), **query):
    """The status, the body (parsed if it is JSON) and the headers. `path` is sent just as it is.

    Any token in `url` goes with it.
    """
    address = urlsplit(url)
    connection = HTTPConnection(address.hostname, address.port, timeout=120)
    query = dict(parse_qsl(address.query)) | query
    target = address.path + path + (f"?{urlencode(query)}" if query else "")
    connection.request(method, target, headers=dict(headers) | ({"Host": host} if host else {}))
    with connection.getresponse() as response:
        body = response.read()
    connection.close()
    is_json = "json" in response.headers.get("Content-Type", "")
    return response.status, json.loads(body) if is_json else body, response.headers


class Api:
    """The views of a server's newest job."""

    def __init__(self, url):
        self.url = url
        self.job = fetch(url, "api/jobs")[1]["jobs"][0]["id"]

    def __call__(self, view, status=200, **query):
        found, body, _ = fetch(self.url, f"api/{view}", job=self.job, **query)
        assert found == status, body
        return body
