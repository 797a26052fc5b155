"""Every use of something that another library does not document, but for numerics/numba_internals.py.

tests/test_internals.py checks each, and pyproject.toml keeps those libraries to the versions checked.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from distributed import Client, Scheduler
    from tornado import httputil, web


def cpu_count() -> int:
    """The cores that this process may use, container limits included."""
    from dask.system import CPU_COUNT

    return CPU_COUNT


def memory_limit() -> int:
    """The bytes of memory that this process may use, container limits included."""
    from distributed.system import MEMORY_LIMIT

    return MEMORY_LIMIT


def list_s3_objects(fs: Any, **query: Any) -> dict[str, Any]:
    """One page of S3's ListObjectsV2, with an s3fs filesystem's credentials, retries and payer."""
    return fs.call_s3("list_objects_v2", **query, **fs.req_kw)


def event_loop(client: Client) -> asyncio.AbstractEventLoop:
    """The loop on which a client's coroutines run."""
    return client.loop.asyncio_loop  # type: ignore[union-attr]


def config_environment(config: Mapping[str, Any]) -> dict[str, str]:
    """The environment variables that give a new process this Dask configuration."""
    import dask.config

    return {"DASK_INTERNAL_INHERIT_CONFIG": dask.config.serialize(config)}


def add_routes(scheduler: Scheduler, routes: list[Any]) -> None:
    """Serve Tornado `routes` on the scheduler's HTTP port: after those added earlier, and before Dask's."""
    scheduler.http_application.add_handlers(".*", routes)


def fallback_applications(scheduler: Scheduler) -> list[web.Application]:
    """The list of applications that are tried in turn when none of the scheduler's routes matches."""
    return scheduler.http_application.applications


def dashboard_prefixes(scheduler: Scheduler) -> list[str]:
    """The scheduler's --dashboard-prefix, which only its routes record."""
    rules: list[Any] = scheduler.http_application.wildcard_router.rules
    patterns = (rule.matcher.regex.pattern for rule in rules)
    return [pattern.removesuffix("/health$") for pattern in patterns if pattern.endswith("/health$")]


def load_dashboard(scheduler: Scheduler) -> None:
    """Add Dask's Bokeh pages to a scheduler that was started without them."""
    from distributed.dashboard.scheduler import connect

    connect(scheduler.http_application, scheduler.http_server, scheduler)


def add_navigation_link(scheduler: Scheduler, page: str) -> None:
    """List `page` in the navigation bar of Dask's Bokeh pages, if the scheduler has them."""
    if any(hasattr(application, "app_paths") for application in fallback_applications(scheduler)):
        from distributed.dashboard.scheduler import template_variables

        if page not in (pages := template_variables(scheduler)["pages"]):
            pages.append(page)


def add_scheduler_handler(scheduler: Scheduler, name: str, handler: Callable[..., Any]) -> None:
    """Let clients call `handler` with `call_scheduler`. Unlike Dask's events, the calls are not kept."""
    scheduler.handlers[name] = handler


def call_scheduler(client: Client, name: str, **arguments: Any) -> Future[Any]:
    """Call one of the scheduler's handlers without waiting for it."""

    async def call() -> Any:
        return await getattr(client.scheduler, name)(**arguments)

    return asyncio.run_coroutine_threadsafe(call(), event_loop(client))


def local_address(request: httputil.HTTPServerRequest) -> str:
    """The server's own IP address on the connection that brought `request`."""
    return request.connection.stream.socket.getsockname()[0]  # type: ignore[union-attr]
