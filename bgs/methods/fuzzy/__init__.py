"""Similarities of colour and texture to a background image, joined by a fuzzy integral."""

from bgs.methods.fuzzy.method import Choquet, FuzzyOr, Sugeno

__all__ = ["Choquet", "FuzzyOr", "Sugeno"]
