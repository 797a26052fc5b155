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
        "frame-difference": "basic.frame_difference:FrameDifference",
        "mean": "basic.running_average:Mean",
        "running-average": "basic.running_average:RunningAverage",
        "median": "basic.median:Median",
        "gaussian": "basic.gaussian:Gaussian",
    },
    "mixture": {
        "mog": "mixture.method:Mog",
        "mog-kb": "mixture.method:MogKB",
        "zivkovic": "mixture.method:Zivkovic",
        "t2fmog-um": "mixture.method:UncertainMean",
        "t2fmog-uv": "mixture.method:UncertainVariance",
        "dual-rate": "mixture.dual_rate:DualRate",
    },
    "fuzzy": {
        "choquet": "fuzzy.method:Choquet",
        "sugeno": "fuzzy.method:Sugeno",
        "fuzzy-or": "fuzzy.method:FuzzyOr",
    },
    "kernel density": {
        "kde": "kde.method:Kde",
        "foreground-adaptive": "kde.foreground_adaptive:ForegroundAdaptive",
    },
    "spatio-temporal": {
        "st-gaussian": "spatiotemporal.method:StGaussian",
        "st-mixture": "spatiotemporal.method:StMixture",
        "st-cascade": "spatiotemporal.method:StCascade",
        "st-flow": "spatiotemporal.method:StFlow",
        "st-plane": "spatiotemporal.method:StPlane",
    },
    "subspace": {
        "pca": "subspace.fixed:Pca",
        "mmc": "subspace.fixed:Mmc",
        "immc": "subspace.immc:Immc",
        "lda": "subspace.fixed:Lda",
        "ica": "subspace.ica:Ica",
        "inmf": "subspace.inmf:Inmf",
        "irt": "subspace.irt:Irt",
    },
    "robust PCA": {
        "pcp": "robust_pca.pcp:Pcp",
        "block-pcp": "robust_pca.pcp:BlockPcp",
        "irls": "robust_pca.irls:Irls",
        "reprocs": "robust_pca.reprocs:ReProCS",
        "orpca": "robust_pca.orpca:OrPca",
    },
}
# Round figures for one core, to estimate a job's time.
_PIXELS_PER_S = {"default": 900e6, "basic": 800e6, "mixture": 400e6, "fuzzy": 300e6, "robust PCA": 15e6}
BUILT_IN = {
    name: EntryPoint(name, f"bgs.methods.{target}", PLUGIN_GROUP)
    for members in FAMILIES.values()
    for name, target in members.items()
}
# For `bgs compare`. They are not listed among the methods.
BASELINES = {
    f"opencv-{name.lower()}": EntryPoint(name, f"bgs.methods.opencv:{name}", PLUGIN_GROUP)
    for name in ("Mog2", "Knn")
}
_OTHER_NAMES = {"mog2": "zivkovic", "knn": "kde", "gmm": "mog"}  # as other libraries have them


def _entries() -> dict[str, EntryPoint]:
    plugins = {entry.name: entry for entry in entry_points(group=PLUGIN_GROUP) if entry.name not in BUILT_IN}
    return BUILT_IN | plugins


def names() -> list[str]:
    """The names of the built-in methods, then of the plug-ins."""
    return list(_entries())


def family(name: str) -> str:
    """The group that a method is listed under."""
    return next((family for family, members in FAMILIES.items() if name in members), "plug-in")


def pixels_per_s(name: str) -> float:
    """Roughly how fast the method is on one core."""
    return _PIXELS_PER_S.get(family(name), 120e6)


def registered(name: str) -> str:
    """A name as it is registered, whatever its letter case; as typed if it is unknown."""
    known = BUILT_IN if name in BUILT_IN else [*BASELINES, *names()]
    return name if name in known else next((each for each in known if each.lower() == name.lower()), name)


def method_class(name: str) -> type[Method]:
    """The class of the named method, imported now."""
    name = registered(name)
    entry = BUILT_IN.get(name) or BASELINES.get(name) or _entries().get(name)
    if entry is None:
        hint = suggestion(_OTHER_NAMES.get(name.strip().lower(), name), names())
        raise UsageError(f"unknown method {name!r}{hint}; `bgs methods` lists them")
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
    """A hint for an error message, naming the known word most like this one; empty if none is."""
    close = get_close_matches(word.lower(), known, n=1)
    return f" (did you mean {close[0]!r}?)" if close else ""


def explain(error: ValidationError) -> str:
    """A validation error's first fault, on one line."""
    fault = error.errors()[0]
    message = fault["msg"].removeprefix("Value error, ")
    where = ".".join(map(str, fault["loc"]))
    return f"{where} = {fault['input']!r}: {message}" if where else message
