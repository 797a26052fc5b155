"""The parameters."""

from __future__ import annotations

from pydantic import Field

from bgs.methods.base import Method


class Settings(Method):
    """The parameters of `Hindsight`."""

    threshold: float = Field(
        3.5, ge=1, le=15, description="deviations from the background at an object's edge; lower finds more"
    )
    hold_s: float = Field(120, ge=2, le=3600, description="seconds that a stopped object stays foreground")
    samples: int = Field(
        48, ge=8, le=128, description="most frames that a window's background is learnt from"
    )
    ghosts: bool = Field(True, description="use outlines to tell the empty scene from a long stay")
    exposure: bool = Field(True, description="follow changes of light over the whole picture")
    lamps: bool = Field(True, description="ignore changes of light over part of the picture")
    shake: bool = Field(True, description="follow camera shake")
    follow: bool = Field(True, description="follow a camera that pans, tilts, zooms or rolls")
    shadows: bool = Field(True, description="label shadows 2, not 1")
    clocks: bool = Field(True, description="find burned-in clocks and ignore them")
