"""The embedded cluster's dashboard: all of it needs the token, and Dask's pages load when first asked for."""

from __future__ import annotations

from typing import Any

from distributed import Scheduler, SchedulerPlugin
from tornado import web
from tornado.httputil import HTTPServerRequest
from tornado.routing import Matcher, Rule

from bgs import internals
from bgs.engine.cluster.access import PAGE, PLUGIN, REFUSAL, Access

# Dask's defaults, less the proxy to other ports.
ROUTES = [
    f"distributed.http.{name}"
    for name in ("scheduler.prometheus", "scheduler.info", "scheduler.json", "health", "statics")
]


class Dashboard(SchedulerPlugin):
    """Guards a scheduler's HTTP port, and puts off importing Bokeh, which would delay every job."""

    name = "bgs-dashboard"

    def __init__(self) -> None:
        self.access = Access()

    async def start(self, scheduler: Scheduler) -> None:
        """Called by the scheduler before it takes any connection."""
        internals.add_routes(scheduler, [Rule(_AtTheGate(self.access), _Gate, {"access": self.access})])
        # All of the review page's folder is left to that page, so none of it may lead to Dask's.
        loader = web.Application([(rf"/(?!{PAGE}/).*", _Loader, {"scheduler": scheduler})])
        internals.fallback_applications(scheduler).append(loader)


class _AtTheGate(Matcher):
    """Requests without the token, and a browser's with it in the link. The review page guards itself."""

    def __init__(self, access: Access) -> None:
        self.access = access

    def match(self, request: HTTPServerRequest) -> dict[str, Any] | None:
        admitted = self.access.admits(request)
        if request.path.startswith(f"/{PAGE}/"):
            return None
        arriving = self.access.in_link(request) and "text/html" in request.headers.get("Accept", "")
        return {} if arriving or not admitted else None


class _Gate(web.RequestHandler):
    def initialize(self, access: Access) -> None:
        self.access = access

    def prepare(self) -> None:
        if self.access.in_link(self.request):
            self.access.set_cookie(self)
            self.redirect(_own_path(self.request))
        else:
            self.set_status(403)
            self.finish(REFUSAL)


class _Loader(web.RequestHandler):
    def initialize(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler

    def get(self) -> None:
        applications = internals.fallback_applications(self.scheduler)
        if self.application in applications:
            applications.remove(self.application)
            internals.load_dashboard(self.scheduler)
            if PLUGIN in self.scheduler.plugins:
                internals.add_navigation_link(self.scheduler, PAGE)
        self.redirect(f"{_own_path(self.request)}?{self.request.query}".removesuffix("?"))


def _own_path(request: HTTPServerRequest) -> str:
    """A browser would take a path that starts with two slashes for another site."""
    return "/" + request.path.lstrip("/\\")
