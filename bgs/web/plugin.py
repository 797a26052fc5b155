"""The scheduler's side: it adds the page to the dashboard, and hears how jobs are getting on."""

from __future__ import annotations

import json
from typing import Any

from distributed import SchedulerPlugin
from tornado import web

from bgs import internals
from bgs.web.handlers import Site
from bgs.web.jobs import PAGE, Job


class PagePlugin(SchedulerPlugin):
    name = "bgs-page"
    idempotent = True

    async def start(self, scheduler: Any) -> None:
        self.site = Site(in_dashboard=True)
        scheduler.handlers["bgs_progress"] = self.hear
        application = scheduler.http_application
        for prefix in {"", *_prefixes(application)}:
            redirect = (f"{prefix}/{PAGE}", web.RedirectHandler, {"url": f"{PAGE}/", "permanent": False})
            application.add_handlers(".*", [redirect, *self.site.routes(f"{prefix}/{PAGE}")])
        internals.add_navigation_link(scheduler, PAGE)

    def hear(self, job: str, message: str) -> None:
        self.site.jobs.put(job, Job(*json.loads(message)))

    async def close(self) -> None:
        self.site.close()


def _prefixes(application: web.Application) -> list[str]:
    """The scheduler does not keep its --dashboard-prefix, but its routes show it."""
    patterns = (rule.matcher.regex.pattern for rule in application.wildcard_router.rules)  # type: ignore[attr-defined]
    return [pattern.removesuffix("/health$") for pattern in patterns if pattern.endswith("/health$")]
