"""Runs the code of an `eval` layer with stand-ins for TensorFlow and for RETURNN's network."""

import ast
import builtins
import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import FunctionType, SimpleNamespace
from typing import Any

from sprint_bridge.nn.config.python_config import SOURCE, VIEW, ConfigView
from sprint_bridge.nn.graph.shape import LayerError

_LIBRARIES = sys.stdlib_module_names | {"tensorflow", "keras", "numpy", "sprint_bridge"}


@dataclass(frozen=True)
class StandIns:
    """What a user's code gets for TensorFlow, its two versions, and RETURNN's helpers."""

    tf: Any
    v1: Any
    v2: Any
    helpers: Any

    def module(self, name: str) -> Any:
        """Returns None for a module that has no stand-in."""
        name = name.replace("._api.v2", "")  # TensorFlow's own name for its submodules
        modules = {
            "tensorflow": self.tf,
            "tensorflow.compat.v1": self.v1,
            "tensorflow.compat.v2": self.v2,
            **dict.fromkeys(("tensorflow.compat", "TFCompat", "returnn.tf.compat"), self),
            **dict.fromkeys(("TFUtil", "returnn.tf.util.basic"), self.helpers),
        }
        return modules.get(name)

    def applied_to(self, value: Any) -> Any:
        """Returns a module's stand-in, or a copy of a user's function that sees the stand-ins."""
        if inspect.ismodule(value):
            return value if (module := self.module(value.__name__)) is None else module
        if not inspect.isfunction(value):
            return value
        if value.__globals__.get("__name__", "").partition(".")[0] in _LIBRARIES:
            return value
        names = _Globals(value.__globals__, self)
        copy = FunctionType(value.__code__, names, None, value.__defaults__, value.__closure__)
        copy.__kwdefaults__ = value.__kwdefaults__
        return copy


class _Globals(dict[str, Any]):
    """A function's globals and imports, with the stand-ins applied to each when it is used."""

    def __init__(self, original: Mapping[str, Any], stand_ins: StandIns) -> None:
        self._original = original
        self._stand_ins = stand_ins
        self._builtins = original.get("__builtins__", vars(builtins))
        if inspect.ismodule(self._builtins):
            self._builtins = vars(self._builtins)
        super().__init__(__builtins__={**self._builtins, "__import__": self._import})

    def __missing__(self, name: str) -> Any:
        return self._stand_ins.applied_to(self._original[name])

    def _import(self, name: str, _: Any, __: Any, wanted: Any, level: int) -> Any:
        module = self._stand_ins.module(name if wanted else name.partition(".")[0])
        if module is not None and all(hasattr(module, each) for each in wanted or ()):
            return module
        return self._builtins["__import__"](name, self._original, None, wanted, level)


@dataclass(frozen=True)
class EvalCode:
    """An expression or a function, with its `eval_locals` and the config that it may ask for."""

    code: ast.Expression | Callable[..., Any]
    local_values: Mapping[str, Any]
    config: ConfigView | None

    @classmethod
    def of(cls, options: Mapping[str, Any], namespace: Mapping[str, Any]) -> "EvalCode":
        """Takes a layer's `eval` and `eval_locals`. Text runs only beside a Python config."""
        code = options.get("eval")
        if isinstance(code, str) and SOURCE in namespace:
            code = ast.parse(code.strip(), mode="eval")
        elif not callable(code):
            raise LayerError(
                "`eval` is more than arithmetic, and such code only runs from a Python config. "
                "Give that config (`configfile`, --config)."
            )
        return cls(code, options.get("eval_locals") or {}, namespace.get(VIEW))

    def run(
        self,
        source: Callable[..., Any],
        network: Mapping[str, Any],
        stand_ins: StandIns,
        functions: Mapping[str, Any],
    ) -> Any:
        """`network` holds attributes of RETURNN's network; an expression may call `functions`."""
        config = self.config and self.config.mapped(stand_ins.applied_to)
        layer = SimpleNamespace(network=SimpleNamespace(get_config=lambda: config, **network))
        names = {name: stand_ins.applied_to(value) for name, value in self.local_values.items()}
        names = {"source": source, "self": layer, **names}
        if callable(self.code):
            return stand_ins.applied_to(self.code)(**names)
        return eval(
            compile(self.code, "<eval>", "eval"), {**functions, "tf": stand_ins.v1, **names}
        )
