"""A finished system at work: audio to words."""
