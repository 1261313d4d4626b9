"""Finds the LSTM layers that the native kernels can run as one operation. Needs no TensorFlow."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TypeAlias

from sprint_bridge.nn.graph.graph import Graph
from sprint_bridge.nn.graph.layers.recurrent import Lstm
from sprint_bridge.nn.graph.node import Node

# LSTMs of one size that read the same input, such as two directions.
NodeGroup: TypeAlias = list[Node]
NodeStack: TypeAlias = list[NodeGroup]


def runs_backwards(node: Node) -> bool:
    return isinstance(node.spec, Lstm) and node.spec.reverse


def lstm_groups(nodes: Sequence[Node]) -> list[NodeGroup]:
    groups = defaultdict(list)
    for node in nodes:
        if isinstance(node.spec, Lstm):
            key = node.sources, node.dropout, node.elementwise_dropout, node.shape.dim
            groups[key].append(node)
    return list(groups.values())


def lstm_stacks(graph: Graph, nodes: Sequence[Node]) -> list[NodeStack]:
    """Joins groups wherever nothing but the next one needs a group's outputs."""
    readers = defaultdict(set)
    for node in nodes:
        for name in graph.dependencies(node.name, training=True):
            readers[name].add(node.name)

    def feeds_only(below: NodeGroup, above: NodeGroup) -> bool:
        return (
            sorted(above[0].sources) == sorted(node.name for node in below)
            and not (above[0].dropout and above[0].elementwise_dropout)
            and all(
                readers[node.name] == {reader.name for reader in above}
                and not (node.loss or node.name == graph.output)
                and node.batch_norm is None
                # Frozen groups stay apart, so that their gradient is never computed.
                and node.trainable == above[0].trainable
                for node in below
            )
        )

    stacks: list[NodeStack] = []
    for group in lstm_groups(nodes):
        stack = next((stack for stack in stacks if feeds_only(stack[-1], group)), None)
        if stack is None:
            stacks.append([group])
        else:
            stack[-1].sort(key=lambda node: group[0].sources.index(node.name))
            stack.append(group)
    return stacks
