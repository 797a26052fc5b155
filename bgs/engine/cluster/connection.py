"""Getting a cluster: the caller's client, a running scheduler, or one embedded in this process."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

from distributed import Client, Security, comm
from distributed.comm.core import FatalCommClosedError

from bgs.engine.cluster.embedded import embedded
from bgs.engine.cluster.logs import dask_log_if_verbose
from bgs.engine.cluster.preflight import check_scheduler
from bgs.engine.cluster.tasks import Cluster
from bgs.engine.progress import Watcher
from bgs.errors import BgsError, UsageError
from bgs.location import Location
from bgs.numerics.threads import single_threaded

CONNECT_TIMEOUT_S = 10


@contextmanager
def dial(scheduler: str) -> Iterator[Client]:
    """A client of the running scheduler at this address."""
    with dask_log_if_verbose(), _client(scheduler) as client:
        yield client


def _client(scheduler: str) -> Client:
    secure = scheduler.startswith("tls://")
    if secure:
        _check_certificate(scheduler)
    try:
        with ThreadPoolExecutor(1) as thread:  # the caller's may run an event loop already
            thread.submit(asyncio.run, _handshake(scheduler)).result()
        return Client(scheduler, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (ValueError, TypeError, RuntimeError) as error:
        raise UsageError(f"cannot use the scheduler address {scheduler!r}: {error}") from None
    except FatalCommClosedError as error:
        raise BgsError(f"TLS with {scheduler} failed: {error.__cause__ or error}") from None
    except OSError:
        hint = ", or it refused this certificate" if secure else " (is that its dashboard, or tls://?)"
        raise BgsError(f"no Dask scheduler answers at {scheduler}{hint}") from None


async def _handshake(scheduler: str) -> None:
    """A client waits for ever on a port that accepts it and is no scheduler's, such as the dashboard's."""
    async with asyncio.timeout(CONNECT_TIMEOUT_S):
        connection = await comm.connect(scheduler, **Security().get_connection_args("client"))
        await connection.close()


def _check_certificate(scheduler: str) -> None:
    security: Any = Security()
    files = [security.tls_ca_file, security.tls_client_cert, security.tls_client_key]
    try:
        context = security.get_connection_args("client")["ssl_context"]
    except OSError as error:
        # A setting may hold the key itself in place of a path.
        names = ", ".join(name for name in files if name and "\n" not in name)
        raise UsageError(f"cannot load the TLS files {names}: {error}") from None
    if context is None:
        raise UsageError(f"{scheduler} needs a client certificate: set DASK_CONFIG to the cluster's tls.yaml")


@contextmanager
def connect(
    client: Client | None,
    scheduler: str | None,
    cores: int,
    places: Sequence[Location],
    *,
    processes: int = 1,
    watcher: Watcher | None = None,
) -> Iterator[Cluster]:
    """The cluster of `client`, or else of `scheduler`, or else an embedded one.

    `places` are what every worker must be able to see. The other options are for `embedded`.
    """
    if not isinstance(client, Client | None):
        raise UsageError("client must be a distributed.Client; give an address as scheduler")
    with ExitStack() as stack:
        stack.enter_context(single_threaded())
        own = client is None and scheduler is None
        client = client or stack.enter_context(
            dial(scheduler) if scheduler else embedded(cores, processes=processes, watcher=watcher)
        )
        if not own:
            check_scheduler(client)
        yield Cluster(client, places, own_cores=cores if own else 0)
