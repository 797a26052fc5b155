"""Footage with known answers, real and generated, and how well the default method does on it."""
