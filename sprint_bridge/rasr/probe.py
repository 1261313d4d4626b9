"""A plugin for `doctor`: it shows that RASR's own interpreter can load the package."""

import os
import sys
from typing import Any

SUCCESS = "sprint_bridge runs in RASR with Python"


def init(**_: Any) -> None:
    import sprint_bridge.plugin.callbacks  # noqa: F401

    print(SUCCESS, sys.version.split()[0], file=sys.stderr, flush=True)
    os._exit(0)  # RASR has no corpus to go on with.
