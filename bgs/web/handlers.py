"""The page over HTTP, for any Tornado application. All reading happens on threads, off the event loop."""

from __future__ import annotations

import asyncio
import ipaddress
import json
import os
import socket
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http import HTTPStatus
from pathlib import Path
from shutil import rmtree
from tempfile import mkdtemp
from typing import Any
from urllib.parse import quote

from tornado import web
from tornado.iostream import StreamClosedError

from bgs import internals
from bgs.engine.cluster.access import REFUSAL, Access
from bgs.errors import BgsError, UsageError, blaming
from bgs.web.downloads import File, Video
from bgs.web.jobs import Jobs, NotFound, UnknownJob

STATIC = Path(__file__).with_name("static")
CONTENT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data: blob:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "private, no-cache",
}
DECODING_VIEWS = ("frames", "scene", "thumbnail", "still")
SEARCHING_VIEWS = ("events", "changes", "suppressed", "counts", "table", "reel")
BLOCK = 1 << 20
STALLED_S = 60  # a browser that takes no block for this long has gone
MOST_OMISSIONS = 5


class Site:
    """What a server's handlers share."""

    def __init__(self, access: Access, *, in_dashboard: bool, hosts: Iterable[str] = ()) -> None:
        self.access = access
        self.jobs = Jobs()
        self.in_dashboard = in_dashboard
        proxies = os.environ.get("BGS_PAGE_HOSTS", "").replace(",", " ").split()
        self.hosts = {name.lower() for name in ("localhost", socket.gethostname(), *hosts, *proxies)}
        # Apart, so that progress and the timeline never wait behind the decoder, a search or a video.
        self.readers = ThreadPoolExecutor(4, "bgs-page")
        self.decoders = ThreadPoolExecutor(3, "bgs-page-decode")
        self.searchers = ThreadPoolExecutor(2, "bgs-page-search")
        self.exporter = ThreadPoolExecutor(1, "bgs-page-export")
        self.exporting = threading.Lock()  # so that the disk holds one video at most
        self.closed = False

    def routes(self, folder: str) -> list[Any]:
        """Tornado's routes for the page. `folder` is a pattern for where it is, with no slash at the end."""
        return [
            (rf"{folder}/api/(\w+)", ViewHandler, {"site": self}),
            (rf"{folder}/([\w.]*)", FileHandler, {"site": self}),
            (folder, FolderHandler, {"site": self}),
        ]

    def close(self) -> None:
        """Drop the requests that are still waiting, and any video."""
        self.closed = True
        for pool in (self.readers, self.decoders, self.searchers):
            pool.shutdown(wait=False, cancel_futures=True)

    def pool(self, view: str) -> ThreadPoolExecutor:
        """The threads on which a view runs."""
        if view in DECODING_VIEWS:
            return self.decoders
        return self.searchers if view in SEARCHING_VIEWS else self.readers

    def answer(self, view: str, arguments: dict[str, str]) -> Any:
        """A view's value: a JPEG, a download, or anything that JSON can hold."""
        job = arguments.pop("job", None)
        if view == "jobs":
            return {"dashboard": self.in_dashboard, "jobs": self.jobs.describe(job)}
        if view == "token":  # for a link that admits a colleague
            return self.access.token
        from bgs.web import views

        return views.answer(view, self.jobs[job or ""], arguments)


