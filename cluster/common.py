"""What the launchers share: Dask's settings, and a scheduler in this process that is closed to strangers."""

from __future__ import annotations

import signal
import time
from collections.abc import Callable
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Any

import click
import dask
import yaml
from distributed import SpecCluster

from bgs.cli.options import Decorator, combined
from bgs.internals import config_environment

LOOPBACK = "127.0.0.1"
# Every worker serves HTTP, with or without a dashboard, and TLS does not cover that.
WORKER_HTTP = f"{LOOPBACK}:0"

worker_options = combined(
    click.option("--processes", type=click.IntRange(1), default=2, help="Workers on a machine."),
    click.option("--threads", type=click.IntRange(1), help="Of each worker.  [default: its share of cores]"),
    click.option("--memory", default="auto", help="Of each worker, such as 8GB; auto goes by its threads."),
)


def launcher(*, remote: bool) -> Decorator:
    """A command with the scheduler's options. For `remote` workers, loopback is no use as a default."""
    host: dict[str, Any] = {"required": True} if remote else {"default": LOOPBACK}
    return combined(
        click.command(context_settings={"show_default": True, "help_option_names": ["-h", "--help"]}),
        click.option("--host", help="This machine's address, as workers and clients reach it.", **host),
        click.option("--port", type=click.IntRange(0, 65535), default=8786),
        click.option("--dashboard-port", type=click.IntRange(0, 65535), default=8787, help="On loopback."),
        click.option(
            "--tls",
            type=click.Path(exists=True, file_okay=False, path_type=Path),
            required=remote,
            help="The folder written by make-certificates.sh.",
        ),
    )


def settings(host: str, tls: Path | None) -> dict[str, Any]:
    """Dask's settings for the scheduler and every worker."""
    chosen = yaml.safe_load(Path(__file__).with_name("dask.yaml").read_text())
    if tls is None:
        if not _is_loopback(host):
            raise click.UsageError(
                f"--host {host} needs --tls: whoever can connect to a scheduler can run code on its cluster"
            )
        return chosen
    if not (tls / "tls.yaml").is_file():
        raise click.UsageError(f"{tls} has no tls.yaml: make the folder with make-certificates.sh")
    required = {"distributed": {"comm": {"require-encryption": True}}}
    return dask.config.merge(chosen, yaml.safe_load((tls / "tls.yaml").read_text()), required)


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


def configure(host: str, port: int, dashboard_port: int, tls: Path | None) -> tuple[dict[str, Any], str]:
    """Apply the settings here. Gives the scheduler's options, and a variable that applies them elsewhere."""
    chosen = settings(host, tls)
    dask.config.update(dask.config.config, chosen)
    options = {
        "host": host,
        "port": port,
        "protocol": "tls" if tls else "tcp",
        "dashboard_address": f"{LOOPBACK}:{dashboard_port}",
    }
    [variable] = config_environment(chosen).items()
    return options, "=".join(variable)


def worker_arguments(host: str) -> list[str]:
    """The arguments of `dask worker`, which unless told listens on every interface."""
    return ["--no-dashboard", "--dashboard-address", WORKER_HTTP, *["--host", host] * _is_loopback(host)]


def start(kind: Callable[..., SpecCluster], **options: Any) -> SpecCluster:
    """A cluster of this kind, or why not: Dask buries the cause, such as a port in use."""
    try:
        return kind(**options)
    except (RuntimeError, ValueError) as error:
        cause: BaseException = error
        while isinstance(cause, RuntimeError) and cause.__cause__:
            cause = cause.__cause__
        raise click.ClickException(f"the cluster did not start: {cause}") from None


def serve(cluster: SpecCluster, tend: Callable[[], object] = lambda: None) -> None:
    """Call `tend` every second until Ctrl-C or SIGTERM, then close the cluster."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with cluster, suppress(KeyboardInterrupt):
        click.echo(f"scheduler: {cluster.scheduler_address}")
        click.echo(f"dashboard: http://{LOOPBACK}:{cluster.scheduler.http_server.port}/status")
        while True:
            time.sleep(1)
            tend()
