"""The LSTM with layer norms, as a loop over frames around the kernels' products and norms."""

import numpy as np

from sprint_bridge.nn.backends.native.operation import Call, Loader, Operation, computes
from sprint_bridge.nn.graph.layers.normalised_lstm import GATE_NORMS, NormalisedLstm
from sprint_bridge.nn.kernels import rows
from sprint_bridge.nn.kernels.epilogue import Epilogue
from sprint_bridge.nn.kernels.reference import sigmoid
from sprint_bridge.util.arrays import Array


@computes(NormalisedLstm)
def normalised_lstm(spec: NormalisedLstm, loader: Loader) -> Operation:
    names = spec.parameters(loader.step.node.input_shape)
    vectors = {name: loader.weight(name) for name in names if not name.startswith("rec/W_")}
    if spec.joins_weights:
        kernel, recurrent = map(
            loader.packed, np.vsplit(loader.weight("rec/W_ff_re"), [-spec.n_out])
        )
    else:
        kernel, recurrent = (loader.packed(loader.weight(n)) for n in ("rec/W_ff", "rec/W_re"))

    def norm(name: str, x: Array) -> Array:
        if name not in spec.norms:
            return x
        shift = Epilogue(vectors.get(f"rec/beta_{name}"))
        return rows.layer_norm(x, spec.epsilon, vectors[f"rec/gamma_{name}"], shift)

    def run(x: Array, call: Call) -> Array:
        bias = Epilogue(vectors.get(spec.bias_name or ""))  # It has one only without a norm.
        projected = norm("input_below", kernel.apply(x, bias, call.pool))
        result = np.empty((len(x), spec.n_out), np.float32)
        hidden, cell = np.zeros((2, spec.n_out), np.float32)
        for frame in range(len(x))[:: -1 if spec.reverse else 1]:
            gates = norm("lstm_in", projected[frame] + norm("state_below", recurrent.apply(hidden)))
            i, g, f, o = map(norm, GATE_NORMS, gates.reshape(4, -1))
            plain_cell = sigmoid(f) * cell + sigmoid(i) * np.tanh(g)
            cell = norm("new_c", plain_cell)
            seen = cell if spec.output_sees_cell_norm else plain_cell
            result[frame] = hidden = norm("new_h", sigmoid(o) * np.tanh(seen))
        return result

    return run
