"""RASR configs that ship with the package; `sprint-bridge rasr-config` fills them in."""
