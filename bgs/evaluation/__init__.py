"""Measuring methods: scores against ground truth, and comparisons."""
