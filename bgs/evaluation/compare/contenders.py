"""The methods of a comparison, from text such as `mog,pcp:solver=apg:window=100,mmc:model=PATH`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from bgs.errors import UsageError
from bgs.exports.destination import file_name
from bgs.methods import registry

# Values may hold colons and commas, as in s3://bucket/model, so a mark counts only before a name.
_NEXT_METHOD = re.compile(r",(?=\s*(?:[A-Za-z][\w.-]*\s*)?(?:[:,]|$))")
_NEXT_PARAMETER = re.compile(r"[:,]\s*(?=[A-Za-z][\w-]*\s*=)")


class Contender(NamedTuple):
    """A method with its parameters, as named in a comparison."""

    label: str  # as the user wrote it
    method: str
    parameters: dict[str, str]

    @property
    def folder(self) -> str:
        """The name of its results in the workspace."""
        settings = (f"{key}={value.rstrip('/').rpartition('/')[2]}" for key, value in self.parameters.items())
        return file_name("_".join([self.method, *sorted(settings)]))

    @property
    def options(self) -> dict[str, Any]:
        """Its method and parameters, as options of a job."""
        parameters = dict(self.parameters)
        return {"method": self.method, "model": parameters.pop("model", None), "parameters": parameters}


def parse(methods: str | Sequence[str]) -> list[Contender]:
    """The contenders that the user names."""
    texts = [methods] if isinstance(methods, str) else methods
    labels = [label.strip() for text in texts for label in _NEXT_METHOD.split(text)]
    contenders = [_contender(label) for label in labels if label]
    if not contenders:
        raise UsageError("name the methods to compare, such as hindsight,zivkovic,kde")
    seen: dict[str, Contender] = {}
    for contender in contenders:
        if (other := seen.setdefault(contender.folder, contender)) is not contender:
            raise UsageError(f"{other.label} and {contender.label} would share the folder {contender.folder}")
    return contenders


def _contender(label: str) -> Contender:
    name, colon, rest = label.partition(":")
    pairs = [text.partition("=") for text in _NEXT_PARAMETER.split(rest)] if colon else []
    if not all(equals for _, equals, _ in pairs):
        raise UsageError(f"cannot read {label!r}: write NAME, or NAME:KEY=VALUE:KEY=VALUE")
    name, parameters = name.strip(), {key.strip(): value.strip() for key, _, value in pairs}
    if registry.method_class(name).needs_labels and "model" not in parameters:
        raise UsageError(f"{name} needs a model: make one with `bgs train`, then write {name}:model=PATH")
    return Contender(label, name, parameters)
