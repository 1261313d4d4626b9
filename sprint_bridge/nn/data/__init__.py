"""Segments, and their way from a source into batches."""
