"""python cluster/slurm.py --jobs 16 --queue batch --host 10.0.0.1 --tls ~/bgs-tls"""

from __future__ import annotations

import math
import shlex
from typing import Any

import click
from common import configure, launcher, serve, start, worker_arguments
from dask_jobqueue import SLURMCluster
from distributed import Security

# Shares of the walltime. Workers retire before Slurm kills them, and not all at once.
LIFETIME, STAGGER = 0.9, 0.05


@launcher(remote=True)
@click.option("--jobs", type=click.IntRange(1), default=4, help="Slurm jobs to keep, each with one worker.")
@click.option("--cores", type=click.IntRange(1), default=4, help="Of each job.")
@click.option("--memory", default="8GB", help="Of each job.")
@click.option("--walltime", type=click.FloatRange(0.1), default=240, metavar="MINUTES", help="Of each job.")
@click.option("--queue", help="The partition.")
@click.option("--account")
@click.option("--directive", "directives", multiple=True, help="For sbatch, such as --directive=--qos=low.")
@click.option("--logs", default="slurm-logs", help="A folder that the nodes can write to.")
def main(
    jobs: int,
    cores: int,
    memory: str,
    walltime: float,
    queue: str | None,
    account: str | None,
    directives: tuple[str, ...],
    logs: str,
    **network: Any,
) -> None:
    """Run a scheduler here and workers as Slurm jobs, replacing each as it ends, until Ctrl-C."""
    scheduler, settings = configure(**network)
    lifetime = (
        "--lifetime",
        f"{LIFETIME * walltime:.2f}m",
        "--lifetime-stagger",
        f"{STAGGER * walltime:.2f}m",
    )
    cluster = start(
        SLURMCluster,
        scheduler_options=scheduler | {"security": Security()},
        job_name="bgs",
        processes=1,
        cores=cores,
        memory=memory,
        walltime=str(math.ceil(walltime)),
        queue=queue,
        account=account,
        job_extra_directives=list(directives),
        log_directory=logs,
        job_script_prologue=[f"export {shlex.quote(settings)}"],
        worker_extra_args=[*lifetime, *worker_arguments(network["host"])],
    )

    def replenish() -> None:
        # Scaling to the same number again submits a job for each worker that has gone. `adapt` would
        # not do: it sizes a cluster by the tasks that are waiting, and the driver keeps few waiting.
        cluster.scale(jobs)

    serve(cluster, replenish)


if __name__ == "__main__":
    main()
