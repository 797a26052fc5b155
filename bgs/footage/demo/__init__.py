"""A small archive with known truth: three drawn cameras, filed as Frigate files them."""

from bgs.footage.demo.archive import FPS, START, TrueEvent, true_events, true_mask, write_demo

__all__ = ["FPS", "START", "TrueEvent", "true_events", "true_mask", "write_demo"]
