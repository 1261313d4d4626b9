"""The part of a graph that a job runs, with every shape and parameter known."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sprint_bridge.nn.graph.graph import FEATURES, Graph, input_key
from sprint_bridge.nn.graph.layers.attention import SelfAttention
from sprint_bridge.nn.graph.layers.dense import Linear
from sprint_bridge.nn.graph.node import Node, layer_error, read_node
from sprint_bridge.nn.graph.rewriting import sources_of, target_layer
from sprint_bridge.nn.graph.shape import Content, LayerError, Shape
from sprint_bridge.nn.graph.spec import LAYER_CLASSES, LayerContext, Observation, Parameter, Probe
from sprint_bridge.nn.graph.timing import LengthRule, Timing
from sprint_bridge.util.errors import ConfigError, SegmentError
from sprint_bridge.util.limits import MAX_SCORED_ATTENTION_FRAMES, MAX_TRAINED_ATTENTION_FRAMES


class NeedsTensorFlow(LayerError):  # noqa: N818 - the config may well be right
    """A layer holds a user's own code, and no probe was given to run it."""


def _no_probe(*_: Any) -> Observation:
    raise NeedsTensorFlow("it is the config's own code, which needs TensorFlow")


class Computation:
    """Checked nodes in the order of computation, from named inputs to named outputs.

    Attributes:
        outputs: the graph's output; for training also each layer with a loss.
        inputs: the shape of each stream that the nodes read, by its key.
        shapes: those of layers and inputs, by the names that `from` gives them.
        parameters: by their names in a checkpoint.
    """

    def __init__(self, graph: Graph, training: bool, probe: Probe = _no_probe) -> None:
        self.graph = graph
        self.outputs = graph.outputs(training)
        self.segment_timing = Timing().then(
            LengthRule(offset=1 - graph.preprocessing.context_window)
        )
        self.shapes = {name: self._input_shape(name) for name in (FEATURES, f"data:{FEATURES}")}
        self.inputs = {FEATURES: self.shapes[FEATURES]}
        self._training = training
        self.nodes: list[Node] = []
        self.parameters: dict[str, Parameter] = {}
        for name in graph.order(self.outputs, training):
            try:
                self._add(self._node(name, probe))
            except NeedsTensorFlow:
                raise NeedsTensorFlow(f"layer `{name}` is the config's own code") from None
            except ConfigError as error:
                raise layer_error(name, graph.layers[name]["class"], error) from error

    @property
    def uses_context(self) -> bool:
        """Whether a frame's output depends on other frames, or on which segment it is from."""
        by_segment = any(shape.time_axis is None for shape in self.inputs.values())
        return by_segment or any(node.spec.uses_context(node.input_shape) for node in self.nodes)

    @property
    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: parameter.shape for name, parameter in self.parameters.items()}

    def output_shape(self, layer: str) -> Shape:
        """Returns a layer as losses and scores see it: [time, all other axes]."""
        shape = self.shapes[layer]
        sizes = [size for size in shape.sizes if size is not None]
        content = shape.content if len(sizes) == 1 else Content.VALUES
        return replace(shape, sizes=(None, math.prod(sizes)), content=content)

    def output_frames(self, layer: str, frames: int) -> int:
        """Returns how many frames that is for a segment of `frames`, which they never exceed."""
        if (shape := self.shapes[layer]).time_axis is None:
            return 1
        with_context = frames + self.graph.preprocessing.context_window - 1
        return min(int(shape.timing.frames(with_context)), frames)

    def require_only_features(self, reason: str) -> None:
        if others := self.inputs.keys() - {FEATURES}:
            raise ConfigError(
                f"Layer `{self.outputs[0]}` needs the input `{min(others)}`, but {reason}. Choose "
                "another by `forward_output_layer`, or decode with `rasr-config recognize`."
            )

    def check_length(self, frames: int, title: str) -> None:
        timings = {n.shape.timing for n in self.nodes if isinstance(n.spec, SelfAttention)}
        limit = MAX_TRAINED_ATTENTION_FRAMES if self._training else MAX_SCORED_ATTENTION_FRAMES
        if any(timing.frames(frames) > limit for timing in timings):
            raise SegmentError(
                f"{title} has {frames} frames, but self-attention takes at most {limit} after "
                f"subsampling. Split it{', or set `chunking`' if self._training else ''}.",
                "too long",
            )

    def _node(self, name: str, probe: Probe) -> Node:
        layer = self.graph.layers[name]
        for source in sources_of(layer):
            if source not in self.shapes:
                self.shapes[source] = self.inputs[input_key(source)] = self._input_shape(source)
        if LAYER_CLASSES.get(layer["class"]) is Linear and layer.get("n_out") is None:
            layer = layer | {"n_out": self._size_from_target(layer, probe)}
        context = LayerContext(
            kind=layer["class"],
            sources=tuple(self.shapes[source] for source in sources_of(layer)),
            out_type=layer["out_type"] if isinstance(layer.get("out_type"), Mapping) else {},
            shapes=self.shapes,
            segment_timing=self.segment_timing,
            behavior_version=self.graph.behavior_version,
            namespace=self.graph.namespace,
            probe=probe,
            training=self._training,
        )
        return read_node(name, layer, context)

    def _add(self, node: Node) -> None:
        for name, parameter in node.parameters().items():
            is_trained = parameter.is_trained and node.trainable
            first = self.parameters.setdefault(name, replace(parameter, is_trained=is_trained))
            if first.shape != parameter.shape:
                raise LayerError(
                    f"`reuse_params` gives shape {first.shape}, but it needs {parameter.shape}."
                )
        self.nodes.append(node)
        self.shapes[node.name] = node.shape

    def _input_shape(self, source: str) -> Shape:
        key = input_key(source)
        if (stream := self.graph.streams.get(key)) is None:
            raise LayerError(f"it reads `{source}`, which `extern_data` or `num_outputs` lacks.")
        size, classes = (1, stream.dim) if stream.sparse else (stream.dim, None)
        if stream.by_segment:
            return Shape((size,), classes=classes)
        # Only the features come with the frames of `context_window`.
        timing = Timing() if key == FEATURES else self.segment_timing
        return Shape((None, size), timing, classes=classes)

    def _size_from_target(self, layer: Mapping[str, Any], probe: Probe) -> int:
        if name := target_layer(layer):
            # Outside training that layer does not run, and its inputs must not count as ours.
            shape = Computation(replace(self.graph, output=name), False, probe).shapes[name]
            return shape.classes or shape.dim
        target = layer.get("target") or ""
        if target not in self.graph.streams:
            raise LayerError(
                "its size is unknown. Give it `n_out`, or a `target` that `num_outputs` "
                f"describes{f' (`{target}` is not there)' if target else ''}."
            )
        blank = 1 if str(layer.get("loss")).lower() == "ctc" else 0
        return self.graph.streams[target].dim + blank
