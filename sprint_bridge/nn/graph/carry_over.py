"""What `copy_param_mode` subset keeps of a weight whose shape changes between two stages."""

import itertools
from collections.abc import Sequence

import numpy as np

from sprint_bridge.nn.graph.computation import Computation
from sprint_bridge.nn.graph.layers.attention import SelfAttention
from sprint_bridge.nn.graph.layers.dense import Linear
from sprint_bridge.nn.graph.layers.recurrent import Lstm
from sprint_bridge.nn.graph.node import Node
from sprint_bridge.util.arrays import Array, Weights

# For each axis of a parameter, the sizes of its blocks: one for each source, gate or head.
Blocks = Sequence[Sequence[int]]


def resized_weights(
    old: Computation, trained: Weights, new: Computation, fresh: Weights
) -> Weights:
    """Returns the `fresh` weights whose shape has changed, with the start of each of their blocks
    replaced by the start of that block in the `trained` weight."""
    old_blocks = _all_blocks(old)
    new_blocks = _all_blocks(new)
    return {
        name: _pasted(trained[name], old_blocks[name], values, new_blocks[name])
        for name, values in fresh.items()
        if name in trained
        and trained[name].shape == old.weight_shapes.get(name) != values.shape
        and trained[name].ndim == values.ndim
    }


def _all_blocks(computation: Computation) -> dict[str, Blocks]:
    shapes = computation.weight_shapes
    blocks: dict[str, Blocks] = {name: [[size] for size in shapes[name]] for name in shapes}
    for node in computation.nodes:
        for name, split in _blocks(node, computation).items():
            if tuple(map(sum, split)) == shapes.get(node.path(name)):
                blocks[node.path(name)] = split
    return blocks


def _blocks(node: Node, computation: Computation) -> dict[str, Blocks]:
    spec = node.spec
    sources = [computation.shapes[source].dim for source in node.sources]
    if isinstance(spec, Linear):
        return {"W": [sources, [spec.n_out]]}
    if isinstance(spec, Lstm):
        gates = [spec.n_out] * 4
        return {
            "kernel": [sources, gates],
            "recurrent_kernel": [[spec.n_out], gates],
            "bias": [gates],
        }
    if isinstance(spec, SelfAttention):
        return {"QKV": [[sum(sources)], [spec.key_dim, spec.key_dim, spec.value_dim] * spec.heads]}
    return {}


def _pasted(old: Array, old_blocks: Blocks, fresh: Array, new_blocks: Blocks) -> Array:
    pairs = [_matching(*axis) for axis in zip(old_blocks, new_blocks, strict=True)]
    result = fresh.copy()
    result[np.ix_(*(new for _, new in pairs))] = old[np.ix_(*(kept for kept, _ in pairs))]
    return result


def _matching(old: Sequence[int], new: Sequence[int]) -> tuple[list[int], list[int]]:
    """Returns the indices along one axis that carry over, in the old weight and in the new."""
    if len(old) != len(new):
        old = [sum(old)]
        new = [sum(new)]
    sizes = list(map(min, old, new))

    def indices(blocks: Sequence[int]) -> list[int]:
        starts = itertools.accumulate(blocks, initial=0)
        return [start + i for start, size in zip(starts, sizes, strict=False) for i in range(size)]

    return indices(old), indices(new)
