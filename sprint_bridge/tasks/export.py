"""Writes a model in another form, and checks that against the live one."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from sprint_bridge.arrays import Array
from sprint_bridge.data.frame_rate import at_input_rate
from sprint_bridge.data.segment import Segment
from sprint_bridge.engine.returnn_copy import returnn_checkpoint, write_returnn_checkpoint
from sprint_bridge.errors import ConfigError, DataError
from sprint_bridge.extras import require_extra
from sprint_bridge.formats.atomic import written_aside
from sprint_bridge.formats.checkpoint import Checkpoint, Position, read_checkpoint, write_checkpoint
from sprint_bridge.formats.lazy import read_all
from sprint_bridge.formats.prior import read_log_prior
from sprint_bridge.graph.computation import Computation
from sprint_bridge.graph.demands import input_needs
from sprint_bridge.graph.graph import Graph
from sprint_bridge.graph.weights import in_our_layout
from sprint_bridge.scoring.loading import Model
from sprint_bridge.scoring.scorer import Scorer
from sprint_bridge.tasks.inputs import new_output
from sprint_bridge.tasks.models import AcousticModel, found_model, scorer_of

_CHECKED_LENGTHS = (37, 120)
_TOLERANCE = 2e-3

_Scoring: TypeAlias = Callable[[Segment], Array]


def export(
    model: AcousticModel,
    output: str | os.PathLike[str],
    *,
    repeat: bool = False,
    force: bool = False,
) -> float:
    """Writes `.onnx`, our `.h5`, RETURNN's files for `.index`, or without an ending a SavedModel.

    Returns the largest difference from the live model's log posteriors, at two lengths.
    With `repeat`, an ONNX network that shortens time repeats its outputs to the input's rate.
    """
    path, found = new_output(output, force), found_model(model)
    if path.suffix not in (".onnx", ".h5", ".index", "", ".savedmodel"):
        raise ConfigError(
            f"{path} must end in .onnx, .h5 or .index, or have none for a SavedModel."
        )
    if repeat and path.suffix != ".onnx":
        raise ConfigError("--repeat is for exports to .onnx. Leave it out.")
    if path.suffix == ".onnx":
        require_extra("onnx", "Export to ONNX")
    if found.settings.scorer.precision != "float32":
        raise ConfigError("Exports are in float32. Leave `scorer_precision` out.")
    if found.settings.transform is not None:
        raise ConfigError("`segment_transform` is Python code, which an export cannot hold.")
    live = scorer_of(model)
    if path.suffix == ".index":
        converted = returnn_checkpoint(_converted(found, live, {}), found.graph)
        largest = _largest_difference(live, _scoring(found, found.graph, converted, path), path)
        write_returnn_checkpoint(path, converted)
        return largest
    with written_aside(path) as aside:
        exported = _write(found, live, aside, path.suffix)
        if repeat:
            from sprint_bridge.formats.onnx_repeat import repeat_outputs

            run = repeat_outputs(aside)
            return _largest_difference(live, lambda segment: run(segment.features), path, repeat)
        return _largest_difference(live, exported, path)


def _largest_difference(
    live: Scorer, exported: _Scoring, path: Path, repeat: bool = False
) -> float:
    random, largest = np.random.default_rng(0), 0.0
    for frames in _CHECKED_LENGTHS:
        segment = _random_segment(live.computation, frames, random)
        expected, actual = _scores(live, segment), exported(segment)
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
    shape = (frames, graph.input_dim // graph.frontend.window)
    features = random.normal(0, graph.frontend.input_stddev, shape).astype(np.float32)
    for need in input_needs(computation):
        time = () if need.stream.by_segment else (need.output_frames(frames),)
        if need.stream.sparse:
            inputs[need.key] = random.integers(need.stream.dim, size=time)
        else:
            inputs[need.key] = random.normal(size=(*time, need.stream.dim))
    return Segment(None, features, inputs)


def _scores(scorer: Scorer, segment: Segment) -> Array:
    return scorer.log_posteriors(segment) if scorer.gives_posteriors else scorer.outputs(segment)


def _scoring(model: Model, graph: Graph, checkpoint: Checkpoint, path: Path) -> _Scoring:
    return functools.partial(_scores, Scorer(Model(model.settings, graph, checkpoint, path)))


def _converted(model: Model, live: Scorer, description: dict[str, Any]) -> Checkpoint:
    """Returns the model in our layout, also with the weights that only training uses."""
    source, prior_file = model.checkpoint, model.settings.scorer.prior_file
    stored = in_our_layout(source, model.graph) if source else {}
    return Checkpoint(
        description,
        stored | read_all(model.weights(live.computation)),
        source.position if source and source.position.finished else Position(0),
        read_log_prior(prior_file, live.output_dim) if prior_file else live.stored_log_prior,
        history=source.history if source else {},
    )


def _write(model: Model, live: Scorer, path: Path, ending: str) -> _Scoring:
    """Returns a function that scores with the file that was written."""
    from sprint_bridge.backends.tensorflow import export as export_graph
    from sprint_bridge.backends.tensorflow.scope import ComputeOptions
    from sprint_bridge.backends.tensorflow.scoring import loaded_network

    network = loaded_network(
        model.graph, model.weights, ComputeOptions("onnx" if ending == ".onnx" else "keras")
    )
    if ending != ".h5":
        write = export_graph.write_onnx if ending == ".onnx" else export_graph.write_saved_model
        run = write(network, path)
        return lambda segment: run(segment.features)
    write_checkpoint(path, _converted(model, live, network.describe()))
    stored = read_checkpoint(path)
    graph = Graph.from_description(stored.description or {})
    # A network with the config's own code in it still needs that config.
    return _scoring(model, model.graph if model.graph.needs_config else graph, stored, path)
