"""What the user asks for, from keywords or a job file."""

from __future__ import annotations

import os
import re
import tomllib
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from bgs.analysis.geometry import Points, is_name, name_key, parse_line, parse_region
from bgs.errors import UsageError, blaming
from bgs.footage.manifest import is_manifest
from bgs.location import Location
from bgs.methods import registry
from bgs.methods.base import Save
from bgs.numerics.threads import core_count
from bgs.text import plain
from bgs.time import parse_zone

MOST_JOB_BYTES = 1 << 20
DEMO_SOURCE = "demo:"
QUOTING = "put a path that has backslashes in 'single quotes'"

Text = Annotated[
    str, BeforeValidator(lambda value: os.fspath(value) if isinstance(value, os.PathLike) else value)
]
Names = Annotated[
    tuple[str, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]
Region = Annotated[Points, BeforeValidator(parse_region)]
Line = Annotated[Points, BeforeValidator(parse_line)]
Regions = Annotated[
    tuple[Region, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]
Zone = Annotated[str, AfterValidator(lambda text: getattr(parse_zone(text), "key", text))]
Moment = Any  # a date, a time or seconds, in any form that `Period.parse` reads


def _by_name(shapes: dict[str, Points]) -> dict[str, Points]:
    """Lines or regions under the names by which questions find them."""
    named: dict[str, Points] = {}
    for name, points in shapes.items():
        if not is_name(name):
            raise ValueError(f"the name {name!r} needs a letter, and can have no comma")
        if named.setdefault(name_key(name), points) is not points:
            raise ValueError(f"the name {name!r} is repeated")
    return named


class CameraOptions(BaseModel):
    """Options that a job file can also give to one camera."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, populate_by_name=True)

    method: Annotated[str, Field(min_length=1), AfterValidator(registry.registered)] | None = None
    parameters: dict[str, Any] = Field({}, alias="set")
    model: Text | None = None
    height: int | None = Field(None, ge=2)
    fps: float | None = Field(None, ge=1e-3, le=1e5)
    timezone: Zone | None = None
    ignore: Regions = ()
    # These serve questions alone. They are no settings of the result; None keeps those that OUT has.
    lines: Annotated[dict[str, Line], AfterValidator(_by_name)] | None = None
    regions: Annotated[dict[str, Region], AfterValidator(_by_name)] | None = None


class Job(CameraOptions):
    """Everything that a user asks of one run, checked but not yet compared with SOURCE or OUT."""

    kind: Literal["results", "tiles", "model"] = "results"
    source: Text
    out: Text
    save: Annotated[
        Save, BeforeValidator(lambda value: value if isinstance(value, Save) else Save.parse(value))
    ] = Save()
    layout: Text | None = None
    source_fps: float | None = Field(None, ge=1e-4, le=1e5)
    gap_s: float = Field(60, ge=0, le=86_400)
    restart_hours: float = Field(24, ge=1 / 60, le=24)
    cameras: dict[Annotated[str, AfterValidator(plain)], CameraOptions] = {}
    # The rest choose what is computed now, and where. They are no settings of the result.
    camera: Names = ()
    start: Moment | None = Field(None, alias="from")
    end: Moment | None = Field(None, alias="to")
    workers: int | None = Field(None, ge=1, le=1024)
    scheduler: str | None = None
    tile_rows: int | None = Field(None, ge=1)
    redo: bool = False
    quick: bool = False  # skim where keyframes show nothing
    classify: bool = False  # the job ends by labelling its events that have no label

    @property
    def cores(self) -> int:
        """How many cores the embedded cluster uses."""
        return self.workers or core_count()

    def options_for(self, camera: str | None) -> CameraOptions:
        """The job's options under the camera's own. A camera with another method inherits no parameters."""
        shared = {name: getattr(self, name) for name in CameraOptions.model_fields}
        own = self.cameras.get(plain(camera)) if camera else None
        if own is None:
            return CameraOptions(**shared)
        if own.method not in (None, self.method):
            shared |= {"parameters": {}, "model": None}
        merged = {"parameters": shared["parameters"] | own.parameters, "ignore": self.ignore + own.ignore}
        for name in ("lines", "regions"):
            if shared[name] and name in own.model_fields_set:
                merged[name] = shared[name] | (getattr(own, name) or {})
        return CameraOptions(**shared | {name: getattr(own, name) for name in own.model_fields_set} | merged)

    def shapes_for(self, camera: str) -> dict[str, dict[str, list[list[float]]]]:
        """The camera's lines and regions, by kind and name, as JSON values. A kind not given is left out."""
        options = self.options_for(camera)
        return {
            kind: {name: [list(point) for point in points] for name, points in shapes.items()}
            for kind, shapes in (("line", options.lines), ("region", options.regions))
            if shapes is not None
        }

    def portable(self) -> Job:
        """With every path absolute, for a process that starts in another folder."""

        def absolute(options: Any) -> Any:
            paths = {
                name: value for name, value in options if isinstance(value, str) and _is_path(name, value)
            }
            return options.model_copy(
                update={name: Location.parse(value).url for name, value in paths.items()}
            )

        return absolute(self).model_copy(
            update={"cameras": {k: absolute(v) for k, v in self.cameras.items()}}
        )


def make_job(
    source: str | os.PathLike[str], out: str | os.PathLike[str] | None, options: Mapping[str, Any]
) -> Job:
    """From SOURCE and OUT, or from a job file alone. Options that are not None override the file's."""
    values = {name: value for name, value in options.items() if _given(value)}
    if not all(isinstance(values.get(name, {}), Mapping) for name in ("set", "parameters")):
        raise UsageError("give the method's parameters as keywords, or as a dict")
    loose = {name: values.pop(name) for name in values.keys() - Job.model_fields.keys() - {"from", "to"}}
    if parameters := {**loose.pop("set", {}), **loose, **values.get("parameters", {})}:
        values["parameters"] = parameters
    where = ""
    if os.fspath(source).lower().endswith(".toml"):
        where = f"{source}: "
        stored = read_job_file(Location.parse(source))
        if values.get("method", stored.get("method")) != stored.get("method"):
            stored.pop("parameters", None)
        if "parameters" in values and isinstance(stored.get("parameters"), dict):
            values["parameters"] = stored["parameters"] | values["parameters"]
        if values.keys() & {"workers", "scheduler"}:
            stored = {name: value for name, value in stored.items() if name not in ("workers", "scheduler")}
        values = stored | values | ({"out": out} if out else {})
        if missing := [name for name in ("source", "out") if name not in values]:
            raise UsageError(f'{source}: a line {missing[0]} = "..." is required, above any [table]')
    elif out is None:
        raise UsageError("give SOURCE and OUT, or a job file ending in .toml")
    else:
        values |= {"source": source, "out": out}
    try:
        job = Job(**values)
    except ValidationError as error:
        raise UsageError(where + registry.explain(error)) from None
    if job.workers and job.scheduler:
        raise UsageError("give either workers or a scheduler, not both")
    return job


def _given(value: object) -> bool:
    return value is not None and not (isinstance(value, tuple | dict) and not value)


def read_job_file(file: Location) -> dict[str, Any]:
    """A job file's values, its relative paths taken from its own folder."""
    with blaming(file):
        data = file.read(0, MOST_JOB_BYTES + 1)
    if len(data) > MOST_JOB_BYTES:
        raise UsageError(f"{file} is over the limit of {MOST_JOB_BYTES >> 20} MiB for a job file")
    try:
        text = re.sub(r"\r\n?", "\n", data.decode("utf-8-sig"))
        # Lines pasted from a web page have no-break spaces. Those within a value's quotes stay.
        document = tomllib.loads(re.sub(r"""(?m)^[^"'\n]+""", lambda key: re.sub(r"\s", " ", key[0]), text))
    except UnicodeDecodeError:
        raise UsageError(f"{file} is not UTF-8 text: save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = f"; {QUOTING}" if b"\\" in data else ""
        raise UsageError(f"{file} is not valid TOML: {error}{hint}") from None
    values = _options(document, file, Job)
    if isinstance(values.get("camera"), dict):
        raise UsageError(f"{file}: a camera's settings go under [cameras.NAME], not [camera.NAME]")
    if isinstance(values.get("cameras"), dict):
        cameras = values["cameras"].items()
        values["cameras"] = {
            k: _options(v, file, CameraOptions, f" under [cameras.{k}]") if isinstance(v, dict) else v
            for k, v in cameras
        }
    return values


def _options(table: dict[str, Any], file: Location, kind: type[BaseModel], under: str = "") -> dict[str, Any]:
    names = {field.alias or name: name for name, field in kind.model_fields.items() if name != "kind"}
    values = {}
    for key, value in table.items():
        name = names.get(key.strip().lower().replace("-", "_"))
        if name is None or name in values:
            hint = registry.suggestion(key, list(names))
            raise UsageError(
                f"{file}: {'repeated' if name else 'unknown'} setting {key!r}{under}{'' if name else hint}"
            )
        is_path = isinstance(value, str) and _is_path(name, value)
        values[name] = _path(value, key, file) if is_path else value
    return values


def _path(text: str, key: str, file: Location) -> str:
    if not text:
        raise UsageError(f"{file}: {key} is empty")
    if min(text) < " ":  # TOML has read the \t of "out\today" as a tab
        raise UsageError(f"{file}: {key} = {text!r} holds a control character; {QUOTING}")
    return text if text.startswith(("/", "~")) or "://" in text else (file.parent / text).url


def _is_path(name: str, value: str) -> bool:
    return (
        is_manifest(value)
        if name == "layout"
        else name in ("source", "out", "model") and value != DEMO_SOURCE
    )
