"""python cluster/ssh.py node1 node2 --host 10.0.0.1 --tls ~/bgs-tls"""

from __future__ import annotations

import shlex
import subprocess
import sys
from typing import Any

import click
from common import configure, launcher, serve, start, worker_arguments, worker_options
from distributed import Scheduler, SpecCluster

SSH = ("ssh", "-n", "-o", "BatchMode=yes", "-o", "ServerAliveInterval=30")


@launcher(remote=True)
@click.argument("machines", nargs=-1, required=True)
@worker_options
@click.option("--python", default=sys.executable, help="The one that has bgs on the machines.")
@click.option("--ssh-config", type=click.Path(exists=True), help="In place of ~/.ssh/config.")
def main(
    machines: tuple[str, ...],
    processes: int,
    threads: int | None,
    memory: str,
    python: str,
    ssh_config: str | None,
    **network: Any,
) -> None:
    """Run a scheduler here and workers on MACHINES, which `ssh` must reach without a prompt, until Ctrl-C."""
    scheduler, settings = configure(**network)
    cluster = start(SpecCluster, scheduler={"cls": Scheduler, "options": scheduler})
    # Workers end when they lose the scheduler, so none is left behind however this process ends.
    worker = [
        *("env", settings, python, "-m", "distributed.cli.dask_worker", cluster.scheduler_address),
        *("--nworkers", str(processes), "--nthreads", str(threads or 0), "--memory-limit", memory),
        *("--death-timeout", "60", *worker_arguments(network["host"])),
    ]
    ssh = [*SSH, "-F", ssh_config] if ssh_config else SSH
    sessions = {
        machine: subprocess.Popen([*ssh, "--", machine, shlex.join(worker)]) for machine in set(machines)
    }

    def report_losses() -> None:
        for machine in [machine for machine, session in sessions.items() if session.poll() is not None]:
            click.echo(f"{machine} has left, with status {sessions.pop(machine).returncode}", err=True)
        if not sessions:
            raise click.ClickException("every machine has left")

    serve(cluster, report_losses)


if __name__ == "__main__":
    main()
