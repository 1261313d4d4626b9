"""Pretrained encoders in int8, against ONNX Runtime and CTranslate2. All get the same features."""

import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.scoring import made
from benchmarks.timing import Work, measure
from sprint_bridge import api
from sprint_bridge.util.arrays import Array

WHISPER = "openai/whisper-base"
WAV2VEC2 = "facebook/wav2vec2-base-960h"
FRAMES = 1000

os.environ["USE_HUB_KERNELS"] = "0"  # transformers would fetch code from the hub.


def features_of(dimension: int) -> Array:
    return np.random.default_rng(0).normal(0, 0.5, (FRAMES, dimension)).astype(np.float32)


def their_input(name: str) -> Array:
    return features_of(80).T[None].copy() if name == WHISPER else features_of(160).reshape(1, -1)


def our_encoder(checkpoint: Path) -> Work:
    model = api.AcousticModel(checkpoint, options="log_verbosity:0,scorer_precision:int8")
    return partial(model.outputs, features_of(model.input_dim))


def onnx_encoder(model: Path, name: str, threads: int) -> Work:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options)
    return partial(session.run, None, {"data": their_input(name)})


def ctranslate2_encoder(folder: Path, threads: int) -> Work:
    # The package's front would import PyTorch, and be charged for its memory.
    import sys

    sys.modules.update(dict.fromkeys(("torch", "transformers")))  # type: ignore[arg-type]
    import ctranslate2

    model = ctranslate2.models.Whisper(str(folder), compute_type="int8", intra_threads=threads)
    features = their_input(WHISPER)
    return lambda: model.encode(ctranslate2.StorageView.from_array(features))


def write_onnx(name: str, path: Path) -> None:
    """PyTorch's export, for exactly `FRAMES` frames."""
    import torch
    import transformers

    model: Any = transformers.AutoModel.from_pretrained(name, attn_implementation="eager").eval()
    if name == WHISPER:
        model = model.encoder
        model.config.max_source_positions = FRAMES // 2
        positions = model.embed_positions.weight[: FRAMES // 2]
        model.embed_positions = torch.nn.Embedding.from_pretrained(positions)
    else:
        torch.nn.utils.parametrize.remove_parametrizations(
            model.encoder.pos_conv_embed.conv, "weight"
        )
    sample = torch.from_numpy(their_input(name))
    with torch.no_grad():
        torch.onnx.export(model, (sample,), path, input_names=["data"], dynamo=False)


def write_quantised(model: Path, operators: list[str], path: Path) -> None:
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(model, path, op_types_to_quantize=operators)


def write_ctranslate2(folder: Path) -> None:
    import ctranslate2

    converter = ctranslate2.converters.TransformersConverter(WHISPER)
    converter.convert(str(folder), quantization="int8")


def compare(name: str, folder: Path, threads: int, rounds: int) -> None:
    stem = name.partition("/")[2]
    checkpoint = made(folder / f"{stem}.h5", lambda path: api.load_encoder(name).save(path))
    makers = {"int8": partial(our_encoder, checkpoint)}
    exported = made(folder / f"{stem}.onnx", partial(write_onnx, name))
    for operators in (["MatMul"], ["MatMul", "Conv"]):
        path = folder / f"{stem}.{'.'.join(operators)}.onnx"
        made(path, partial(write_quantised, exported, operators))
        makers[f"ONNX Runtime, int8 {' and '.join(operators)}"] = partial(
            onnx_encoder, path, name, threads
        )
    if name == WHISPER:
        converted = made(folder / f"{stem}.ctranslate2", write_ctranslate2)
        makers["CTranslate2, int8"] = partial(ctranslate2_encoder, converted, threads)
    results = measure(makers, rounds)
    fastest = min(result.seconds for peer, result in results.items() if peer != "int8")
    print(f"{stem}, {FRAMES} frames, {threads} threads:")
    for contestant, result in results.items():
        ratio = f"; ratio {fastest / result.seconds:.2f}" if contestant == "int8" else ""
        speed = FRAMES / result.seconds
        print(f"  {contestant}: {speed:.0f} frames/s, peak {result.megabytes} MB{ratio}")
