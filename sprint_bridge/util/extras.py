"""Checks for the optional dependencies before the work starts, and keeps them from reporting."""

import importlib.util
import os
from typing import Any

from sprint_bridge.util.errors import ConfigError

INSTALL_TENSORFLOW = "Run: pip install tensorflow"
_MODULES = {
    "plot": ["matplotlib"],
    "onnx": ["onnx", "onnxruntime", "tf2onnx"],
    "slurm": ["submitit"],
    "serve": ["aiohttp", "python_multipart"],
}


def require_extra(extra: str, user: str) -> None:
    for module in _MODULES[extra]:
        if importlib.util.find_spec(module) is None:
            packages = " ".join(_MODULES[extra]).replace("_", "-")
            raise ConfigError(
                f"{user} needs {module}, of the extra `{extra}`. Run: pip install {packages}"
            )


def has_tensorflow() -> bool:
    return importlib.util.find_spec("tensorflow") is not None


def require_tensorflow(user: str) -> None:
    if not has_tensorflow():
        raise ConfigError(
            f"{user} needs TensorFlow, which the small install leaves out. {INSTALL_TENSORFLOW}"
        )


def opt_out_of_telemetry() -> None:
    """A user's own choice stands. Each library reads its variable once, when it is loaded."""
    for variable in ("ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY"):
        os.environ.setdefault(variable, "1")


def import_onnxruntime() -> Any:
    """The one way to it, as it would report each model's name and hashes to Microsoft."""
    opt_out_of_telemetry()
    import onnxruntime

    if os.environ["ORT_DISABLE_TELEMETRY"] == "1":
        onnxruntime.disable_telemetry_events()  # The program that calls us may have loaded it.
    return onnxruntime
