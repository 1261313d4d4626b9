"""A first run that needs no download: a synthetic task, trained and recognised."""
