"""Similarities of colour and texture to a background image, joined by a fuzzy integral."""
