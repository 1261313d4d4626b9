"""The LSTM with layer norms, as a loop over frames, since no fused kernel has them."""

from sprint_bridge.nn.backends.tensorflow.framework import Tensor, tf
from sprint_bridge.nn.backends.tensorflow.layers.dense import project
from sprint_bridge.nn.backends.tensorflow.layers.normalisation import standardised
from sprint_bridge.nn.backends.tensorflow.layers.recurrent import in_direction
from sprint_bridge.nn.backends.tensorflow.layers.registry import computes
from sprint_bridge.nn.backends.tensorflow.scope import Scope
from sprint_bridge.nn.backends.tensorflow.value import Value
from sprint_bridge.nn.graph.layers.normalised_lstm import GATE_NORMS, NormalisedLstm


@computes(NormalisedLstm)
def normalised_lstm(scope: Scope, spec: NormalisedLstm, x: Value) -> Value:
    weights = {name: scope.parameter(name) for name in spec.parameters(scope.node.input_shape)}
    if spec.joins_weights:
        kernel, recurrent = tf.split(weights["rec/W_ff_re"], [x.dim, spec.n_out])
    else:
        kernel = weights["rec/W_ff"]
        recurrent = weights["rec/W_re"]
    ones = tf.ones([tf.shape(x.tensor)[0], spec.n_out], x.tensor.dtype)
    kept_state = scope.dropout(ones, spec.state_dropout, (scope.node.name, "h"), elementwise=True)
    kept_candidate = scope.dropout(ones, spec.candidate_dropout, scope.node.name, elementwise=True)

    def norm(name: str, tensor: Tensor) -> Tensor:
        if name not in spec.norms:
            return tensor
        scaled = standardised(tensor, spec.epsilon) * weights[f"rec/gamma_{name}"]
        return scaled + weights.get(f"rec/beta_{name}", 0.0)

    def step(state: tuple[Tensor, Tensor], from_input: Tensor) -> tuple[Tensor, Tensor]:
        from_state = norm("state_below", tf.matmul(state[1] * kept_state, recurrent))
        gates = tf.split(norm("lstm_in", from_input + from_state), 4, -1)
        i, g, f, o = map(norm, GATE_NORMS, gates)
        cell = tf.sigmoid(f) * state[0] + tf.sigmoid(i) * tf.tanh(g) * kept_candidate
        normal_cell = norm("new_c", cell)
        hidden = tf.sigmoid(o) * tf.tanh(normal_cell if spec.output_sees_cell_norm else cell)
        return normal_cell, norm("new_h", hidden)

    def over_time(projected: Tensor) -> Tensor:
        _, hidden = tf.scan(step, tf.transpose(projected, [1, 0, 2]), (0 * ones, 0 * ones))
        return tf.transpose(hidden, [1, 0, 2])

    projected = norm("input_below", project(scope, x, kernel))
    projected += weights.get(spec.bias_name or "", 0.0)
    return scope.output(in_direction(over_time, x.with_tensor(projected), spec.reverse))
