"""Recognises a config's own SpecAugment, which needs RETURNN to run, so that ours can replace it.

The published functions take the features, may clip them, and pass them through masking functions
in one branch of `network.cond_on_train`. Anything else would be lost by the replacement.
"""

import ast
import inspect
import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from sprint_bridge.config.python_config import SOURCE
from sprint_bridge.errors import ConfigError

_CALL = re.compile(r"self\.network\.get_config\(\)\.typed_(?:value\(|dict\[)'(\w+)'[)\]]")
_FEATURES = re.compile(r"source\(0[^()]*\)(\.placeholder)?")
_AS_DATA = re.compile(r"(\w+)(\.placeholder)?")


def as_specaugment(layer: Mapping[str, Any], namespace: Mapping[str, Any]) -> dict[str, Any] | None:
    """Returns our layer for an `eval` layer that calls SpecAugment, and None for any other."""
    code = layer.get("eval") if layer["class"] == "eval" else None
    function = namespace.get(_called_name(code)) if isinstance(code, str) else code
    definition = _definition(function, namespace.get(SOURCE, ""))
    # A function without a branch for training is an ordinary `eval`, which is run as it is.
    if definition is None or "cond_on_train" not in ast.unparse(definition):
        return None
    trace = _FeatureTrace(definition)
    trace.follow(definition.body, in_training=False)
    kept = {key: value for key, value in layer.items() if key not in ("eval", "eval_locals")}
    return kept | {"class": "specaugment", "clip": trace.clip}


def _called_name(code: str) -> str:
    """Returns the config's function, if the expression only calls it on the layer's source."""
    try:
        call = ast.parse(code.strip(), mode="eval").body
    except SyntaxError:
        return ""
    if not isinstance(call, ast.Call):
        return ""
    arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
    called = _CALL.fullmatch(ast.unparse(call.func))
    takes_source = any(_FEATURES.fullmatch(ast.unparse(argument)) for argument in arguments)
    return called[1] if called and takes_source else ""


def _definition(function: Any, config_source: str) -> ast.FunctionDef | None:
    if not inspect.isfunction(function):
        return None
    try:
        is_in_config = SOURCE in function.__globals__
        tree = ast.parse(
            config_source if is_in_config else textwrap.dedent(inspect.getsource(function))
        )
    except (OSError, SyntaxError):
        return None
    definitions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    return next((d for d in reversed(definitions) if d.name == function.__name__), None)


class _FeatureTrace:
    """Follows the features through a function, and refuses any step that it does not know."""

    def __init__(self, function: ast.FunctionDef) -> None:
        self._title = function.name
        self._inner = {n.name: n for n in ast.walk(function) if isinstance(n, ast.FunctionDef)}
        # Each variable that holds the features, with the steps that they have been through.
        self._steps: dict[str, tuple[Any, ...]] = {a.arg: () for a in function.args.args[:1]}
        self.clip: list[float] | None = None

    def follow(self, body: Sequence[ast.stmt], in_training: bool) -> tuple[Any, ...]:
        """Returns the steps behind the value that `body` returns."""
        for statement in body:
            match statement:
                case ast.Return(value=ast.expr() as value):
                    steps = self._steps_of(value, in_training)
                    if steps is None or not (in_training or steps[-1:] == ("masked",)):
                        raise self._refusal(statement)
                    if not in_training and len(steps) > 1:
                        self.clip = steps[0]
                    return steps
                case ast.Assign(targets=[ast.Name(id=name)], value=value):
                    steps = self._steps_of(value, in_training)
                    if steps is not None:
                        self._steps[name] = steps
                    elif name in self._steps:
                        raise self._refusal(statement)
                case ast.FunctionDef():
                    pass
                case _ if self._changes_features(statement):
                    raise self._refusal(statement)
        raise self._refusal(body[-1])

    def _changes_features(self, statement: ast.stmt) -> bool:
        return any(
            isinstance(node, ast.Return)
            or (
                isinstance(node, ast.Name)
                and isinstance(node.ctx, ast.Store)
                and node.id in self._steps
            )
            for node in ast.walk(statement)
        )

    def _steps_of(self, value: ast.expr, in_training: bool) -> tuple[Any, ...] | None:
        """Returns None for a value that is not the features, or has been through another step."""
        text = ast.unparse(value)
        if _FEATURES.fullmatch(text):
            return ()
        if variable := _AS_DATA.fullmatch(text):
            return self._steps.get(variable[1])
        if not isinstance(value, ast.Call) or not value.args:
            return None
        called, (first, *others) = ast.unparse(value.func).rpartition(".")[2], value.args
        if in_training:
            return self._steps_of(first, True) if "mask" in called else None
        if called == "clip_by_value" and self._steps_of(first, False) == ():
            bounds = [ast.unparse(bound) for bound in others]
            if len(bounds) == 2 and all(re.fullmatch(r"-?[\d.]+", bound) for bound in bounds):
                return ([float(bound) for bound in bounds],)
        if called == "cond_on_train" and len(others) == 1:
            masked, plain = self._branch(first), self._branch(others[0])
            is_plain = isinstance(others[0], ast.Lambda) and "mask" not in ast.unparse(others[0])
            if masked is not None and masked == plain and is_plain and "masked" not in masked:
                return (*masked, "masked")
        return None

    def _branch(self, function: ast.expr) -> tuple[Any, ...] | None:
        if isinstance(function, ast.Lambda):
            return self._steps_of(function.body, True)
        definition = self._inner.get(ast.unparse(function))
        return self.follow(definition.body, in_training=True) if definition else None

    def _refusal(self, statement: ast.stmt) -> ConfigError:
        line = ast.unparse(statement).partition("\n")[0]
        return ConfigError(
            f"`{line}` in the function `{self._title}` is no part of a SpecAugment that our "
            "`specaugment` layer could replace, and the function needs RETURNN to run. Put that "
            "step into an `eval` layer of its own."
        )
