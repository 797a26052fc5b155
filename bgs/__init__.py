"""Distributed, offline background subtraction for surveillance archives."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bgs.api import cancel, demo, ingest, open, run, submit, train, verify
    from bgs.engine.arrays import fit, subtract
    from bgs.engine.matrix import ConvergenceWarning, rpca
    from bgs.errors import BgsError, UsageError
    from bgs.review.compare import compare
    from bgs.review.evaluate import evaluate
    from bgs.review.export import export
    from bgs.review.page.report import report

__version__ = "0.2.1"
__all__ = [
    "BgsError",
    "ConvergenceWarning",
    "UsageError",
    "cancel",
    "compare",
    "demo",
    "evaluate",
    "export",
    "fit",
    "ingest",
    "open",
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
    "fit": "engine.arrays",
    "subtract": "engine.arrays",
    "rpca": "engine.matrix",
    "ConvergenceWarning": "engine.matrix",
    "compare": "review.compare",
    "evaluate": "review.evaluate",
    "export": "review.export",
    "report": "review.page.report",
    "BgsError": "errors",
    "UsageError": "errors",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'bgs' has no attribute {name!r}")
    return getattr(import_module(f"bgs.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__
