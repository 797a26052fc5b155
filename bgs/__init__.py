"""Distributed, offline background subtraction for surveillance archives."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bgs.api import cancel, classify, demo, forget, ingest, open, run, submit, train, verify
    from bgs.arrays.rpca import ConvergenceWarning, rpca
    from bgs.arrays.subtract import fit, subtract
    from bgs.arrays.video import open_video
    from bgs.errors import BgsError, UsageError
    from bgs.evaluation.compare import compare
    from bgs.evaluation.evaluate import evaluate
    from bgs.exports import export
    from bgs.results.results import changes, count
    from bgs.web.link import page
    from bgs.web.report import report

__version__ = "0.3.0"
__all__ = [
    "BgsError",
    "ConvergenceWarning",
    "UsageError",
    "cancel",
    "changes",
    "classify",
    "compare",
    "count",
    "demo",
    "evaluate",
    "export",
    "fit",
    "forget",
    "ingest",
    "open",
    "open_video",
    "page",
    "report",
    "rpca",
    "run",
    "submit",
    "subtract",
    "train",
    "verify",
]

# Names load on first use, so that `bgs --help` and every worker import only what they need.
_HOMES = {
    "fit": "arrays.subtract",
    "subtract": "arrays.subtract",
    "open_video": "arrays.video",
    "rpca": "arrays.rpca",
    "ConvergenceWarning": "arrays.rpca",
    "compare": "evaluation.compare",
    "changes": "results.results",
    "count": "results.results",
    "evaluate": "evaluation.evaluate",
    "export": "exports",
    "page": "web.link",
    "report": "web.report",
    "BgsError": "errors",
    "UsageError": "errors",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'bgs' has no attribute {name!r}")
    return getattr(import_module(f"bgs.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__
