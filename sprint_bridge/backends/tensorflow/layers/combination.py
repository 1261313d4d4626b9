"""Layers that combine their sources element by element."""

import functools
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

from sprint_bridge.backends.tensorflow.framework import Tensor, tf
from sprint_bridge.backends.tensorflow.layers.dense import activated, function_named
from sprint_bridge.backends.tensorflow.layers.registry import computes
from sprint_bridge.backends.tensorflow.scope import Scope
from sprint_bridge.backends.tensorflow.value import Value, expanded, safe_log
from sprint_bridge.config.python_config import user_code
from sprint_bridge.graph.expression import TF_FUNCTIONS
from sprint_bridge.graph.layers.combination import Combine, Elementwise, Eval, FreeEval
from sprint_bridge.graph.shape import Shape, broadcast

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
_BARE_FUNCTIONS = {"safe_log": safe_log, "safe_exp": tf.exp}


@computes(Combine)
def combine(scope: Scope, spec: Combine, x: Value) -> Value:
    shapes = scope.computation.shapes
    tensors = [expanded(scope.layer(n).tensor, shapes[n], spec.shape) for n in scope.node.sources]
    result = functools.reduce(_KINDS[spec.kind], tensors)
    return _finished(scope, spec, result / len(tensors) if spec.kind == "average" else result)


@computes(Eval)
def arithmetic_eval(scope: Scope, spec: Eval, x: Value) -> Value:
    sources = {index: _source(scope, index, spec.shape) for index in spec.expression.sources}
    functions = {name: function_named(name) for name in TF_FUNCTIONS} | _BARE_FUNCTIONS
    functions |= {"float32": scope.compute.dtype, "int32": tf.int32, "bool": tf.bool}
    with user_code(f"`eval` of layer `{scope.node.name}`"):
        return _finished(scope, spec, spec.expression.evaluate(sources, functions))


@computes(FreeEval)
def free_eval(scope: Scope, spec: FreeEval, x: Value) -> Value:
    names = scope.node.sources
    shape = broadcast([scope.computation.shapes[name] for name in names])
    sources = [_source(scope, index, shape) for index in range(len(names))]
    return _finished(scope, spec, run_free_eval(spec, sources))


def run_free_eval(spec: FreeEval, sources: Sequence[Tensor]) -> Tensor:
    """Gives a user's code the little of RETURNN's surroundings that needs none of its classes."""

    def source(index: int, as_data: bool = False, **_: Any) -> Any:
        tensor = sources[index]
        axes = {"batch_dim_axis": 0, "time_dim_axis": spec.shape.time_axis}
        axes |= {"feature_dim_axis": len(tensor.shape) - 1}
        return (
            SimpleNamespace(placeholder=tensor, dim=tensor.shape[-1], **axes) if as_data else tensor
        )

    this = SimpleNamespace(network=SimpleNamespace(get_config=lambda: spec.config))
    names = {"source": source, "self": this, **spec.local_values}
    with user_code("The code in `eval`"):
        if callable(spec.code):
            return tf.convert_to_tensor(spec.code(**names))
        code = compile(spec.code, "<eval>", "eval")
        return tf.convert_to_tensor(eval(code, {**_BARE_FUNCTIONS, "tf": tf.compat.v1, **names}))


def _source(scope: Scope, index: int, shape: Shape) -> Tensor:
    """Ones in the padding keep logarithms and quotients finite there."""
    name = scope.node.sources[index]
    return expanded(scope.layer(name).masked(1.0), scope.computation.shapes[name], shape)


def _finished(scope: Scope, spec: Elementwise, result: Tensor) -> Value:
    if spec.shape.classes:
        return _checked_labels(scope, scope.output(tf.cast(result, tf.int32)), spec.shape.classes)
    result = tf.cast(result, scope.compute.dtype)
    if spec.with_bias:
        result += scope.parameter("b")
    return activated(scope.output(result), spec.activation)


def _checked_labels(scope: Scope, labels: Value, classes: int) -> Value:
    """A GPU would take a label that is out of range in silence."""
    tensor = labels.masked()
    message = f"Layer `{scope.node.name}` gives a label outside 0 to {classes - 1}; see `out_type`."
    with tf.control_dependencies(
        [tf.Assert(tf.reduce_all((tensor >= 0) & (tensor < classes)), [message])]
    ):
        return labels.with_tensor(tf.identity(tensor))
