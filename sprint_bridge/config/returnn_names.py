"""Stand-ins for the few names that configs import from RETURNN when they are run."""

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


def stand_in_modules(config: Any) -> dict[str, SimpleNamespace]:
    """Returns them by RETURNN's module names, old and new. `config` is the config object."""
    groups = {
        "Pretrain returnn.pretrain": SimpleNamespace(WrapEpochValue=WrapEpochValue),
        "Config returnn.config": SimpleNamespace(get_global_config=lambda *_, **__: config),
        "TFUtil returnn.tf.util.data returnn.tf.util.basic returnn.tensor": SimpleNamespace(
            Dim=Dim, DimensionTag=Dim
        ),
    }
    return {name: module for names, module in groups.items() for name in names.split()}
