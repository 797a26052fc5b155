"""Runs a command, and writes its seconds, CPU seconds and peak megabytes to a file.

It is a process of its own because a child's peak memory starts at its parent's.
"""

import os
import sys
import time

_, report, *command = sys.argv
began = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(command[0], command, os.environ), 0)
with open(report, "w") as file:
    print(
        time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6, file=file
    )
sys.exit(os.waitstatus_to_exitcode(status))
