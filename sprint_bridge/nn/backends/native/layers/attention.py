"""Self-attention with relative positions."""

import numpy as np

from sprint_bridge.nn.backends.native.operation import Call, Loader, Operation, computes
from sprint_bridge.nn.graph.layers.attention import RelativePositionalEncoding, SelfAttention
from sprint_bridge.nn.graph.layers.encoders import window_frames
from sprint_bridge.nn.kernels.attention import Fillers, attend
from sprint_bridge.nn.kernels.epilogue import Epilogue
from sprint_bridge.nn.kernels.library import contiguous
from sprint_bridge.util.arrays import Array


@computes(RelativePositionalEncoding)
def relative_positional_encoding(spec: RelativePositionalEncoding, loader: Loader) -> Operation:
    table = contiguous(spec.fixed_table()) if spec.is_fixed else loader.weight("encoding_matrix")
    return lambda *_: table


@computes(SelfAttention)
def self_attention(spec: SelfAttention, loader: Loader) -> Operation:
    matrix = loader.packed(loader.weight("QKV"))
    norm = loader.input_norm()
    epilogue = Epilogue(loader.weight("QKV_bias") if spec.with_bias else None)
    may_round = loader.precision != "float32"
    head_shape = spec.heads, matrix.columns // spec.heads
    stored = matrix.apply(loader.weight("fillers"), epilogue) if spec.fillers else None

    def run(x: Array, call: Call) -> Array:
        projected = matrix.apply(x, epilogue, call.pool, norm)
        by_head = projected.reshape(len(x), *head_shape)
        positions = contiguous(call.values[spec.key_shift]) if spec.key_shift else None
        size = window_frames(len(x), spec.max_frames or len(x) + 1)
        fillers = None
        if stored is not None:
            fillers = Fillers(stored.reshape(-1, *head_shape), spec.filler_weight(len(x)))
        windows = [
            attend(window, spec.key_dim, positions, spec.left_only, call.pool, may_round, fillers)
            for window in np.split(by_head, range(size, len(x), size))
        ]
        attended = windows[0] if len(windows) == 1 else np.concatenate(windows)
        return attended.reshape(len(x), spec.heads * spec.value_dim)

    return run
