"""Converts wav2vec 2.0 (Baevski and others, 2020), and its relatives HuBERT, XLS-R and MMS."""

from dataclasses import dataclass

import numpy as np

from sprint_bridge.nn.config.options import Options
from sprint_bridge.nn.frontends.waveform import Waveform
from sprint_bridge.nn.graph.graph import FEATURES
from sprint_bridge.nn.io.lazy import LazyArray
from sprint_bridge.nn.pretrained.builder import (
    TORCH_EPSILON,
    NetworkBuilder,
    activation,
    layer_count,
)
from sprint_bridge.nn.pretrained.files import PretrainedFiles
from sprint_bridge.nn.pretrained.model import Pretrained
from sprint_bridge.nn.pretrained.vocabulary import read_vocabulary
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import ConfigError

MODEL_TYPES = ("wav2vec2", "hubert")
# 40 s, which is longer than what these models were trained on.
_MAX_FRAMES = 2000
_POSITIONS = "encoder.pos_conv_embed.conv"


@dataclass(frozen=True)
class Variant:
    """What config.json says that the weights' shapes do not. Defaults are those of transformers."""

    strides: tuple[int, ...]
    has_conv_bias: bool
    normalises_each_conv: bool  # over the channels; else only the first, over time
    conv_activation: str
    normalises_features: bool
    position_groups: int
    num_layers: int
    heads: int
    activation: str
    epsilon: float
    normalises_first: bool  # the "stable layer norm"
    has_adapters: bool

    @classmethod
    def read(cls, config: Options) -> "Variant":
        for key in ("add_adapter", "conv_pos_batch_norm"):
            if config.flag(key):
                raise config.wrong(key, "false, as that variant is not supported")
        strides = config.items("conv_stride") or [5, 2, 2, 2, 2, 2, 2]
        if not all(isinstance(stride, int) and stride > 0 for stride in strides):
            raise config.wrong("conv_stride", "a list of positive numbers")
        is_hubert = config.get("model_type") == "hubert"
        normalises_first = config.flag("do_stable_layer_norm")
        return cls(
            strides=tuple(strides),
            has_conv_bias=config.flag("conv_bias"),
            normalises_each_conv=(
                config.choice("feat_extract_norm", ("group", "layer"), "group") == "layer"
            ),
            conv_activation=activation(config, "feat_extract_activation"),
            normalises_features=not is_hubert or config.flag("feat_proj_layer_norm", True),
            position_groups=config.integer("num_conv_pos_embedding_groups", 16, 1),
            num_layers=config.integer("num_hidden_layers", 12, 1),
            heads=config.integer("num_attention_heads", 12, 1),
            activation=activation(config, "hidden_act"),
            epsilon=config.number("layer_norm_eps", TORCH_EPSILON, 0),
            normalises_first=normalises_first,
            has_adapters=normalises_first and config.has("adapter_attn_dim"),
        )


def convert_encoder(
    source: PretrainedFiles, config: Options, num_layers: int | None, language: str | None
) -> Pretrained:
    variant = Variant.read(config)
    front_end = _front_end(source)
    num_layers = layer_count(num_layers, variant.num_layers, source.name)
    net = _builder(source, config, language)
    x = _encoder(net, variant, num_layers)
    return Pretrained(source.name, front_end, net.layers, net.weights, output=x)


def convert_ctc_model(source: PretrainedFiles, config: Options, language: str | None) -> Pretrained:
    variant = Variant.read(config)
    front_end = _front_end(source)
    vocabulary = read_vocabulary(source, config, language)
    net = _builder(source, config, language)
    x = net.linear("ctc", _encoder(net, variant, variant.num_layers), "lm_head", "softmax")
    vocabulary = vocabulary.with_size(net.layers[x]["n_out"])
    layers = net.layers | {"output": {"class": "copy", "from": [x]}}
    return Pretrained(source.name, front_end, layers, net.weights, "output", vocabulary)


def _front_end(source: PretrainedFiles) -> Waveform:
    audio = source.audio_options()
    return Waveform(audio.integer("sampling_rate", 16000, 100), audio.flag("do_normalize", True))


def _builder(source: PretrainedFiles, config: Options, language: str | None) -> NetworkBuilder:
    """A language's file replaces the adapters and the head."""
    adapters = {}
    if language and config.has("adapter_attn_dim"):
        adapters = source.adapter(language)
    elif language:
        raise ConfigError(f"{source.name} has no adapters for languages. Leave `language` out.")
    prefix = f"{config.get('model_type')}."
    parts = (source.weights(), adapters)
    tensors = {name.removeprefix(prefix): array for part in parts for name, array in part.items()}
    return NetworkBuilder(tensors, source.name)


