"""Models of each pixel's space and time derivatives, which find unusual motion (Pless et al. 2003)."""

from bgs.methods.spatiotemporal.method import StCascade, StFlow, StGaussian, StMixture, StPlane

__all__ = ["StCascade", "StFlow", "StGaussian", "StMixture", "StPlane"]
