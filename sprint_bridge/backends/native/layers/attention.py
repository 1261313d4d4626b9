"""Self-attention with relative positions."""

from sprint_bridge.arrays import Array
from sprint_bridge.backends.native.operation import Call, Loader, Operation, computes
from sprint_bridge.graph.layers.attention import RelativePositionalEncoding, SelfAttention
from sprint_bridge.kernels.attention import attend
from sprint_bridge.kernels.library import contiguous


@computes(RelativePositionalEncoding)
def relative_positional_encoding(spec: RelativePositionalEncoding, loader: Loader) -> Operation:
    table = contiguous(spec.fixed_table()) if spec.is_fixed else loader.weight("encoding_matrix")
    return lambda *_: table


@computes(SelfAttention)
def self_attention(spec: SelfAttention, loader: Loader) -> Operation:
    matrix = loader.packed(loader.weight("QKV"))
    norm = loader.input_norm()

    def run(x: Array, call: Call) -> Array:
        projected = matrix.apply(x, pool=call.pool, norm=norm)
        by_head = projected.reshape(len(x), spec.heads, matrix.columns // spec.heads)
        positions = contiguous(call.values[spec.key_shift]) if spec.key_shift else None
        attended = attend(by_head, spec.key_dim, positions, spec.left_only, call.pool)
        return attended.reshape(len(x), spec.heads * spec.value_dim)

    return run
