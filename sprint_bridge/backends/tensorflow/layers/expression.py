"""Layers that combine their sources element by element."""

import ast
import functools
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

from sprint_bridge.backends.tensorflow.framework import Tensor, tf
from sprint_bridge.backends.tensorflow.layers.dense import ACTIVATIONS, activated
from sprint_bridge.backends.tensorflow.layers.registry import layer
from sprint_bridge.backends.tensorflow.scope import Scope
from sprint_bridge.backends.tensorflow.value import LayerError, Value, aligned
from sprint_bridge.config.python_config import SOURCE, user_code

_KINDS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "add": tf.add,
    "average": tf.add,
    "sub": tf.subtract,
    "mul": tf.multiply,
    "truediv": tf.truediv,
    "maximum": tf.maximum,
    "minimum": tf.minimum,
    "squared_difference": tf.math.squared_difference,
}
_PLAIN_FUNCTIONS = {
    *ACTIVATIONS,
    *"add subtract multiply divide pow maximum minimum clip_by_value stop_gradient log1p".split(),
}
_PLAIN_NODES = (
    *(ast.Expression, ast.BinOp, ast.UnaryOp, ast.operator, ast.unaryop),
    *(ast.Call, ast.keyword, ast.Load),
)


def safe_log(tensor: Tensor, eps: float = 1e-20) -> Tensor:
    """Stays finite; the gradient passes through the floor, as in RETURNN."""
    wide = tf.cast(tensor, tf.float32)
    floored = tf.stop_gradient(tf.maximum(wide, eps)) + (wide - tf.stop_gradient(wide))
    return tf.cast(tf.math.log(floored), tensor.dtype)


def is_plain_arithmetic(tree: ast.AST, names: set[str]) -> bool:
    """Tells whether an expression can do nothing but compute, whoever wrote it."""
    if isinstance(tree, ast.Attribute):
        module, _, function = ast.unparse(tree).rpartition(".")
        return module in ("tf", "tf.math", "tf.nn") and function in _PLAIN_FUNCTIONS
    if isinstance(tree, ast.Name):
        return tree.id in names
    if isinstance(tree, ast.Constant):
        return isinstance(tree.value, int | float)
    children = ast.iter_child_nodes(tree)
    return isinstance(tree, _PLAIN_NODES) and all(is_plain_arithmetic(c, names) for c in children)


@layer("combine", joins_sources=False)
def combine(
    scope: Scope,
    sources: list[Value],
    kind: str,
    activation: str | None = None,
    with_bias: bool = False,
    eval: Any = None,
    eval_locals: Mapping[str, Any] | None = None,
) -> Value:
    widest, tensors = aligned(sources)
    if kind == "eval":
        result = _evaluate(scope, sources, tensors, eval, eval_locals or {})
        if len(result.shape) != widest.rank:
            raise LayerError("`eval` must keep the axes. Use `reduce` or `split_dims`.")
    elif kind in _KINDS:
        result = functools.reduce(_KINDS[kind], tensors)
        result = result / len(tensors) if kind == "average" else result
    else:
        raise LayerError(f"`kind` is {kind!r}, but must be eval or one of {', '.join(_KINDS)}.")
    if with_bias:
        result += scope.parameter("b", [result.shape[-1]], 0.0)
    return activated(widest.with_tensor(result), activation)


@layer("eval", joins_sources=False)
def eval_layer(
    scope: Scope,
    sources: list[Value],
    eval: Any,
    eval_locals: Mapping[str, Any] | None = None,
    activation: str | None = None,
) -> Value:
    return combine(scope, sources, "eval", activation, False, eval, eval_locals)


def _evaluate(
    scope: Scope, sources: list[Value], tensors: list[Tensor], code: Any, given: Mapping[str, Any]
) -> Tensor:
    def source(index: int, as_data: bool = False, **_: Any) -> Tensor:
        if as_data:
            raise LayerError("`source(..., as_data=True)` needs RETURNN. Use a Keras layer.")
        value = sources[index]
        # Ones in the padding keep logarithms and quotients finite there.
        return value.masked(1.0) if tensors[index] is value.tensor else tensors[index]

    config = scope.graph.namespace.get("config")
    this = SimpleNamespace(network=SimpleNamespace(get_config=lambda: config))
    names = {"source": source, "safe_log": safe_log, "safe_exp": tf.exp, **given}
    with user_code(f"`eval` of layer `{scope.node.name}`"):
        if callable(code):
            scope.uses_context()
            return code(source=source, self=this, **given)
        tree = ast.parse(str(code).strip(), mode="eval")
        if not is_plain_arithmetic(tree, set(names)):
            if SOURCE not in scope.graph.namespace:
                raise scope.node.wrong(
                    "`eval` is more than arithmetic, and such code only runs from a Python "
                    "config. Give that config (`configfile`, --config)."
                )
            scope.uses_context()
        return eval(compile(tree, "<eval>", "eval"), {**names, "tf": tf.compat.v1, "self": this})
