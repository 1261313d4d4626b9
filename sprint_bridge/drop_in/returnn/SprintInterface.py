"""The plugin under the name that recipes give RASR: `pymod-name = returnn.SprintInterface`."""

import importlib.util
import sys
from pathlib import Path

# Recipes name no Python environment to RASR. The folder that holds us has our dependencies too.
if importlib.util.find_spec("sprint_bridge") is None:
    sys.path.insert(0, str(Path(__file__).resolve().parents[3]))

from sprint_bridge import *  # noqa: F403
