"""Every benchmark in turn: python -m benchmarks [--data FOLDER]. Each can also be run alone."""

import subprocess
import sys

WITH_FOOTAGE = (
    "jobs",
    "verbs",
    "methods",
    "hindsight",
    "moving",
    "rpca",
    "subspace",
    "events",
    "tracks",
    "classify",
    "cluster",
    "s3_reads",
    "blind",
    "scale",
)
GENERATED = ("catalog", "damage", "review", "questions", "histories")

failed = []
for name in (*WITH_FOOTAGE, *GENERATED):
    print(f"## {name}\n", flush=True)
    options = sys.argv[1:] if name in WITH_FOOTAGE else []
    if subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *options]).returncode:
        failed.append(name)
sys.exit(f"failed: {', '.join(failed)}" if failed else 0)