def _encoder(net: NetworkBuilder, variant: Variant, num_layers: int) -> str:
    x = _convolutions(net, variant)
    if variant.normalises_features:
        x = net.norm("projection_norm", x, "feature_projection.layer_norm", variant.epsilon)
    x = _with_positions(net, variant, net.linear("projection", x, "feature_projection.projection"))
    if not variant.normalises_first:
        x = net.norm("norm", x, "encoder.layer_norm", variant.epsilon)
    for index in range(num_layers):
        x = _transformer_layer(net, variant, index, x)
    if variant.normalises_first:
        x = net.norm("norm", x, "encoder.layer_norm", variant.epsilon)
    return x


def _convolutions(net: NetworkBuilder, variant: Variant) -> str:
    x = net.layer("frames", FEATURES, "split_dims", {}, axis="F", dims=[-1, 1])
    x = net.layer("samples", x, "merge_dims", {}, axes=["T", "static:0"])
    for index, stride in enumerate(variant.strides):
        name = f"conv{index + 1}"
        module = f"feature_extractor.conv_layers.{index}"
        x = net.conv(name, x, f"{module}.conv", variant.has_conv_bias, strides=stride)
        if variant.normalises_each_conv or index == 0:
            over_time = not variant.normalises_each_conv
            x = net.norm(f"{name}_norm", x, f"{module}.layer_norm", TORCH_EPSILON, over_time)
        x = net.layer(f"{name}_activation", x, "activation", {}, activation=variant.conv_activation)
    for layer in net.layers.values():  # The authors do not fine-tune these either.
        layer["trainable"] = False
    return x


def _with_positions(net: NetworkBuilder, variant: Variant, x: str) -> str:
    """Folds the weight norm into the filters. PyTorch has had two names for its parts."""
    names = ("weight_g", "weight_v")
    if f"{_POSITIONS}.weight_g" not in net.tensors:
        names = ("parametrizations.weight.original0", "parametrizations.weight.original1")
    length, direction = (net.tensor(f"{_POSITIONS}.{name}", 3) for name in names)

    def filters() -> Array:
        values = direction.read()
        norms = np.sqrt(np.square(values).sum((0, 1), np.float64, keepdims=True))
        return np.asarray(values * (length.read() / norms).astype(np.float32))

    net.tensors[f"{_POSITIONS}.weight"] = LazyArray(direction.shape, filters)
    taps = direction.shape[-1]
    y = net.pad("positions_pad", x, taps // 2, (taps - 1) // 2)
    y = net.conv(
        "positions",
        y,
        _POSITIONS,
        groups=variant.position_groups,
        activation=variant.conv_activation,
    )
    return net.add("positions_sum", y, x)


def _transformer_layer(net: NetworkBuilder, variant: Variant, index: int, x: str) -> str:
    name = f"level{index + 1}"  # Checkpoints store these names.
    module = f"encoder.layers.{index}"

    def attention(y: str) -> str:
        return net.attention(
            f"{name}/attention", y, f"{module}.attention", variant.heads, _MAX_FRAMES
        )

    def feed_forward(y: str) -> str:
        dense = f"{module}.feed_forward"
        y = net.linear(f"{name}/linear1", y, f"{dense}.intermediate_dense", variant.activation)
        return net.linear(f"{name}/linear2", y, f"{dense}.output_dense")

    for number, part, norm in ((1, attention, "layer_norm"), (2, feed_forward, "final_layer_norm")):
        if variant.normalises_first:
            y = net.norm(f"{name}/norm{number}", x, f"{module}.{norm}", variant.epsilon)
            x = net.add(f"{name}/sum{number}", part(y), x)
        else:
            y = net.add(f"{name}/sum{number}", part(x), x)
            x = net.norm(f"{name}/norm{number}", y, f"{module}.{norm}", variant.epsilon)
    if not variant.has_adapters:
        return x
    y = net.norm(f"{name}/norm3", x, f"{module}.adapter_layer.norm", TORCH_EPSILON)
    y = net.linear(f"{name}/adapter1", y, f"{module}.adapter_layer.linear_1", "relu")
    y = net.linear(f"{name}/adapter2", y, f"{module}.adapter_layer.linear_2")
    return net.add(f"{name}/sum3", y, x)
