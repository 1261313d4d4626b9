"""What a network's losses demand of the data."""

import functools
from collections.abc import Mapping
from typing import Any

from sprint_bridge.backends.tensorflow.network import Network
from sprint_bridge.config.network import Stream
from sprint_bridge.data.batching import BatchLayout
from sprint_bridge.data.targets import TargetNeed
from sprint_bridge.errors import ConfigError
from sprint_bridge.graph.graph import Loss, Node

_ON_WHOLE_SEGMENTS = ("ctc", "sprint", "fast_bw")


def needs_automata(network: Network) -> bool:
    return any("fast_bw" in (node.kind, node.loss and node.loss.kind) for node in network.nodes)


def helper_options(network: Network) -> Mapping[str, Any] | None:
    """Returns the network's `sprint_opts`."""
    tables = [t for node in network.nodes for t in (node.options, node.loss and node.loss.options)]
    given = [table["sprint_opts"] for table in tables if table and table.get("sprint_opts")]
    if any(options != given[0] for options in given):
        raise ConfigError("The layers give different `sprint_opts`, but share one pool of RASRs.")
    return given[0] if given else None


def batch_layout(network: Network) -> BatchLayout:
    losses = [(node, node.loss) for node in network.nodes if node.loss]
    if not losses or not network.trainable:
        raise ConfigError("There is nothing to train: no layer has a `loss`, or none has weights.")
    if sum(loss.kind == "sprint" for _, loss in losses) > 1:
        raise ConfigError("Only one layer can have the loss `sprint`.")
    needs = tuple(need for node, loss in losses if (need := _need(network, node, loss)))
    whole = needs_automata(network) or any(loss.kind in _ON_WHOLE_SEGMENTS for _, loss in losses)
    context = network.graph.frontend.context_window
    return BatchLayout(needs, context, not (whole or network.uses_context or context > 1), whole)


def _need(network: Network, node: Node, loss: Loss) -> TargetNeed | None:
    sample = network.sample(node.name)
    frames = functools.partial(network.output_frames, node.name)
    stride = max(int(sample.timing.stride), 1)
    if loss.kind == "sprint":
        return TargetNeed("classes", Stream(sample.dim, True), frames, stride, is_optional=True)
    if loss.target is None:
        return None
    is_ctc = loss.kind == "ctc"
    stream = network.graph.streams.get(loss.target, Stream(sample.dim - is_ctc, loss.kind != "mse"))
    if sample.dim != stream.dim + is_ctc:
        raise node.wrong(
            f"it has {sample.dim} outputs, but `{loss.target}` has dimension {stream.dim}"
            f"{', and CTC needs one more for the blank' * is_ctc}. Change `n_out` or `num_outputs`."
        )
    if loss.kind != "mse" and node.kind == "linear" and not node.options.get("activation"):
        raise node.wrong(f"loss `{loss.kind}` needs probabilities. Use the class `softmax`.")
    return (
        None if loss.target == "data" else TargetNeed(loss.target, stream, frames, stride, is_ctc)
    )
