"""The Python API. Each command of `sprint-bridge` is one call here; see docs/python.md.

A name is imported on first use, so that `transcribe` does not wait for what only training needs.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sprint_bridge.api.scoring import analyze as analyze
    from sprint_bridge.api.scoring import classify as classify
    from sprint_bridge.api.scoring import evaluate as evaluate
    from sprint_bridge.api.scoring import forward as forward
    from sprint_bridge.api.scoring import priors as priors
    from sprint_bridge.api.training import train as train
    from sprint_bridge.api.word_errors import wer as wer
    from sprint_bridge.diagnostics.doctor import doctor as doctor
    from sprint_bridge.nn.data.segment import Segment as Segment
    from sprint_bridge.nn.models.averaging import average as average
    from sprint_bridge.nn.models.config_check import check as check
    from sprint_bridge.nn.models.export import export as export
    from sprint_bridge.nn.models.info import info as info
    from sprint_bridge.nn.models.info import plot_curves as plot_curves
    from sprint_bridge.nn.pretrained.loading import load_ctc_model as load_ctc_model
    from sprint_bridge.nn.pretrained.loading import load_encoder as load_encoder
    from sprint_bridge.nn.scoring.model import AcousticModel as AcousticModel
    from sprint_bridge.rasr.configs.rasr_config import rasr_config as rasr_config
    from sprint_bridge.rasr.tuning.tune import tune as tune
    from sprint_bridge.server.limits import ServerLimits as ServerLimits
    from sprint_bridge.server.serving import serve as serve
    from sprint_bridge.speech.building.build import build as build
    from sprint_bridge.speech.building.slurm import Slurm as Slurm
    from sprint_bridge.speech.language.pronunciations import pronounce as pronounce
    from sprint_bridge.speech.recognition.recogniser import Recogniser as Recogniser
    from sprint_bridge.speech.system.importing import import_model as import_model
    from sprint_bridge.speech.system.shipping import ship as ship
    from sprint_bridge.speech.system.updating import update as update
    from sprint_bridge.util.errors import BridgeError as BridgeError

_MODULES = {
    "AcousticModel": "nn.scoring.model",
    "BridgeError": "util.errors",
    "Recogniser": "speech.recognition.recogniser",
    "Segment": "nn.data.segment",
    "ServerLimits": "server.limits",
    "Slurm": "speech.building.slurm",
    "analyze": "api.scoring",
    "average": "nn.models.averaging",
    "build": "speech.building.build",
    "check": "nn.models.config_check",
    "classify": "api.scoring",
    "doctor": "diagnostics.doctor",
    "evaluate": "api.scoring",
    "export": "nn.models.export",
    "forward": "api.scoring",
    "import_model": "speech.system.importing",
    "info": "nn.models.info",
    "load_ctc_model": "nn.pretrained.loading",
    "load_encoder": "nn.pretrained.loading",
    "plot_curves": "nn.models.info",
    "priors": "api.scoring",
    "pronounce": "speech.language.pronunciations",
    "rasr_config": "rasr.configs.rasr_config",
    "serve": "server.serving",
    "ship": "speech.system.shipping",
    "train": "api.training",
    "tune": "rasr.tuning.tune",
    "update": "speech.system.updating",
    "wer": "api.word_errors",
}

if not TYPE_CHECKING:
    __all__ = list(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"sprint_bridge.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
