"""The scheduler's side: it adds the page to the dashboard, and hears how jobs are getting on."""

from __future__ import annotations

import json

from distributed import Scheduler, SchedulerPlugin

from bgs import internals
from bgs.engine.cluster.access import PAGE, PLUGIN, Access
from bgs.engine.cluster.dashboard import Dashboard
from bgs.web.handlers import Site
from bgs.web.jobs import Job


class PagePlugin(SchedulerPlugin):
    """Serves the page on a scheduler's HTTP port. Its clients may call `bgs_progress` and `bgs_token`."""

    name = PLUGIN
    idempotent = True

    async def start(self, scheduler: Scheduler) -> None:
        """Called on the scheduler, whose environment therefore decides the token."""
        embedded = scheduler.plugins.get(Dashboard.name)
        access = embedded.access if isinstance(embedded, Dashboard) else Access()
        self.site = Site(access, in_dashboard=True)
        internals.add_scheduler_handler(scheduler, "bgs_progress", self._record)
        internals.add_scheduler_handler(scheduler, "bgs_token", lambda: access.token)
        for prefix in {"", *internals.dashboard_prefixes(scheduler)}:
            internals.add_routes(scheduler, self.site.routes(f"{prefix}/{PAGE}"))
        internals.add_navigation_link(scheduler, PAGE)

    def _record(self, job: str, message: str) -> None:
        self.site.jobs.put(job, Job(*json.loads(message)))

    async def close(self) -> None:
        """Called as the scheduler closes."""
        self.site.close()
