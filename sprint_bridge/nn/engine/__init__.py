"""Training: one step, the epoch loop, learning rates, devices. Knows no RASR and no thread."""
