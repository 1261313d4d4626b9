"""Tunes the scales of a RASR recognition config."""
