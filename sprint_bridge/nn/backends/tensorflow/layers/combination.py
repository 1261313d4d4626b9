"""Layers that combine their sources element by element."""

from sprint_bridge.nn.backends.tensorflow.eval_code import BARE_FUNCTIONS, run_eval_code
from sprint_bridge.nn.backends.tensorflow.framework import Tensor, tf
from sprint_bridge.nn.backends.tensorflow.layers.dense import activated, function_named
from sprint_bridge.nn.backends.tensorflow.layers.registry import computes
from sprint_bridge.nn.backends.tensorflow.scope import Scope
from sprint_bridge.nn.backends.tensorflow.value import Value, expanded
from sprint_bridge.nn.config.python_config import user_code
from sprint_bridge.nn.graph.expression import TF_FUNCTIONS
from sprint_bridge.nn.graph.layers.combination import Combine, Elementwise, Eval, FreeEval
from sprint_bridge.nn.graph.shape import Shape, broadcast


@computes(Combine)
def combine(scope: Scope, spec: Combine, x: Value) -> Value:
    shapes = scope.computation.shapes
    tensors = [expanded(scope.layer(n).tensor, shapes[n], spec.shape) for n in scope.node.sources]
    if spec.kind == "truediv":
        tensors = [_source(scope, index, spec.shape) for index in range(len(tensors))]
    return _finished(scope, spec, spec.evaluate(tensors, function_named))


@computes(Eval)
def arithmetic_eval(scope: Scope, spec: Eval, x: Value) -> Value:
    sources = {index: _source(scope, index, spec.shape) for index in spec.expression.sources}
    functions = {name: function_named(name) for name in TF_FUNCTIONS} | BARE_FUNCTIONS
    functions |= {"float32": scope.compute.dtype, "int32": tf.int32, "bool": tf.bool}
    with user_code(f"`eval` of layer `{scope.node.name}`"):
        return _finished(scope, spec, spec.expression.evaluate(sources, functions))


@computes(FreeEval)
def free_eval(scope: Scope, spec: FreeEval, x: Value) -> Value:
    names = scope.node.sources
    shape = broadcast([scope.computation.shapes[name] for name in names])
    sources = [_source(scope, index, shape) for index in range(len(names))]
    seed = scope.seed(scope.node.name) if scope.training else None

    def evaluate(*tensors: Tensor) -> Tensor:
        return run_eval_code(spec.code, tensors, shape.time_axis, seed)

    return _finished(scope, spec, scope.run_users_code(evaluate, sources, shape))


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
