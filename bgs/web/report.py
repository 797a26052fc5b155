"""`bgs report`: the page with no cluster."""

from __future__ import annotations

import asyncio
import threading
from contextlib import AbstractContextManager

from tornado import web
from tornado.httpserver import HTTPServer
from tornado.netutil import bind_sockets

from bgs.engine.cluster.access import Access, with_token
from bgs.errors import UsageError, blaming
from bgs.location import Location
from bgs.results.results import Place, Results
from bgs.web.handlers import Site
from bgs.web.jobs import Job, job_id

LOOPBACK = "127.0.0.1"


def report(
    out: Place,
    *,
    html: Place | None = None,
    host: str = LOOPBACK,
    port: int = 0,
) -> Server | str:
    """Serve the review page in the background, on any free port unless one is given, and return the `Server`.

    With `html`, write a self-contained summary there instead, and return where.
    """
    results = Results(out)
    if html is None:
        return Server(results.root, host, port)
    from bgs.web.summary import document

    file = Location.parse(html)
    with blaming(results.root):
        text = document(results)
    with blaming(file):
        file.write(text.encode())
    return file.url


class Server(AbstractContextManager["Server"]):
    """Serves the page until it is closed, or the process ends. `url` is its link, with the token."""

    def __init__(self, out: Location, host: str, port: int) -> None:
        if not host or not 0 <= port <= 65535:
            raise UsageError(
                f"cannot serve on {host!r}, port {port}: give an address, and a port up to 65535"
            )
        access = Access()
        with blaming(f"cannot serve on {host}, port {port}"):
            self._sockets = bind_sockets(port, host)
        address = f"http://{f'[{host}]' if ':' in host else host}:{self._sockets[0].getsockname()[1]}/"
        self.url = with_token(address, access.token)
        self._site = Site(access, in_dashboard=False, hosts=[host])
        self._site.jobs.put(job_id(out.url), Job(out.url))
        self._closing = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=[self._serve()], daemon=True)
        self._thread.start()

    def __repr__(self) -> str:
        return f"<bgs page at {self.url}>"

    def __exit__(self, *failure: object) -> None:
        self.close()

    def wait(self) -> None:
        """Block until it is closed."""
        self._closing.wait()

    def close(self) -> None:
        """Stop serving, and free the port."""
        self._closing.set()
        self._thread.join()

    async def _serve(self) -> None:
        server = HTTPServer(web.Application(self._site.routes(""), log_function=lambda handler: None))
        server.add_sockets(self._sockets)
        while not self._closing.is_set():
            await asyncio.sleep(0.2)
        server.stop()
        await server.close_all_connections()
        self._site.close()
