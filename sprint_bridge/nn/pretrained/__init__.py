"""Converts published models into our own layers and weights, with one converter a family."""
