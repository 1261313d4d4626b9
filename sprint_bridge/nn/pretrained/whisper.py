"""Converts Whisper's encoder (Radford and others, 2022). Its decoder is left out."""

from sprint_bridge.nn.config.options import Options
from sprint_bridge.nn.frontends.whisper_mel import WhisperMel
from sprint_bridge.nn.graph.graph import FEATURES
from sprint_bridge.nn.pretrained.builder import (
    TORCH_EPSILON,
    NetworkBuilder,
    activation,
    layer_count,
)
from sprint_bridge.nn.pretrained.files import PretrainedFiles
from sprint_bridge.nn.pretrained.model import Pretrained


def convert_encoder(source: PretrainedFiles, config: Options, num_layers: int | None) -> Pretrained:
    front_end = _front_end(source, config)
    num_layers = layer_count(num_layers, config.integer("encoder_layers", 4, 1), source.name)
    heads = config.integer("encoder_attention_heads", 6, 1)
    function = activation(config, "activation_function")
    tensors = {name.removeprefix("model."): array for name, array in source.weights().items()}
    net = NetworkBuilder(tensors, source.name)

    x = net.conv("conv1", net.pad("pad1", FEATURES, 1, 1), "encoder.conv1", activation="gelu")
    x = net.conv("conv2", net.pad("pad2", x, 1, 1), "encoder.conv2", activation="gelu", strides=2)
    table = net.tensor("encoder.embed_positions.weight", 2)
    max_frames = table.shape[0]
    x = net.layer(
        "positions", x, "position_embedding", {"W": table}, max_frames=max_frames, trainable=False
    )
    for index in range(num_layers):
        name = f"level{index + 1}"  # Checkpoints store these names.
        module = f"encoder.layers.{index}"
        y = net.norm(f"{name}/norm1", x, f"{module}.self_attn_layer_norm", TORCH_EPSILON)
        y = net.attention(f"{name}/attention", y, f"{module}.self_attn", heads, max_frames)
        x = net.add(f"{name}/sum1", y, x)
        y = net.norm(f"{name}/norm2", x, f"{module}.final_layer_norm", TORCH_EPSILON)
        y = net.linear(f"{name}/linear1", y, f"{module}.fc1", function)
        x = net.add(f"{name}/sum2", net.linear(f"{name}/linear2", y, f"{module}.fc2"), x)
    x = net.norm("norm", x, "encoder.layer_norm", TORCH_EPSILON)
    return Pretrained(source.name, front_end, net.layers, net.weights, output=x)


def _front_end(source: PretrainedFiles, config: Options) -> WhisperMel:
    front_end = WhisperMel(sample_rate=16000, bands=config.integer("num_mel_bins", 80, 1))
    if source.has("preprocessor_config.json") or source.has("processor_config.json"):
        audio = source.audio_options()
        for key, value in {
            "sampling_rate": front_end.sample_rate,
            "hop_length": front_end.frame_samples,
            "n_fft": front_end.window_samples,
        }.items():
            if audio.integer(key, value) != value:
                raise audio.wrong(key, f"{value}, as in all of Whisper's sizes")
    return front_end
