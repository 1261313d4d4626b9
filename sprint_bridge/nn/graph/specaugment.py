"""Finds the `eval` layers that augment only in training, as a config's own SpecAugment does.

Their code is run once as for scoring, on placeholders. If it hands the features back, perhaps
clipped, then scoring needs neither the code nor TensorFlow.
"""

from collections.abc import Callable, Mapping
from typing import Any, NoReturn

from sprint_bridge.nn.config.python_config import user_code
from sprint_bridge.nn.graph.eval_code import EvalCode, StandIns
from sprint_bridge.util.errors import ConfigError

_OPERATORS = "add sub mul truediv floordiv mod pow and or".split()
_OTHER_METHODS = "call getitem neg invert eq ne lt le gt ge".split()


class _Unknown:
    """Anything that only TensorFlow could compute. All that is made of it is unknown too."""

    def __init__(self, **known: Any) -> None:
        vars(self).update(known)

    def __getattr__(self, name: str) -> "_Unknown":
        return _Unknown()

    def __bool__(self) -> NoReturn:
        raise TypeError("The code depends on a value that is unknown.")

    __iter__ = __bool__


for _name in (*_OPERATORS, *(f"r{name}" for name in _OPERATORS), *_OTHER_METHODS):
    setattr(_Unknown, f"__{_name}__", lambda *_, **__: _Unknown())


class _Features(_Unknown):
    """The layer's input, within `bounds` if it has been clipped."""

    def __init__(self, bounds: list[float] | None = None) -> None:
        self.bounds = bounds

    def clipped(self, clip_value_min: float, clip_value_max: float, name: str = "") -> _Unknown:
        if not isinstance(self, _Features) or self.bounds:
            return _Unknown()
        return _Features([float(clip_value_min), float(clip_value_max)])


def as_specaugment(layer: Mapping[str, Any], namespace: Mapping[str, Any]) -> dict[str, Any] | None:
    """Returns a `specaugment` layer that calls the layer's code in training, or else None."""
    if layer["class"] != "eval" or len(layer["from"]) != 1:
        return None
    function = {key: layer[key] for key in ("eval", "eval_locals") if key in layer}
    if layer.get("activation") or layer.get("with_bias"):
        return None
    try:
        with user_code("The code in `eval`"):
            result = _outside_training(EvalCode.of(function, namespace))
    except ConfigError:
        return None  # It stays an `eval` layer, whose run in TensorFlow reports any real mistake.
    if not isinstance(result, _Features):
        return None
    kept = {key: layer[key] for key in layer if key not in (*function, "activation", "with_bias")}
    return kept | {"class": "specaugment", "clip": result.bounds, "function": function}


def _outside_training(code: EvalCode) -> Any:
    """Returns what the code gives, or None if it has no branch for training."""
    branches = []

    def cond_on_train(fn_train: Callable[[], Any], fn_eval: Callable[[], Any]) -> Any:
        branches.append(fn_train)
        return fn_eval()

    def source(index: int, as_data: bool = False, **_: Any) -> _Unknown:
        return _Unknown(placeholder=_Features()) if as_data else _Features()

    tf = _Unknown(clip_by_value=_Features.clipped)
    network = {"cond_on_train": cond_on_train, "global_train_step": _Unknown()}
    result = code.run(source, network, StandIns(tf=tf, v1=tf, v2=tf, helpers=_Unknown()), {})
    return result if branches else None
