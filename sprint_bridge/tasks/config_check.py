"""Tries a config as training would, for `doctor`, which runs this in a process of its own."""

import math
import sys

from sprint_bridge.config.settings import Settings
from sprint_bridge.data.targets import load_vocabularies
from sprint_bridge.errors import BridgeError
from sprint_bridge.formats.prior import read_log_prior
from sprint_bridge.graph.stages import NetworkStages
from sprint_bridge.log import printable


def report(path: str) -> None:
    """Prints a line for each doubt and then a summary, or exits with the first error."""
    try:
        settings = Settings(path)
        settings.check_for_training()
        settings.training_set(), settings.evaluation_sets()
        stages = NetworkStages(settings.network, {}, load_vocabularies(settings.vocabularies))
        graph = stages.graph(stages.pretrain_epoch_count + 1)
        graph.nodes(training=True)

        from sprint_bridge.backends.tensorflow.network import Network
        from sprint_bridge.backends.tensorflow.scope import ComputeOptions
        from sprint_bridge.engine.demands import batch_layout

        network = Network(graph, ComputeOptions(), training=True)
        batch_layout(network)
        if settings.scorer.prior_file:
            read_log_prior(settings.scorer.prior_file, network.sample(graph.output).dim)
    except BridgeError as error:
        sys.exit(printable(str(error)))
    parameters = sum(math.prod(shape) for shape in network.shapes.values())
    for line in (
        *settings.misspellings(),
        f"{len(network.nodes)} layers, {parameters:,} parameters",
    ):
        print(printable(line))
