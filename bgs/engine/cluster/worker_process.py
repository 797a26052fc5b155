"""A Dask worker in a child process, for the embedded cluster. The child preloads this module."""

from __future__ import annotations

import gc
import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from importlib import import_module
from typing import Any

import dask
from distributed import Security, Worker
from distributed.deploy.spec import ProcessInterface

from bgs import internals
from bgs.engine.cluster.logs import is_verbose


class WorkerProcess(ProcessInterface):
    """Runs Dask's `spec` command, which starts a `Worker` with `options`, as a member of a `SpecCluster`.

    Dask's `Nanny` would run the caller's script again in the child. Its `SubprocessWorker` takes keys only
    on the command line, and shares the terminal's Ctrl-C.
    """

    def __init__(
        self, scheduler: str, security: Security, on_failure: Callable[[str], None], **options: Any
    ) -> None:
        super().__init__()
        spec = {"cls": "distributed.Worker", "opts": options | {"preload": [__name__]}}
        self._arguments = [scheduler, "--spec", json.dumps(spec)]
        self._security, self._on_failure = security, on_failure

    async def start(self) -> None:
        """Start the child, and return without waiting for it to join."""
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-m", "distributed.cli.dask_spec", *self._arguments],
                env=_environment(self._security),
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=None if is_verbose() else self._log,
                start_new_session=True,  # Ctrl-C is for the driver
            )
        except OSError as error:
            self._log.close()
            self._on_failure(str(error))
        await super().start()

    async def close(self) -> None:
        """End the child, or say why it has ended already."""
        if not self._log.closed:
            with self._log, self._child:
                if status := self._child.poll():
                    self._log.seek(0)
                    said = self._log.read().decode(errors="replace").splitlines()
                    self._on_failure(said[-1] if said and status > 0 else f"exit status {status}")
                self._child.kill()
        await super().close()


def _environment(security: Security) -> dict[str, str]:
    """Unlike a command line, a process's environment is hidden from other users."""
    keys = security.get_tls_config_for_role("worker")
    tls = {"ca-file": keys["ca_file"], "worker": {"cert": keys["cert"], "key": keys["key"]}}
    config = dask.config.merge(
        {name: dask.config.get(name, None) for name in ("distributed", "temporary-directory")},
        {"distributed": {"comm": {"require-encryption": True, "tls": tls}}},
        {"bgs": {"modules": [name for name in list(sys.modules) if name.startswith("bgs.")]}},
        {"bgs": {"gc": gc.get_threshold()}},
    )
    # Dask's own variables are in `config` already, and would override it.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("DASK_DISTRIBUTED")}
    own = {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
    return inherited | own | internals.config_environment(config)


def dask_setup(worker: Worker) -> None:
    """Dask calls this in the child before it joins, and so before it takes tasks that others could run.

    On a first run it thus compiles the analysis, while the driver's process compiles the method.
    """
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    gc.set_threshold(*dask.config.get("bgs.gc"))
    for name in dask.config.get("bgs.modules"):
        import_module(name)
    from bgs.analysis.warm_up import warm_up_analysis

    warm_up_analysis()


def _exit_with_parent() -> None:
    """Nothing is written to standard input, and it closes however the parent ends."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)
