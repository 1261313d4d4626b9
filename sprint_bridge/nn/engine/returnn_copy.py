"""A checkpoint once more, as RETURNN would have written it."""

from pathlib import Path

import numpy as np

from sprint_bridge.nn.graph.computation import Computation, NeedsTensorFlow
from sprint_bridge.nn.graph.graph import Graph
from sprint_bridge.nn.graph.returnn_weights import to_returnn
from sprint_bridge.nn.io.checkpoint import Checkpoint
from sprint_bridge.nn.io.tf_checkpoint_files import write_tf_checkpoint
from sprint_bridge.util.arrays import Weights


def returnn_checkpoint(checkpoint: Checkpoint, graph: Graph) -> Checkpoint:
    """Returns what `open_checkpoint` would give for the copy. Raises if there can be none."""
    try:
        computation = Computation(graph, training=True)
    except NeedsTensorFlow:
        from sprint_bridge.nn.backends.tensorflow.probe import probe

        computation = Computation(graph, training=True, probe=probe)
    return Checkpoint(None, to_returnn(computation, checkpoint.weights), checkpoint.position)


def write_returnn_checkpoint(path: Path, converted: Checkpoint, retry_seconds: float = 0.0) -> None:
    """Writes the three files that have `path`'s name with their own endings."""
    step: Weights = {"global_step": np.array(converted.position.step, np.int64)}
    write_tf_checkpoint(path.with_suffix(""), dict(converted.weights) | step, retry_seconds)
