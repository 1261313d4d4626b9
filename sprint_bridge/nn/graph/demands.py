"""What a network's inputs and losses demand of the data."""

import functools
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from sprint_bridge.nn.config.network import Stream
from sprint_bridge.nn.config.settings import Settings
from sprint_bridge.nn.data.appended import AppendedInputs
from sprint_bridge.nn.data.batching import BatchLayout
from sprint_bridge.nn.data.preprocessing import check_input_dim
from sprint_bridge.nn.data.targets import TargetNeed
from sprint_bridge.nn.graph.computation import Computation
from sprint_bridge.nn.graph.graph import FEATURES
from sprint_bridge.nn.graph.layers.dense import Linear
from sprint_bridge.nn.graph.layers.full_sum import FastBw
from sprint_bridge.nn.graph.losses import Loss
from sprint_bridge.nn.graph.node import Node
from sprint_bridge.nn.graph.shape import Shape
from sprint_bridge.util.errors import ConfigError, did_you_mean

_ON_WHOLE_SEGMENTS = ("ctc", "sprint", "fast_bw")


def needs_automata(computation: Computation) -> bool:
    return any(
        isinstance(node.spec, FastBw) or (node.loss is not None and node.loss.kind == "fast_bw")
        for node in computation.nodes
    )


def pool_options(computation: Computation) -> Mapping[str, Any] | None:
    """Returns the network's `sprint_opts`."""
    layers = [computation.graph.layers[node.name] for node in computation.nodes]
    tables = [table for layer in layers for table in (layer, layer.get("loss_opts") or {})]
    given = [table["sprint_opts"] for table in tables if table.get("sprint_opts")]
    if any(options != given[0] for options in given):
        raise ConfigError("The layers give different `sprint_opts`, but share one pool of RASRs.")
    return given[0] if given else None


def input_needs(computation: Computation) -> list[TargetNeed]:
    """Returns the inputs besides the features, which come with a segment as its targets do."""
    return [
        TargetNeed(
            key,
            computation.graph.streams[key],
            functools.partial(computation.output_frames, f"data:{key}"),
        )
        for key in computation.inputs
        if key != FEATURES
    ]


def appended_inputs(settings: Settings, computation: Computation) -> AppendedInputs:
    """Returns those that the settings name, or else all further inputs in alphabetical order.

    A `segment_transform` may take features of any dimension, so beside one they must be named.
    """
    graph = computation.graph
    keys = settings.appended_inputs
    known = graph.streams.keys() - {FEATURES}
    if unknown := [key for key in keys if key not in known]:
        raise ConfigError(
            f"`appended_inputs` names `{unknown[0]}`, which is no stream of `extern_data`."
            f"{did_you_mean(unknown[0], known)}"
        )
    if settings.transform is not None:
        return AppendedInputs({key: graph.streams[key] for key in keys}, None)
    keys = keys or sorted(computation.inputs.keys() - {FEATURES})
    return AppendedInputs({key: graph.streams[key] for key in keys}, graph.feature_dim)


def check_sent_dim(
    settings: Settings, computation: Computation, dim: int, source: str, sent: Collection[str] = ()
) -> None:
    """Refuses a source of frames with `dim` values, and of the streams `sent`, that falls short."""
    if settings.transform is not None:
        return  # It may add any input, and change the dimension.
    graph = computation.graph
    appended = appended_inputs(settings, computation)
    found = appended.found_in(dim, sent)
    if lacking := computation.inputs.keys() - {FEATURES, *sent, *found}:
        widths = [f"{width} of `{key}`" for key, width in appended.widths(sent).items()]
        layout = ", then ".join([f"{graph.feature_dim} features", *widths])
        raise ConfigError(
            f"The network reads `{min(lacking)}`, but {source} sends only features of dimension "
            f"{dim}. Each frame must hold {layout} (`appended_inputs`). "
            "`rasr-config --extra-input` writes a flow that appends them."
        )
    check_input_dim(dim - sum(found.values()), graph.preprocessing, graph.input_dim, source)


def batch_layout(computation: Computation) -> BatchLayout:
    """Raises for a network that cannot be trained."""
    losses = [(node, node.loss) for node in computation.nodes if node.loss]
    if not losses or not any(p.is_trained for p in computation.parameters.values()):
        raise ConfigError("There is nothing to train: no layer has a `loss`, or none has weights.")
    if sum(loss.kind == "sprint" for _, loss in losses) > 1:
        raise ConfigError("Only one layer can have the loss `sprint`.")
    needs = input_needs(computation)
    for node, loss in losses:
        if need := _target_need(computation, node, loss):
            _require_one_rate(node, need, needs)
            needs.append(need)
    whole = needs_automata(computation) or any(x.kind in _ON_WHOLE_SEGMENTS for _, x in losses)
    context = computation.graph.preprocessing.context_window
    joins_frames = not (whole or computation.uses_context or context > 1)
    return BatchLayout(tuple(needs), context, joins_frames, whole)


def _require_one_rate(node: Node, need: TargetNeed, others: list[TargetNeed]) -> None:
    """A batch holds each stream once."""
    for other in others:
        is_framewise = not (need.is_sequence or other.is_sequence)
        if other.key == need.key and is_framewise and other.stride != need.stride:
            raise node.wrong(
                f"it takes one of `{need.key}` in {need.stride} frames, and another layer one in "
                f"{other.stride}. Bring both to one rate, or give each a target of its own."
            )


def _target_need(computation: Computation, node: Node, loss: Loss) -> TargetNeed | None:
    dim = node.shape.dim
    stride = max(int(node.shape.timing.stride), 1)
    frames = functools.partial(computation.output_frames, node.name)
    if loss.kind == "sprint":
        return TargetNeed("classes", Stream(dim, True), frames, stride, is_optional=True)
    if loss.target_layer:
        _check_computed_target(node, loss, computation.shapes[loss.target_layer])
    if loss.target is None or loss.target_layer:
        return None
    is_ctc = loss.kind == "ctc"
    classes = dim - 1 if is_ctc else dim
    stream = computation.graph.streams.get(loss.target, Stream(classes, loss.kind != "mse"))
    if stream.dim != classes:
        blank = ", and CTC needs one more for the blank" if is_ctc else ""
        raise node.wrong(
            f"it has {dim} outputs, but `{loss.target}` has dimension {stream.dim}{blank}. "
            "Change `n_out` or `num_outputs`."
        )
    if loss.kind != "mse" and isinstance(node.spec, Linear) and node.spec.activation == "identity":
        raise node.wrong(f"loss `{loss.kind}` needs probabilities. Use the class `softmax`.")
    stream = replace(stream, by_segment=node.shape.time_axis is None)
    return (
        None if loss.target == FEATURES else TargetNeed(loss.target, stream, frames, stride, is_ctc)
    )


def _check_computed_target(node: Node, loss: Loss, target: Shape) -> None:
    output = node.shape
    if loss.kind == "ctc":
        raise node.wrong("CTC needs its labels from the data, not from a layer.")
    if (target.classes or target.dim) != output.dim:
        raise node.wrong(
            f"it has {output.dim} outputs, but `{loss.target_layer}` has dimension "
            f"{target.classes or target.dim}. Change `n_out` or `out_type`."
        )
    if target.sizes[:-1] != output.sizes[:-1] or target.timing.stride != output.timing.stride:
        raise node.wrong(f"its target `{loss.target_layer}` has other axes or another frame rate.")
