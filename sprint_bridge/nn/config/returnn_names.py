"""Stand-ins for the few names that configs import from RETURNN when they are run."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any


@dataclass(frozen=True)
class WrapEpochValue:
    """A value in a network dictionary that is a function of the epoch."""

    func: Callable[..., Any]


@dataclass(frozen=True, eq=False)
class Dim:
    """Names an axis, which without a `dimension` is time."""

    dimension: int | None = None
    kind: str | None = None
    description: str | None = None
    name: str | None = None

    Types = SimpleNamespace(Batch="batch", Spatial="spatial", Time="spatial", Feature="feature")


class _TensorFlowVersions:
    """`v1` and `v2` of TensorFlow, which a `dynamic_learning_rate` asks for when it runs."""

    def __getattr__(self, name: str) -> Any:
        return getattr(importlib.import_module("tensorflow").compat, name)


def stand_in_modules(config: Any) -> dict[str, object]:
    """Returns them by RETURNN's module names, old and new. `config` is the config object."""
    groups = {
        "Pretrain returnn.pretrain": SimpleNamespace(WrapEpochValue=WrapEpochValue),
        "Config returnn.config": SimpleNamespace(get_global_config=lambda *_, **__: config),
        "TFCompat returnn.tf.compat": _TensorFlowVersions(),
        "TFUtil returnn.tf.util.data returnn.tf.util.basic returnn.tensor": SimpleNamespace(
            Dim=Dim, DimensionTag=Dim
        ),
    }
    return {name: module for names, module in groups.items() for name in names.split()}
