"""A job's options resolved for one camera: all that its results depend on."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from bgs.analysis.geometry import Polygon
from bgs.engine.job import Job
from bgs.errors import UsageError, blaming
from bgs.location import Location
from bgs.methods import registry
from bgs.methods.base import Kind, Method, Save
from bgs.methods.training import require_model
from bgs.store import root as store_root
from bgs.store.models import StoredModel

_PLAIN = ("height", "fps", "ignore", "source_fps", "gap_s", "restart_hours")


@dataclass(frozen=True)
class CameraSettings:
    """The method and options with which one camera is analysed."""

    name: str | None  # of the method; None, like `method`, when frames are only stored as tiles
    method: Method | None
    model: StoredModel | None
    save: Save
    height: int | None
    fps: float | None
    ignore: tuple[Polygon, ...]
    source_fps: float | None
    gap_s: float
    restart_hours: float

    @classmethod
    def stored(cls, description: Mapping[str, Any]) -> CameraSettings:
        """From what `describe` gave, for a camera whose footage is gone. It needs no model."""
        name = description["method"]
        method = registry.create(name, description["parameters"]) if name else None
        return cls(name, method, None, Save.parse(description["save"]), **{n: description[n] for n in _PLAIN})

    @property
    def kind(self) -> Kind | Literal["tiles"]:
        """Which graph does the work."""
        return self.method.kind if self.method else "tiles"

    @property
    def revision(self) -> int:
        """The method's."""
        return self.method.revision if self.method else 1

    def shape_for(self, source: tuple[int, int]) -> tuple[int, int]:
        """The analysed size of a picture, which is never enlarged."""
        if self.height is None or self.height >= source[0]:
            return source
        return self.height, max(2, 2 * round(source[1] * self.height / source[0] / 2))

    def describe(self) -> dict[str, Any]:
        """As JSON values, to be recorded with the results."""
        description = {
            "method": self.name,
            "parameters": self.method.model_dump(mode="json") if self.method else {},
            "model": self.model and self.model.about["digest"],
            "save": [name for name, wanted in self.save._asdict().items() if wanted],
        } | {name: getattr(self, name) for name in _PLAIN}
        return json.loads(json.dumps(description))


def resolve_settings(job: Job, camera: str | None) -> CameraSettings:
    """The camera's settings; with None, the job's own, before any camera's model is looked up."""
    options = job.options_for(camera)
    name, parameters, method, model = options.method, options.parameters, None, None
    if options.model:
        root = Location.parse(options.model)
        with blaming(root):
            trained = store_root.expect(root, "model")["settings"]
            model = StoredModel.find(root, camera) if camera else None
        if name not in (None, trained["method"]):
            raise UsageError(f"{root} was trained for {trained['method']}, not for {name}")
        name, parameters = trained["method"], trained["parameters"] | parameters
    if job.kind != "tiles":
        name = name or registry.DEFAULT
        method = registry.create(name, parameters)
        if job.kind == "results":
            require_model(name, method, given=bool(options.model))
    return CameraSettings(
        name,
        method,
        model,
        job.save,
        options.height,
        options.fps,
        options.ignore,
        job.source_fps,
        job.gap_s,
        job.restart_hours,
    )


def refuse_changes(
    out: Location, stored: Mapping[str, Any], wanted: Mapping[str, Any], whose: str = ""
) -> None:
    """Raise UsageError if settings differ. One that the store lacks is newer than it, and no change."""
    for name, before in stored.items():
        now = wanted.get(name)
        if isinstance(before, dict) and isinstance(now, dict):
            refuse_changes(out, before, now, whose)
        elif before != now:
            raise UsageError(
                f"{out} was made with other settings{whose}: {name} was {_shown(before)} and is now"
                f" {_shown(now)}; repeat those settings, or choose another folder"
            )


def _shown(value: Any) -> str:
    return "not set" if value in (None, []) else json.dumps(value)
