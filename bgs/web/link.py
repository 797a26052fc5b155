"""`bgs page`: the link to a scheduler's page, which only its clients can get."""

from __future__ import annotations

from contextlib import nullcontext
from typing import TYPE_CHECKING
from urllib.parse import urljoin

from bgs import internals
from bgs.engine.cluster.access import PAGE, with_token
from bgs.errors import BgsError, UsageError
from bgs.location import Location
from bgs.web.jobs import job_id

if TYPE_CHECKING:
    from distributed import Client

    from bgs.results.results import Place

TIMEOUT_S = 30


def page(out: Place | None = None, *, scheduler: str | None = None, client: Client | None = None) -> str:
    """The link, with its token, to the review page of the `scheduler` at this address, or of `client`'s.

    It opens the job that writes to `out`, or else the newest.
    """
    from bgs.engine.cluster.connection import dial
    from bgs.engine.cluster.preflight import check_scheduler

    if (scheduler is None) == (client is None):
        raise UsageError("give either the scheduler's address or a client")
    job = job_id(Location.parse(out).url) if out else ""
    with nullcontext(client) if client else dial(str(scheduler)) as connected:
        check_scheduler(connected)
        install_page(connected)
        return page_link(connected, job)


def install_page(client: Client) -> None:
    """Have the client's scheduler serve the page, unless it does already."""
    from bgs.web.plugin import PagePlugin

    client.register_plugin(PagePlugin())


def page_link(client: Client, job: str) -> str:
    """The link to a job, by its id, on a scheduler that serves the page."""
    if not (dashboard := client.dashboard_link):
        raise BgsError("the scheduler has no HTTP port")
    token = internals.call_scheduler(client, "bgs_token").result(TIMEOUT_S)
    return with_token(urljoin(dashboard, f"{PAGE}/#{job}"), token)
