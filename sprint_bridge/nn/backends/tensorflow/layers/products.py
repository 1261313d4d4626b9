"""Products of two layers, and the softmax over time."""

from sprint_bridge.nn.backends.tensorflow.framework import tf
from sprint_bridge.nn.backends.tensorflow.layers.axes import reshaped
from sprint_bridge.nn.backends.tensorflow.layers.registry import computes
from sprint_bridge.nn.backends.tensorflow.scope import Scope
from sprint_bridge.nn.backends.tensorflow.value import Value
from sprint_bridge.nn.graph.layers.products import Dot, SoftmaxOverSpatial

_IMPOSSIBLE = -1e30


@computes(SoftmaxOverSpatial)
def softmax_over_spatial(scope: Scope, spec: SoftmaxOverSpatial, x: Value) -> Value:
    energies = x.with_tensor(tf.cast(x.tensor, tf.float32) * spec.factor).masked(_IMPOSSIBLE)
    result = (tf.nn.log_softmax if spec.as_log else tf.nn.softmax)(energies, spec.axis)
    return x.with_tensor(tf.cast(x.with_tensor(result).masked(), x.tensor.dtype))


@computes(Dot)
def dot(scope: Scope, spec: Dot, x: Value) -> Value:
    sources = map(scope.layer, scope.node.sources)
    tensors = [source.masked() if spec.sums_time else source.tensor for source in sources]
    return reshaped(scope, tf.einsum(spec.equation, *tensors))
