"""What stands in for RETURNN: its tasks, and the folder that recipes take as its root."""

from pathlib import Path

# Recipes store this path and hash it, so it must not move. i6_core's scorer puts its parent on
# Python's path and imports `returnn`, so that parent holds nothing else.
ROOT = Path(__file__).absolute().parents[1] / "drop_in" / "returnn"
