"""Mixtures of Gaussians at each pixel."""
