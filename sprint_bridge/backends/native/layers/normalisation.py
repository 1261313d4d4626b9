"""Layer norm, batch norm, and the stored mean."""

import numpy as np

from sprint_bridge.arrays import Array
from sprint_bridge.backends.native.operation import Call, Loader, Operation, computes
from sprint_bridge.graph.layers.full_sum import AccumulateMean
from sprint_bridge.graph.layers.normalisation import BatchNorm, LayerNorm
from sprint_bridge.kernels import rows


@computes(LayerNorm)
def layer_norm(spec: LayerNorm, loader: Loader) -> Operation:
    gain, bias = loader.weight("scale"), loader.weight("bias")
    return lambda x, call: rows.layer_norm(x, spec.epsilon, gain, call.epilogue(bias), call.pool)


@computes(BatchNorm)
def batch_norm(spec: BatchNorm, loader: Loader) -> Operation:
    stored_mean, stored_variance = map(loader.weight, ("batch_norm/mean", "batch_norm/variance"))
    gamma = loader.weight("batch_norm/gamma") if spec.gamma_init else 1
    beta = loader.weight("batch_norm/beta") if spec.beta_init else 0

    def run(x: Array, call: Call) -> Array:
        mean, variance = stored_mean, stored_variance
        if spec.adapts_to_segment and x.size:
            by_row = x.reshape(-1, len(mean))
            mean = mean + spec.momentum * (by_row.mean(0, np.float64) - mean)
            variance = variance + spec.momentum * (by_row.var(0, np.float64) - variance)
        gain = gamma / np.sqrt(variance + spec.epsilon)
        epilogue = call.epilogue(np.asarray(beta - mean * gain, np.float32))
        return rows.scale(x, gain.astype(np.float32), epilogue, call.pool)

    return run


@computes(AccumulateMean)
def accumulate_mean(spec: AccumulateMean, loader: Loader) -> Operation:
    mean = loader.weight("mean")
    return lambda *_: mean
