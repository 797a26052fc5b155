"""Dask's own dashboard pages, loaded when first asked for: importing Bokeh would delay every job."""

from __future__ import annotations

from typing import Any

from tornado import web


def install(scheduler: Any) -> None:
    """Functions in the scheduler's `bgs_dashboard_hooks` run once the pages are there."""
    routes = scheduler.http_application
    scheduler.bgs_dashboard_hooks = []

    class Load(web.RequestHandler):
        def get(self) -> None:
            from distributed.dashboard.scheduler import connect

            if stand_in in routes.applications:
                routes.applications.remove(stand_in)
                connect(routes, scheduler.http_server, scheduler)
                for hook in scheduler.bgs_dashboard_hooks:
                    hook()
            self.redirect("/" + self.request.path.lstrip("/\\"))

    stand_in = web.Application([(r"/.*", Load)])
    routes.add_application(stand_in)
