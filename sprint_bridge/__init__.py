"""Neural acoustic models for RASR: `pymod-name = sprint_bridge`.

These names, those in `sprint_bridge.api` and the `sprint-bridge` command are the public surface.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sprint_bridge.rasr.plugin.callbacks import *  # noqa: F403
    from sprint_bridge.rasr.plugin.feature_scorer import PythonFeatureScorer
    from sprint_bridge.rasr.plugin.registering import register_label_scorer

# ruff: noqa: F405
__all__ = [
    "PythonFeatureScorer",
    "SprintNnPythonLayer",
    "exit",
    "feedInput",
    "feedInputAndTarget",
    "feedInputAndTargetAlignment",
    "feedInputAndTargetSegmentOrth",
    "feedInputForwarding",
    "feedInputUnsupervised",
    "finishDiscard",
    "finishError",
    "getSegmentList",
    "init",
    "register_label_scorer",
]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `sprint-bridge doctor` runs when a dependency is broken.
    if name not in __all__:
        raise AttributeError(f"module 'sprint_bridge' has no attribute {name!r}")
    if name == "register_label_scorer":
        module = importlib.import_module("sprint_bridge.rasr.plugin.registering")
    else:
        module = importlib.import_module("sprint_bridge.rasr.plugin.callbacks")
    globals()[name] = getattr(module, name)
    return globals()[name]
