"""The Python API. Each command of `sprint-bridge` is one call here; see docs/python.md."""

from sprint_bridge.data.segment import Segment
from sprint_bridge.errors import BridgeError
from sprint_bridge.recipe.build import build
from sprint_bridge.recogniser.recogniser import Recogniser
from sprint_bridge.server.limits import ServerLimits
from sprint_bridge.server.serving import serve
from sprint_bridge.tasks.analysis import analyze
from sprint_bridge.tasks.averaging import average
from sprint_bridge.tasks.config_check import check
from sprint_bridge.tasks.doctor import doctor
from sprint_bridge.tasks.evaluation import classify, evaluate
from sprint_bridge.tasks.export import export
from sprint_bridge.tasks.forwarding import forward
from sprint_bridge.tasks.models import AcousticModel, info
from sprint_bridge.tasks.priors import priors
from sprint_bridge.tasks.rasr_config import rasr_config
from sprint_bridge.tasks.training import train
from sprint_bridge.tasks.tuning import tune
from sprint_bridge.tasks.word_errors import wer

__all__ = [
    "AcousticModel",
    "BridgeError",
    "Recogniser",
    "Segment",
    "ServerLimits",
    "analyze",
    "average",
    "build",
    "check",
    "classify",
    "doctor",
    "evaluate",
    "export",
    "forward",
    "info",
    "priors",
    "rasr_config",
    "serve",
    "train",
    "tune",
    "wer",
]