class Handler(web.RequestHandler):
    """What every answer has in common: its headers, the check of the host's name, and errors as JSON."""

    SUPPORTED_METHODS = ("GET",)

    def initialize(self, site: Site) -> None:
        """Tornado's hook for a new request."""
        self.site = site
        self.admitted = site.access.admits(self.request)
        self.abandoned = False

    def set_default_headers(self) -> None:
        """Tornado's hook for the headers of every answer, errors included."""
        for name, value in HEADERS.items():
            self.set_header(name, value)

    def prepare(self) -> None:
        """Refuse unknown host names: a web site could point its own at loopback, and read what answers."""
        here, name = _address(internals.local_address(self.request)), self.request.host_name
        if here and here.is_loopback and name not in self.site.hosts and not _address(name):
            self.refuse(403, f"this page does not answer to the name {name}: add it to BGS_PAGE_HOSTS")

    def on_connection_close(self) -> None:
        """Note that the browser has moved on."""
        self.abandoned = True

    def refuse(self, status: int, message: str, missing: str | None = None) -> None:
        """Answer with an error. `missing` tells the page to wait for a `token` or a `job`."""
        self.set_status(status)
        self.finish({"error": message, "missing": missing})

    def write_error(self, status_code: int, **details: Any) -> None:
        """Answer with the status alone, and never a traceback."""
        self.finish({"error": HTTPStatus(status_code).phrase})

    async def send(self, pool: ThreadPoolExecutor, make: Callable[[], File | Video]) -> None:
        """Answer with what `make` gives, unless the browser has moved on by then."""
        try:
            made = await asyncio.wrap_future(pool.submit(lambda: None if self.abandoned else make()))
            if isinstance(made, Video):
                await self._send_video(made)
            elif made:
                self._describe(made.name, made.content_type)
                self.finish(made.data)
        except BgsError as error:
            status = 404 if isinstance(error, NotFound) else 400 if isinstance(error, UsageError) else 503
            self.refuse(status, str(error), "job" if isinstance(error, UnknownJob) else None)

    def _describe(self, name: str, content_type: str) -> None:
        self.set_header("Content-Type", content_type)
        if name:
            self.set_header("Content-Disposition", f"attachment; filename*=UTF-8''{quote(name, safe='')}")

    async def _send_video(self, video: Video) -> None:
        def on_thread(work: Callable[..., Any], *arguments: Any) -> asyncio.Future:
            return asyncio.wrap_future(self.site.exporter.submit(work, *arguments))

        with ExitStack() as undo, blaming("the server's temporary folder"):
            if not self.site.exporting.acquire(blocking=False):
                raise BgsError("the server is making another video: try again when that is done")
            # On the exporter's one thread, these come after whatever it is still doing.
            undo.callback(self.site.exporter.submit, self.site.exporting.release)
            folder = Path(mkdtemp(prefix="bgs-page-"))
            undo.callback(self.site.exporter.submit, rmtree, folder)
            path, omissions = await on_thread(video.make, folder, lambda: self.abandoned or self.site.closed)
            file = undo.enter_context(path.open("rb"))
            self._describe(video.name, "video/mp4")
            self.set_header("Content-Length", path.stat().st_size)
            self.set_header("Bgs-Omissions", json.dumps([text[:300] for text in omissions[:MOST_OMISSIONS]]))
            try:
                while block := await on_thread(file.read, BLOCK):
                    self.write(block)
                    await asyncio.wait_for(self.flush(), STALLED_S)
            except (StreamClosedError, TimeoutError):
                self.detach().close()


class FolderHandler(Handler):
    """Adds the slash that the page's relative addresses need."""

    def get(self) -> None:
        """Redirect, keeping any token."""
        self.redirect(f"{self.request.path.rpartition('/')[2]}/?{self.request.query}".removesuffix("?"))


class FileHandler(Handler):
    """The page's own files. They hold nothing about any job, and explain how to get the token."""

    async def get(self, name: str) -> None:
        """Send a file, and the cookie to a browser that came by the link."""
        self.site.access.set_cookie(self)
        if not (name or self.admitted):
            self.set_status(403)

        def read() -> File:
            for file in STATIC.iterdir():
                if file.name == (name or "index.html"):
                    return File("", f"{CONTENT_TYPES[file.suffix]}; charset=utf-8", file.read_bytes())
            raise NotFound("there is no such file")

        await self.send(self.site.readers, read)


class ViewHandler(Handler):
    """Everything about jobs, for those who have the token."""

    async def get(self, view: str) -> None:
        """Send a view's value."""
        if not self.admitted:
            self.refuse(403, REFUSAL, "token")
            return
        names = self.request.query_arguments.keys() - {"token"}
        arguments = {name: self.get_query_argument(name) for name in names}

        def answer() -> File | Video:
            value = self.site.answer(view, arguments)
            if isinstance(value, File | Video):
                return value
            if isinstance(value, bytes):
                return File("", "image/jpeg", value)
            return File("", "application/json", json.dumps(value, separators=(",", ":")).encode())

        await self.send(self.site.pool(view), answer)


def _address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(text.strip("[]").removeprefix("::ffff:"))
    except ValueError:
        return None
