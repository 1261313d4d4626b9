"""Layer norm, batch norm, and the stored mean."""

import numpy as np

from sprint_bridge.nn.backends.native.operation import Call, Loader, Operation, computes
from sprint_bridge.nn.graph.layers.full_sum import AccumulateMean
from sprint_bridge.nn.graph.layers.normalisation import BatchNorm, LayerNorm
from sprint_bridge.nn.kernels import rows
from sprint_bridge.nn.kernels.library import contiguous
from sprint_bridge.util.arrays import Array


@computes(LayerNorm)
def layer_norm(spec: LayerNorm, loader: Loader) -> Operation:
    gain = loader.weight("scale")
    bias = loader.weight("bias")
    return lambda x, call: rows.layer_norm(x, spec.epsilon, gain, call.epilogue(bias), call.pool)


@computes(BatchNorm)
def batch_norm(spec: BatchNorm, loader: Loader) -> Operation:
    mean, variance = map(loader.weight, ("batch_norm/mean", "batch_norm/variance"))
    gamma = loader.weight("batch_norm/gamma") if spec.gamma_init else 1
    beta = loader.weight("batch_norm/beta") if spec.beta_init else 0

    def gain_and_bias(mean: Array, variance: Array) -> tuple[Array, Array]:
        gain = gamma / np.sqrt(variance + spec.epsilon)
        return contiguous(gain), contiguous(beta - mean * gain)

    def adapted(x: Array) -> tuple[Array, Array]:
        by_row = x.reshape(-1, len(mean))
        return gain_and_bias(
            mean + spec.momentum * (by_row.mean(0, np.float64) - mean),
            variance + spec.momentum * (by_row.var(0, np.float64) - variance),
        )

    stored = gain_and_bias(mean, variance)

    def run(x: Array, call: Call) -> Array:
        gain, bias = adapted(x) if spec.adapts_to_segment and x.size else stored
        return rows.scale(x, gain, call.epilogue(bias), call.pool)

    return run


@computes(AccumulateMean)
def accumulate_mean(spec: AccumulateMean, loader: Loader) -> Operation:
    mean = loader.weight("mean")
    return lambda *_: mean
