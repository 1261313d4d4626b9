"""Writes a model in another form, and checks that against the live one."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np

from sprint_bridge.arrays import Array
from sprint_bridge.data.segment import Segment
from sprint_bridge.errors import ConfigError, DataError
from sprint_bridge.extras import require_extra
from sprint_bridge.formats.atomic import written_aside
from sprint_bridge.formats.checkpoint import Checkpoint, Position, read_checkpoint, write_checkpoint
from sprint_bridge.formats.prior import read_log_prior
from sprint_bridge.graph.graph import Graph
from sprint_bridge.graph.weights import in_our_layout
from sprint_bridge.scoring.loading import Model
from sprint_bridge.scoring.scorer import Scorer
from sprint_bridge.tasks.inputs import new_output
from sprint_bridge.tasks.models import AcousticModel, found_model, scorer_of

_CHECKED_LENGTHS = (37, 120)
_TOLERANCE = 2e-3


def export(model: AcousticModel, output: str | os.PathLike[str], *, force: bool = False) -> float:
    """Writes `.onnx`, our `.h5`, or under a name without an ending a SavedModel.

    Returns the largest difference from the live model's log posteriors, at two lengths.
    """
    path, found = new_output(output, force), found_model(model)
    if path.suffix not in (".onnx", ".h5", "", ".savedmodel"):
        raise ConfigError(f"{path} must end in .onnx or .h5, or have no ending for a SavedModel.")
    if path.suffix == ".onnx":
        require_extra("onnx", "Export to ONNX")
    if found.settings.scorer.precision != "float32":
        raise ConfigError("Exports are in float32. Leave `scorer_precision` out.")
    if found.settings.transform is not None:
        raise ConfigError("`segment_transform` is Python code, which an export cannot hold.")
    live = scorer_of(model)
    with written_aside(path) as aside:
        run = _write(found, live, aside, path.suffix)
        random, graph, largest = np.random.default_rng(0), found.graph, 0.0
        for frames in _CHECKED_LENGTHS:
            shape = (frames, graph.input_dim // graph.frontend.window)
            features = random.normal(0, graph.frontend.input_stddev, shape).astype(np.float32)
            expected, actual = _scores(live, features), run(features)
            same_shape = actual.shape == expected.shape
            difference = float(np.abs(actual - expected).max()) if same_shape else np.inf
            if not difference <= _TOLERANCE:
                raise DataError(
                    f"The export differs from the live model by {difference:.3g} at {frames} "
                    f"frames, so {path} was not written."
                )
            largest = max(largest, difference)
    return largest


def _scores(scorer: Scorer, features: Array) -> Array:
    score = scorer.log_posteriors if scorer.gives_posteriors else scorer.outputs
    return score(Segment(None, features))


def _write(model: Model, live: Scorer, path: Path, ending: str) -> Callable[[Array], Array]:
    """Returns a function that scores with the file that was written."""
    from sprint_bridge.backends.tensorflow import export as export_graph
    from sprint_bridge.backends.tensorflow.scope import ComputeOptions
    from sprint_bridge.backends.tensorflow.scoring import loaded_network

    network = loaded_network(
        model.graph, model.weights, ComputeOptions("onnx" if ending == ".onnx" else "keras")
    )
    if ending == ".onnx":
        return export_graph.write_onnx(network, path)
    if ending != ".h5":
        return export_graph.write_saved_model(network, path)
    source, prior_file = model.checkpoint, model.settings.scorer.prior_file
    converted = Checkpoint(
        network.describe(),
        (in_our_layout(source, model.graph) if source else {}) | network.weights(),
        source.position if source and source.position.finished else Position(0),
        read_log_prior(prior_file, live.output_dim) if prior_file else live.stored_log_prior,
        history=source.history if source else {},
    )
    write_checkpoint(path, converted)
    stored = read_checkpoint(path)
    graph = Graph.from_description(stored.description or {})
    # A network with the config's own code in it still needs that config.
    graph = model.graph if model.graph.needs_config else graph
    reloaded = Scorer(Model(model.settings, graph, stored, path))
    return lambda features: _scores(reloaded, features)
