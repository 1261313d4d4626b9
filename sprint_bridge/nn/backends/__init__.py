"""The arithmetic of a graph. Each back end adds nothing else to it."""
