"""dask-jobqueue against stand-ins for sbatch and scancel that run the job script here."""

import os
import signal
from contextlib import suppress
from importlib.util import find_spec

import pytest

import bgs
from bgs.engine.cluster.connection import dial
from tests.archives import assert_same_results
from tests.cluster.launching import (
    assert_stops,
    assert_tuned_and_private,
    certified,
    launched,
    worker_process,
)
from tests.processes import wait_for

# A job's number is its process group's.
SBATCH = """#!/bin/sh
cp "$1" spool/$$.sh
setsid bash spool/$$.sh >spool/$$.log 2>&1 </dev/null &
echo $! >>spool/submitted
echo "Submitted batch job $!"
"""
SCANCEL = """#!/bin/bash
echo "$1" >>spool/cancelled
kill -- "-$1"
"""


@pytest.fixture
def spool(tmp_path):
    if not find_spec("dask_jobqueue"):  # importing it would write to the home folder
        pytest.skip("needs dask-jobqueue")
    folder = tmp_path / "spool"
    folder.mkdir()
    (folder / "submitted").touch()
    for name, script in (("sbatch", SBATCH), ("scancel", SCANCEL)):
        (folder / name).write_text(script)
        (folder / name).chmod(0o755)
    yield folder
    for number in (folder / "submitted").read_text().split():
        with suppress(ProcessLookupError):
            os.killpg(int(number), signal.SIGKILL)


def test_a_retired_worker_is_replaced_and_runs_a_job(spool, tls, job, tmp_path):
    file, expected = job
    environment = {
        "PATH": f"{spool}{os.pathsep}{os.environ['PATH']}",
        "DASK_DISTRIBUTED__DEPLOY__LOST_WORKER_TIMEOUT": "1s",
    }
    arguments = ("--jobs", 1, "--cores", 1, "--memory", "2GiB", "--walltime", 100, "--queue", "night")
    with launched("slurm.py", tmp_path, tls, *arguments, environment=environment) as launcher:
        with certified(tls), dial(launcher.address) as client:
            first = worker_process(client)
            [lifetime] = client.run(lambda dask_worker: dask_worker.lifetime).values()
            assert 85 <= lifetime / 60 <= 95
            client.retire_workers(list(client.nthreads()))
            wait_for(lambda: len((spool / "submitted").read_text().split()) == 2, "another job")
            second = worker_process(client)
            assert second != first
            assert_tuned_and_private(second)
            bgs.run(file, tmp_path / "out.zarr", client=client, progress=False)
        assert_same_results(tmp_path / "out.zarr", expected)
        assert_stops(launcher, second)
    assert (spool / "cancelled").read_text() == (spool / "submitted").read_text()
    directives = next(spool.glob("*.sh")).read_text().splitlines()
    assert {f"#SBATCH {asked}" for asked in ("-t 100", "-p night", "--cpus-per-task=1", "--mem=2G")} <= {
        *directives
    }
