"""Kernel density estimation over each pixel's recent samples."""
