"""Checks for the optional dependencies before the work that needs them starts."""

import importlib.util

from sprint_bridge.errors import ConfigError

_MODULES = {
    "plot": ["matplotlib"],
    "onnx": ["onnx", "onnxruntime", "tf2onnx"],
    "slurm": ["submitit"],
    "serve": ["aiohttp", "python_multipart"],
}


def require_extra(extra: str, user: str) -> None:
    for module in _MODULES[extra]:
        if importlib.util.find_spec(module) is None:
            raise ConfigError(
                f"{user} needs {module}. In the checkout, run: pip install '.[{extra}]'"
            )
