"""The job's side of the dashboard page. Whatever goes wrong here, the job carries on."""

from __future__ import annotations

import json
import time
import uuid
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any

from bgs import internals
from bgs.engine.progress import Watcher
from bgs.web.jobs import job_id

EVERY_S = 1.0
TIMEOUT_S = 2.0  # for the scheduler to hear how the job ended


def announce_page(client: Any, job: str, announce: Callable[[str], None] | None) -> str | None:
    """Have the scheduler serve the page, and `announce` the link to a job. Returns why not, if it failed."""
    from bgs.web.link import install_page, page_link

    try:
        install_page(client)
        if announce:
            announce(f"bgs page:  {page_link(client, job)}")
    except Exception as error:
        return f"the dashboard will have no bgs page: {error}"
    return None


class PageWatcher(Watcher):
    """Sends a job's progress to its scheduler's page.

    `note` is given the page's link, which holds the token: where it writes to a log, turn `link` off.
    """

    def __init__(self, note: Callable[[str], None], *, link: bool = True) -> None:
        self._note, self._link = note, link
        self._client: Any = None
        self._sending: list[Future[None]] = []
        self._sent = 0.0

    def connected(self, client: Any, out: str | None) -> None:
        """List the job on the page."""
        self._out, self._job = out, job_id(out or uuid.uuid4().hex)
        if failure := announce_page(client, self._job, self._note if self._link else None):
            self._note(failure)
            return
        self._client = client
        self._send({"state": "running"})

    def update(self, progress: dict[str, Any]) -> None:
        """Send this progress if it is due, or is the job's last."""
        if self._client is None or self._client.status != "running":
            return
        if progress["state"] != "running":
            wait(self._sending, TIMEOUT_S)  # or an earlier message might arrive later
            self._send(progress)
            wait(self._sending, TIMEOUT_S)
        elif time.monotonic() - self._sent >= EVERY_S and all(sending.done() for sending in self._sending):
            self._send(progress)

    def _send(self, progress: dict[str, Any]) -> None:
        message = json.dumps([self._out, progress])  # as text, which Dask passes on without looking inside
        self._sent = time.monotonic()
        with suppress(Exception):
            sending = internals.call_scheduler(self._client, "bgs_progress", job=self._job, message=message)
            self._sending = [sending]
