"""The Python API. Each command of `sprint-bridge` is one call here; see docs/python.md.

A name is imported on first use, so that `transcribe` does not wait for what only training needs.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sprint_bridge.data.segment import Segment as Segment
    from sprint_bridge.diagnostics.doctor import doctor as doctor
    from sprint_bridge.errors import BridgeError as BridgeError
    from sprint_bridge.pretrained.loading import load_ctc_model as load_ctc_model
    from sprint_bridge.pretrained.loading import load_encoder as load_encoder
    from sprint_bridge.recipe.build import build as build
    from sprint_bridge.recipe.slurm import Slurm as Slurm
    from sprint_bridge.recogniser.recogniser import Recogniser as Recogniser
    from sprint_bridge.recogniser.updating import update as update
    from sprint_bridge.scoring.model import AcousticModel as AcousticModel
    from sprint_bridge.server.limits import ServerLimits as ServerLimits
    from sprint_bridge.server.serving import serve as serve
    from sprint_bridge.tasks.analysis import analyze as analyze
    from sprint_bridge.tasks.averaging import average as average
    from sprint_bridge.tasks.config_check import check as check
    from sprint_bridge.tasks.evaluation import classify as classify
    from sprint_bridge.tasks.evaluation import evaluate as evaluate
    from sprint_bridge.tasks.export import export as export
    from sprint_bridge.tasks.forwarding import forward as forward
    from sprint_bridge.tasks.importing import import_model as import_model
    from sprint_bridge.tasks.info import info as info
    from sprint_bridge.tasks.info import plot_curves as plot_curves
    from sprint_bridge.tasks.priors import priors as priors
    from sprint_bridge.tasks.pronunciations import pronounce as pronounce
    from sprint_bridge.tasks.rasr_config import rasr_config as rasr_config
    from sprint_bridge.tasks.training import train as train
    from sprint_bridge.tasks.tuning import tune as tune
    from sprint_bridge.tasks.wer import wer as wer

_MODULES = {
    "AcousticModel": "scoring.model",
    "BridgeError": "errors",
    "Recogniser": "recogniser.recogniser",
    "Segment": "data.segment",
    "ServerLimits": "server.limits",
    "Slurm": "recipe.slurm",
    "analyze": "tasks.analysis",
    "average": "tasks.averaging",
    "build": "recipe.build",
    "check": "tasks.config_check",
    "classify": "tasks.evaluation",
    "doctor": "diagnostics.doctor",
    "evaluate": "tasks.evaluation",
    "export": "tasks.export",
    "forward": "tasks.forwarding",
    "import_model": "tasks.importing",
    "info": "tasks.info",
    "load_ctc_model": "pretrained.loading",
    "load_encoder": "pretrained.loading",
    "plot_curves": "tasks.info",
    "priors": "tasks.priors",
    "pronounce": "tasks.pronunciations",
    "rasr_config": "tasks.rasr_config",
    "serve": "server.serving",
    "train": "tasks.training",
    "tune": "tasks.tuning",
    "update": "recogniser.updating",
    "wer": "tasks.wer",
}

if not TYPE_CHECKING:
    __all__ = list(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"sprint_bridge.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
