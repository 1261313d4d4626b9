"""What runs inside RASR, or starts it."""
