"""The default method: learn the empty scene from the past and the future, then compare each frame with it."""

from bgs.methods.hindsight.method import Hindsight

__all__ = ["Hindsight"]
