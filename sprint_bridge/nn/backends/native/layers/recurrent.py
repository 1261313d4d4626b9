"""LSTMs."""

import numpy as np

from sprint_bridge.nn.backends.native.operation import Call, Loader, Operation, computes
from sprint_bridge.nn.backends.native.plan import LstmGroup
from sprint_bridge.nn.graph.layers.recurrent import LSTM_WEIGHTS, Lstm
from sprint_bridge.nn.kernels.library import contiguous
from sprint_bridge.nn.kernels.lstm import PackedLstm
from sprint_bridge.nn.kernels.threads import run_all
from sprint_bridge.util.arrays import Array


@computes(LstmGroup)
def lstm_group(spec: LstmGroup, loader: Loader) -> Operation:
    lstms = [_packed(loader.of(step)) for step in spec.lstms]
    ends = np.cumsum([step.shape.dim for step in spec.lstms])

    def run(x: Array, call: Call) -> Array:
        x = contiguous(x)
        joined = np.empty((len(x), ends[-1]), np.float32)
        parts = np.hsplit(joined, ends[:-1])
        threads = call.pool.threads
        share = max(threads // len(lstms), 1)
        run_all(
            lambda index: lstms[index].apply(x, share, parts[index]), range(len(lstms)), threads
        )
        return joined

    return run


def _packed(loader: Loader) -> PackedLstm:
    spec = loader.step.spec
    assert isinstance(spec, Lstm)
    kernel, recurrent, bias = map(loader.weight, LSTM_WEIGHTS)
    return PackedLstm(kernel, recurrent, bias, spec.reverse, loader.precision)
