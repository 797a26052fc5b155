"""The long form of tests/engine/test_any_history.py: many random histories of an archive.

python -m benchmarks.histories [--histories 200] [--steps 30] [--seed 1]
"""

from __future__ import annotations

import argparse
import logging
import time

from distributed import Client, LocalCluster
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from tests.recorder import Recorder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("histories", 200), ("steps", 30), ("seed", 1)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options, _ = parser.parse_known_args()
    long = settings(
        max_examples=options.histories,
        stateful_step_count=options.steps,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    loopback = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    workers = {"n_workers": 2, "threads_per_worker": 1, "processes": False, "memory_limit": 0}
    started = time.monotonic()
    with (
        LocalCluster(**workers, **loopback, silence_logs=logging.CRITICAL) as cluster,
        Client(cluster, set_as_default=False) as Recorder.client,
    ):
        run_state_machine_as_test(seed(options.seed)(Recorder), settings=long)
    seconds = time.monotonic() - started
    print(
        f"{options.histories} histories of up to {options.steps} steps held every invariant ({seconds:.0f} s)"
    )


if __name__ == "__main__":
    main()
