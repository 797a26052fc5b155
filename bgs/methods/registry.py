"""Every method by name. Modules are imported on demand, so a job pays only for the method it runs."""

from __future__ import annotations

from collections.abc import Mapping
from difflib import get_close_matches
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from pydantic import ValidationError

from bgs.errors import BgsError, UsageError
from bgs.methods.base import Method

DEFAULT = "hindsight"
PLUGIN_GROUP = "bgs.methods"

FAMILIES = {
    "default": {"hindsight": "hindsight:Hindsight"},
    "basic": {
        "frame-difference": "frame_difference:FrameDifference",
        "mean": "running_average:Mean",
        "running-average": "running_average:RunningAverage",
        "median": "median:Median",
        "gaussian": "gaussian:Gaussian",
    },
    "mixture": {
        "mog": "mixture:Mog",
        "mog-kb": "mixture:MogKB",
        "zivkovic": "mixture:Zivkovic",
        "t2fmog-um": "mixture:UncertainMean",
        "t2fmog-uv": "mixture:UncertainVariance",
        "dual-rate": "dual_rate:DualRate",
    },
    "fuzzy": {"choquet": "fuzzy:Choquet", "sugeno": "fuzzy:Sugeno", "fuzzy-or": "fuzzy:FuzzyOr"},
    "kernel density": {"kde": "kde:Kde", "foreground-adaptive": "foreground_adaptive:ForegroundAdaptive"},
    "spatio-temporal": {
        "st-gaussian": "spatiotemporal:StGaussian",
        "st-mixture": "spatiotemporal:StMixture",
        "st-cascade": "spatiotemporal:StCascade",
        "st-flow": "spatiotemporal:StFlow",
        "st-plane": "spatiotemporal:StPlane",
    },
    "subspace": {
        "pca": "subspace:Pca",
        "mmc": "subspace:Mmc",
        "immc": "immc:Immc",
        "lda": "subspace:Lda",
        "ica": "ica:Ica",
        "inmf": "inmf:Inmf",
        "irt": "irt:Irt",
    },
    "robust PCA": {
        "pcp": "pcp:Pcp",
        "block-pcp": "pcp:BlockPcp",
        "irls": "irls:Irls",
        "reprocs": "reprocs:ReProCS",
        "orpca": "orpca:OrPca",
    },
}
BUILT_IN = {
    name: EntryPoint(name, f"bgs.methods.{target}", PLUGIN_GROUP)
    for members in FAMILIES.values()
    for name, target in members.items()
}


def _entries() -> dict[str, EntryPoint]:
    plugins = {entry.name: entry for entry in entry_points(group=PLUGIN_GROUP) if entry.name not in BUILT_IN}
    return BUILT_IN | plugins


def names() -> list[str]:
    return list(_entries())


def family(name: str) -> str:
    return next((family for family, members in FAMILIES.items() if name in members), "plug-in")


def method_class(name: str) -> type[Method]:
    entry = BUILT_IN.get(name) or _entries().get(name)
    if entry is None:
        raise UsageError(f"unknown method {name!r}{suggestion(name, names())}; `bgs methods` lists them")
    try:
        return entry.load()
    except (ImportError, AttributeError) as error:
        raise BgsError(f"method {name!r} cannot be loaded from {entry.value}: {error}") from error


def create(name: str, parameters: Mapping[str, Any] | None = None) -> Method:
    """The named method with checked parameters, whose values may be text as typed."""
    kind = method_class(name)
    values = {key.replace("-", "_"): value for key, value in (parameters or {}).items()}
    for key in values.keys() - kind.model_fields.keys():
        hint = suggestion(key, list(kind.model_fields))
        raise UsageError(f"{name} has no parameter {key!r}{hint}; `bgs methods {name}` lists them")
    try:
        return kind(**values)
    except ValidationError as error:
        raise UsageError(f"{name}: {explain(error)}") from None


def suggestion(word: str, known: list[str]) -> str:
    close = get_close_matches(word.lower(), known, n=1)
    return f" (did you mean {close[0]!r}?)" if close else ""


def explain(error: ValidationError) -> str:
    """A validation error's first fault, on one line."""
    fault = error.errors()[0]
    message = fault["msg"].removeprefix("Value error, ")
    where = ".".join(map(str, fault["loc"]))
    return f"{where} = {fault['input']!r}: {message}" if where else message
