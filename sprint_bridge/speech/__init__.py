"""Speech recognition and forced alignment without RASR, and the building of systems."""
