"""Writes a model in another form, and checks that against the live one."""

import functools
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import numpy as np

from sprint_bridge.nn.data.frame_rate import at_input_rate
from sprint_bridge.nn.data.segment import Segment
from sprint_bridge.nn.engine.returnn_copy import returnn_checkpoint, write_returnn_checkpoint
from sprint_bridge.nn.graph.computation import Computation
from sprint_bridge.nn.graph.demands import input_needs
from sprint_bridge.nn.graph.graph import Graph
from sprint_bridge.nn.io.checkpoint import Checkpoint, read_checkpoint
from sprint_bridge.nn.io.onnx_file import refuse_onnx
from sprint_bridge.nn.scoring.loading import ModelSource
from sprint_bridge.nn.scoring.model import AcousticModel
from sprint_bridge.nn.scoring.scorer import Scorer
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.atomic import written_aside
from sprint_bridge.util.errors import ConfigError, DataError
from sprint_bridge.util.extras import require_extra
from sprint_bridge.util.outputs import new_output

_CHECKED_LENGTHS = (37, 120)
_TOLERANCE = 2e-3

_Scoring: TypeAlias = Callable[[Segment], Array]


def export(
    model: AcousticModel,
    output: str | os.PathLike[str],
    *,
    repeat: bool | None = None,
    force: bool = False,
) -> float:
    """Writes `.onnx`, our `.h5`, RETURNN's files for `.index`, or without an ending a SavedModel.

    Returns the largest difference from the live model's log posteriors in float32, at two lengths.
    With `repeat`, a network that shortens time repeats its outputs to the input's rate. That is
    the default for a hybrid in ONNX, as RASR's HMM counts frames.
    """
    refuse_onnx(str(model))
    path = new_output(output, force)
    if path.suffix not in (".onnx", ".h5", ".index", "", ".savedmodel"):
        raise ConfigError(
            f"{path} must end in .onnx, .h5 or .index, or have none for a SavedModel."
        )
    if repeat and path.suffix in (".h5", ".index"):
        raise ConfigError("--repeat is for ONNX and SavedModels. Leave it out.")
    if path.suffix == ".onnx":
        require_extra("onnx", "Export to ONNX")
    if model.settings.scorer.precision not in ("", "float32"):
        raise ConfigError("Exports are in float32. Leave `scorer_precision` out.")
    model.settings.refuse_idle("prior_scale", "on an export, as only a search applies the prior")
    if model.settings.transform is not None:
        raise ConfigError("`segment_transform` is Python code, which an export cannot hold.")
    live = Scorer(replace(model.source, settings=model.settings.in_float32()))
    if path.suffix == ".index":
        converted = returnn_checkpoint(model.as_checkpoint(), model.graph)
        largest = _largest_difference(live, _scoring(model, model.graph, converted, path), path)
        write_returnn_checkpoint(path, converted)
        return largest
    if repeat is None:
        repeat = path.suffix == ".onnx" and model.needs_input_rate
    with written_aside(path) as aside:
        return _largest_difference(live, _write(model, aside, path.suffix, repeat), path, repeat)


def _largest_difference(
    live: Scorer, exported: _Scoring, path: Path, repeat: bool = False
) -> float:
    random = np.random.default_rng(0)
    largest = 0.0
    for frames in _CHECKED_LENGTHS:
        segment = _random_segment(live.computation, frames, random)
        expected = _scores(live, segment)
        actual = exported(segment)
        expected = at_input_rate(expected, frames) if repeat else expected
        same_shape = actual.shape == expected.shape
        difference = float(np.abs(actual - expected).max()) if same_shape else np.inf
        if not difference <= _TOLERANCE:
            raise DataError(
                f"The export differs from the live model by {difference:.3g} at {frames} "
                f"frames, so {path} was not written."
            )
        largest = max(largest, difference)
    return largest


def _random_segment(computation: Computation, frames: int, random: np.random.Generator) -> Segment:
    graph = computation.graph
    inputs: dict[str, Array] = {}
    shape = (frames, graph.feature_dim)
    features = random.normal(0, graph.preprocessing.input_stddev, shape).astype(np.float32)
    for need in input_needs(computation):
        time = () if need.stream.by_segment else (need.output_frames(frames),)
        if need.stream.sparse:
            inputs[need.key] = random.integers(need.stream.dim, size=time)
        else:
            inputs[need.key] = random.normal(size=(*time, need.stream.dim))
    return Segment(None, features, inputs)


def _scores(scorer: Scorer, segment: Segment) -> Array:
    return scorer.log_posteriors(segment) if scorer.gives_posteriors else scorer.outputs(segment)


def _scoring(model: AcousticModel, graph: Graph, checkpoint: Checkpoint, path: Path) -> _Scoring:
    source = ModelSource(model.settings.in_float32(), graph, checkpoint, path)
    return functools.partial(_scores, Scorer(source))


def _write(model: AcousticModel, path: Path, ending: str, repeat: bool) -> _Scoring:
    """Returns a function that scores with the file that was written."""
    if ending == ".h5":
        model.save(path)
        stored = read_checkpoint(path)
        graph = Graph.from_description(stored.description or {})
        return _scoring(model, model.graph if model.needs_code else graph, stored, path)

    from sprint_bridge.nn.backends.tensorflow import export as export_graph
    from sprint_bridge.nn.backends.tensorflow.devices import set_up
    from sprint_bridge.nn.backends.tensorflow.scope import ComputeOptions
    from sprint_bridge.nn.backends.tensorflow.scoring import loaded_network

    set_up(model.settings.in_float32().device)  # Left alone, a GPU would round to TF32.
    options = ComputeOptions("onnx" if ending == ".onnx" else "keras")
    network = loaded_network(model.graph, model.source.weights, options)
    write = export_graph.write_onnx if ending == ".onnx" else export_graph.write_saved_model
    run = write(network, path, repeat)
    return lambda segment: run(segment.features)
