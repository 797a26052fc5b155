"""Kernel density estimation over each pixel's recent samples."""

from bgs.methods.kde.method import Kde

__all__ = ["Kde"]
