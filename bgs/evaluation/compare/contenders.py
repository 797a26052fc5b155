"""The methods of a comparison, from text such as `mog,pcp:solver=apg:window=50,100,mmc:model=PATH`."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

from bgs.errors import UsageError
from bgs.exports.destination import file_name
from bgs.methods import registry

MOST_IN_A_SWEEP = 100
# Values may hold colons and commas, as in s3://bucket/model, so a mark counts only before a name.
_NEXT_METHOD = re.compile(r",(?=\s*(?:[A-Za-z][\w.-]*\s*)?(?:[:,]|$))")
_NEXT_PARAMETER = re.compile(r"[:,]\s*(?=[A-Za-z][\w-]*\s*=)")


class Contender(NamedTuple):
    """A method with its parameters, as named in a comparison."""

    label: str  # as the user wrote it, but with one value of each sweep
    method: str
    parameters: dict[str, str]
    swept: str = ""  # the last of its parameters that was given several values

    @property
    def sweep(self) -> str:
        """What it shares with those that differ from it only in `swept`; empty if there is no sweep."""
        fixed = (f"{key}={value}" for key, value in self.parameters.items() if key != self.swept)
        return ":".join([self.label.partition(":")[0], *fixed]) if self.swept else ""

    @property
    def folder(self) -> str:
        """The name of its results in the workspace."""
        settings = (f"{key}={value.rstrip('/').rpartition('/')[2]}" for key, value in self.parameters.items())
        return file_name("_".join([self.method, *sorted(settings)]))

    @property
    def options(self) -> dict[str, Any]:
        """Its method and parameters, as options of a job."""
        parameters = dict(self.parameters)
        options = {"method": self.method, "model": parameters.pop("model", None), "parameters": parameters}
        return options | {"save": ()} if self.method in registry.BASELINES else options


def parse(methods: str | Sequence[str]) -> list[Contender]:
    """The contenders that the user names."""
    texts = [methods] if isinstance(methods, str) else methods
    contenders = [entry for text in texts for label in _labels(text) for entry in _contenders(label)]
    if not contenders:
        raise UsageError("name the methods to compare, such as hindsight,zivkovic,kde")
    seen: dict[str, Contender] = {}
    for contender in contenders:
        if (other := seen.setdefault(contender.folder, contender)) is not contender:
            raise UsageError(f"{other.label} and {contender.label} would share the folder {contender.folder}")
    return contenders


def _labels(text: str) -> list[str]:
    """A word after a comma is the next method, unless it is only a further value, as in solver=apg,ialm."""
    labels: list[str] = []
    for label in filter(None, map(str.strip, _NEXT_METHOD.split(text))):
        word = label.partition(":")[0].strip()
        name, parameters = _read(labels[-1]) if labels else ("", {})
        known = _method(word) in (*registry.names(), *registry.BASELINES)
        if parameters and not known and _accepts(name, list(parameters)[-1], word):
            labels[-1] += f",{label}"
        else:
            labels.append(f"{registry.DEFAULT}:{label}" if "=" in word else label)
    return labels


def _read(label: str) -> tuple[str, dict[str, str]]:
    name, colon, rest = label.partition(":")
    pairs = [text.partition("=") for text in _NEXT_PARAMETER.split(rest)] if colon else []
    if not all(equals for _, equals, _ in pairs):
        raise UsageError(f"cannot read {label!r}: write NAME, or NAME:KEY=VALUE:KEY=VALUE")
    return name.strip(), {key.strip(): value.strip() for key, _, value in pairs}


def _method(name: str) -> str:
    """MOG2 and KNN are OpenCV's."""
    baseline = f"opencv-{name.lower().removeprefix('opencv-')}"
    return baseline if baseline in registry.BASELINES else registry.registered(name)


def _accepts(name: str, key: str, value: str) -> bool:
    try:
        registry.create(_method(name), {key: value})
    except UsageError:
        return False
    return True


def _contenders(label: str) -> list[Contender]:
    """One for each combination of values. Some parameters are lists themselves, and those are no sweep."""
    name, parameters = _read(label)
    method = _method(name)
    if registry.method_class(method).needs_labels and "model" not in parameters:
        raise UsageError(f"{name} needs a model: make one with `bgs train`, then write {name}:model=PATH")
    lists = {key: [part.strip() for part in value.split(",")] for key, value in parameters.items()}
    sweeps = {
        key: values
        for key, values in lists.items()
        if values[1:]
        and not _accepts(name, key, parameters[key])
        and any(_accepts(name, key, v) for v in values)
    }
    if not sweeps:
        return [Contender(label, method, parameters)]
    if (count := math.prod(map(len, sweeps.values()))) > MOST_IN_A_SWEEP:
        raise UsageError(f"the sweep of {name} has {count:,} settings, over the limit of {MOST_IN_A_SWEEP}")
    settings = (parameters | dict(zip(sweeps, values, strict=True)) for values in product(*sweeps.values()))
    return [
        Contender(":".join([name, *map("=".join, own.items())]), method, own, list(sweeps)[-1])
        for own in settings
    ]
