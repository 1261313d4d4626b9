"""Takes an encoder apart between its transformer layers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from typing_extensions import override

from sprint_bridge.nn.config.network import Stream
from sprint_bridge.nn.frontends.front_end import FrontEnd
from sprint_bridge.nn.graph.graph import FEATURES, Graph
from sprint_bridge.nn.graph.rewriting import Layers, reading
from sprint_bridge.nn.io.lazy import LazyWeights
from sprint_bridge.nn.pretrained.builder import PREFIX
from sprint_bridge.nn.pretrained.model import Pretrained

_TRANSFORMER_LAYER = re.compile(rf"{PREFIX}level(\d+)/")
_FOR_TRAINING = ("trainable", "learning_rate_scale", "dropout", "dropout_noise_shape")


@dataclass(frozen=True)
class UpperLayers(Pretrained):
    """The end of an encoder. Its features are the outputs of the layers below, [T, input_dim]."""

    input_dim: int = 0

    @property
    @override
    def graph(self) -> Graph:
        streams = {FEATURES: Stream(self.input_dim, sparse=False)}
        return replace(super().graph, streams=streams, front_end=None)


def encoder_of(name: str, front_end: FrontEnd, layers: Layers, weights: LazyWeights) -> Pretrained:
    """Takes the encoder out of a whole model, without the options that it was trained with."""
    own = {
        layer_name: {key: value for key, value in layer.items() if key not in _FOR_TRAINING}
        if _number(layer_name)
        else layer
        for layer_name, layer in layers.items()
        if layer_name.startswith(PREFIX) and layer_name != f"{PREFIX}ctc"
    }
    return Pretrained(name, front_end, own, _weights_of(weights, own), output=list(own)[-1])


def depth_of(encoder: Pretrained) -> int:
    """Returns its number of transformer layers."""
    return max(map(_number, encoder.layers))


def shortened(encoder: Pretrained, depth: int) -> Pretrained:
    """Keeps the first `depth` transformer layers, and any layer norm that ends the encoder."""
    layers = {name: layer for name, layer in encoder.layers.items() if _number(name) <= depth}
    last, end = _output_of(encoder, depth_of(encoder)), _output_of(encoder, depth)
    output = end if encoder.output == last else encoder.output
    return _with_layers(encoder, reading(layers, end, instead_of=last), output)


def lower_layers(encoder: Pretrained, depth: int) -> Pretrained:
    """Ends right after transformer layer `depth`, which is at least 1."""
    names = list(encoder.layers)
    output = _output_of(encoder, depth)
    layers = {name: encoder.layers[name] for name in names[: names.index(output) + 1]}
    return _with_layers(encoder, layers, output)


def upper_layers(encoder: Pretrained, depth: int) -> UpperLayers:
    """Returns all that `lower_layers` leaves out."""
    lower = lower_layers(encoder, depth)
    layers = {name: layer for name, layer in encoder.layers.items() if name not in lower.layers}
    return UpperLayers(
        encoder.name,
        encoder.front_end,
        reading(layers, FEATURES, instead_of=lower.output),
        _weights_of(encoder.weights, layers),
        encoder.output,
        input_dim=lower.output_dim,
    )


def side_by_side(encoder: Pretrained, depths: Sequence[int]) -> Pretrained:
    """Gives the outputs of several transformer layers in one pass, [T, len(depths) * D]."""
    return joining(lower_layers(encoder, max(depths)), [_output_of(encoder, d) for d in depths])


def joining(encoder: Pretrained, layers: Sequence[str]) -> Pretrained:
    """Gives the outputs of these layers, [T, len(layers) * D]."""
    name, joined = f"{PREFIX}joined", {"class": "copy", "from": list(layers)}
    return replace(encoder, layers=encoder.layers | {name: joined}, output=name)


def _number(layer: str) -> int:
    """Is 0 for what lies before or after the transformer layers."""
    found = _TRANSFORMER_LAYER.match(layer)
    return int(found[1]) if found else 0


def _output_of(encoder: Pretrained, depth: int) -> str:
    return [name for name in encoder.layers if _number(name) == depth][-1]


def _with_layers(encoder: Pretrained, layers: Layers, output: str) -> Pretrained:
    weights = _weights_of(encoder.weights, layers)
    return replace(encoder, layers=layers, weights=weights, output=output)


def _weights_of(weights: LazyWeights, layers: Layers) -> LazyWeights:
    return {name: w for name, w in weights.items() if name.rpartition("/")[0] in layers}
