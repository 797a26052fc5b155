"""The job's side of the dashboard page. Whatever goes wrong here, the job carries on."""

from __future__ import annotations

import asyncio
import json
import time
import uuid
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any
from urllib.parse import urljoin

from bgs.engine.progress import Watcher
from bgs.web.jobs import PAGE, job_id

EVERY_S = 1.0
PATIENCE_S = 2.0  # for the scheduler to hear how the job ended


def announce_page(client: Any, announce: Callable[[str], None]) -> None:
    if link := client.dashboard_link:
        announce(f"bgs page:  {urljoin(link, PAGE)}/")


class PageWatcher(Watcher):
    def __init__(self, announce: Callable[[str], None]) -> None:
        self._announce = announce
        self._client: Any = None
        self._sending: list[Future[None]] = []
        self._sent = 0.0

    def connected(self, client: Any, out: str | None) -> None:
        self._out, self._job = out, job_id(out or uuid.uuid4().hex)
        try:
            from bgs.web.plugin import PagePlugin

            client.register_plugin(PagePlugin())
        except Exception as error:
            self._announce(f"the dashboard will have no bgs page: {error}")
            return
        self._client = client
        self._send({"state": "running"})
        announce_page(client, self._announce)

    def update(self, progress: dict[str, Any]) -> None:
        if self._client is None or self._client.status != "running":
            return
        if progress["state"] != "running":
            wait(self._sending, PATIENCE_S)  # or an earlier message might arrive later
            self._send(progress)
            wait(self._sending, PATIENCE_S)
        elif time.monotonic() - self._sent >= EVERY_S and all(sending.done() for sending in self._sending):
            self._send(progress)

    def _send(self, progress: dict[str, Any]) -> None:
        async def tell() -> None:
            await self._client.scheduler.bgs_progress(job=self._job, message=message)

        message = json.dumps([self._out, progress])  # as text, which Dask passes on without looking inside
        self._sent = time.monotonic()
        with suppress(Exception):
            self._sending = [asyncio.run_coroutine_threadsafe(tell(), self._client.loop.asyncio_loop)]
