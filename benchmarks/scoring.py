"""Scoring against ONNX Runtime. The files of each model are made once, in a folder."""

import json
import logging
from collections.abc import Callable, Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import sprint_bridge
from benchmarks.networks import CLASSES, INPUTS, blstm_config, conformer_config, write_onnx_blstm
from benchmarks.timing import Work, measure
from sprint_bridge.util.arrays import Array

BLSTM = (6, 512, INPUTS, CLASSES)  # layers, units a direction
CONFORMER = (12, 512)  # blocks, width
PEERS = {"float32": "float32", "float16": "float32", "int8": "int8"}


def features_of(frames: int) -> Array:
    return np.random.default_rng(0).normal(size=(frames, INPUTS)).astype(np.float32)


def our_scorer(checkpoint: Path, precision: str, frames: int) -> Work:
    """Goes through the calls that RASR makes."""
    options = f"load:{checkpoint},prior_scale:0,log_verbosity:0,scorer_precision:{precision}"
    scorer = sprint_bridge.init(sprint_unit="PythonFeatureScorer", config=options)
    scorer.init(input_dim=INPUTS, output_dim=CLASSES)
    features = features_of(frames)

    def score() -> None:
        scorer.reset(num_frames=0)
        for time, feature in enumerate(features):
            scorer.add_feature(feature=feature, time=time)
        scorer.compute(num_frames=frames)
        for time in range(frames):
            scorer.get_scores(time=time)

    return score


def onnx_scorer(model: Path, threads: int, frames: int) -> Work:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = onnxruntime.InferenceSession(model, options)
    data, *lengths = session.get_inputs()
    feed = {data.name: np.expand_dims(features_of(frames), int(data.shape[1] == 1))}
    feed |= {given.name: np.array([frames], np.int32) for given in lengths}
    return partial(session.run, None, feed)


def made(path: Path, write: Callable[[Path], object]) -> Path:
    if not path.exists():
        write(path)
    return path


def export(config: Mapping[str, Any], path: Path) -> None:
    from sprint_bridge import api

    (source := path.with_suffix(".json")).write_text(json.dumps(config))
    api.export(api.AcousticModel(source, options="allow_random_model_init:1,log_verbosity:0"), path)


def at_both_precisions(model: Path) -> dict[str, Path]:
    from onnxruntime.quantization import quantize_dynamic

    logging.getLogger().setLevel(logging.ERROR)
    # Its integer convolutions are slower than its float ones.
    quantise = partial(quantize_dynamic, model, op_types_to_quantize=["MatMul", "LSTM"])
    return {"float32": model, "int8": made(model.with_suffix(".int8.onnx"), quantise)}


def compare(
    checkpoint: Path,
    exports: Mapping[str, Path],
    frames: int,
    threads: int,
    rounds: int,
    precisions: Collection[str] = PEERS,
) -> None:
    """Each of our precisions meets the fastest of the `exports` in ONNX Runtime."""
    makers = {
        precision: partial(our_scorer, checkpoint, precision, frames) for precision in precisions
    }
    for name, model in exports.items():
        for precision, path in at_both_precisions(model).items():
            if precision in map(PEERS.get, precisions):
                makers[f"{name} {precision}"] = partial(onnx_scorer, path, threads, frames)
    results = measure(makers, rounds)
    print(f"{checkpoint.stem}, {frames} frames, {threads} threads:")
    for name, result in results.items():
        line = f"  {name}: {frames / result.seconds:.0f} frames/s, peak {result.megabytes} MB"
        if name in PEERS:
            fastest = min(results[f"{peer} {PEERS[name]}"].seconds for peer in exports)
            line += f"; ratio {fastest / result.seconds:.2f}"
        print(line)


def our_blstm(folder: Path) -> Path:
    return made(folder / "blstm.h5", partial(export, blstm_config(*BLSTM)))


def our_conformer(folder: Path, ending: str = ".h5") -> Path:
    return made(folder / f"conformer{ending}", partial(export, conformer_config(*CONFORMER)))


def compare_blstm(
    folder: Path, threads: int, rounds: int, precisions: Collection[str] = PEERS
) -> None:
    peer = made(folder / "blstm.onnx", lambda path: write_onnx_blstm(path, *BLSTM))
    compare(our_blstm(folder), {"ONNX Runtime": peer}, 1000, threads, rounds, precisions)


def torch_conformer(folder: Path) -> Path:
    def write(path: Path) -> None:
        from benchmarks.torch_conformer import write_onnx

        write_onnx(path, *CONFORMER)

    return made(folder / "torch.onnx", write)


def compare_conformer(folder: Path, threads: int, rounds: int) -> None:
    exports = {
        "ONNX Runtime, our export,": our_conformer(folder, ".onnx"),
        "ONNX Runtime, PyTorch's export,": torch_conformer(folder),
    }
    compare(our_conformer(folder), exports, 999, threads, rounds)


def show_growth(folder: Path, threads: int, rounds: int) -> None:
    """Time and memory at ten times the length."""
    for checkpoint in (our_blstm(folder), our_conformer(folder)):
        for precision in ("float32", "int8"):
            for frames in (999, 9990):
                make = partial(our_scorer, checkpoint, precision, frames)
                result = measure({"ours": make}, min(rounds, 3))["ours"]
                cost = f"{1e3 * result.seconds / frames:.2f} ms a frame, peak {result.megabytes} MB"
                print(f"{checkpoint.stem}, {precision}, {frames} frames: {cost}")
