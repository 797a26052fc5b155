"""Backgrounds in a subspace of few dimensions, fixed or incremental."""
