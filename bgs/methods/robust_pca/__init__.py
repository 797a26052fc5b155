"""Footage as a low-rank background plus a sparse foreground."""
