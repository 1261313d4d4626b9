"""Tries a config as training would, without data."""

import math

from sprint_bridge.nn.config.datasets import PoolSettings
from sprint_bridge.nn.config.settings import ConfigSource, Settings
from sprint_bridge.nn.data.targets import load_vocabularies
from sprint_bridge.nn.graph.checking import check_stages
from sprint_bridge.nn.graph.demands import pool_options
from sprint_bridge.nn.graph.shape import Shape
from sprint_bridge.nn.graph.spec import LayerSpec, Observation
from sprint_bridge.nn.graph.stages import NetworkStages
from sprint_bridge.nn.io.prior import read_log_prior
from sprint_bridge.nn.scoring.naming import Overrides, as_overrides
from sprint_bridge.util.log import ensure_logging, log


def check(config: ConfigSource, *, options: Overrides = None) -> str:
    """Tries every stage of a config for training, and returns a summary of the last.

    No data is opened, and TensorFlow is only imported to run the config's own layers.
    """
    ensure_logging()
    settings = Settings(config, as_overrides(options))
    settings.check_for_training()
    for doubt in settings.misspellings():
        log.warning("%s", doubt)
    settings.training_set()
    settings.evaluation_sets()

    def probe(spec: LayerSpec, sources: tuple[Shape, ...]) -> Observation:
        from sprint_bridge.nn.backends.tensorflow import devices, probe

        devices.set_up(settings.device)  # A training that follows could no longer do that.
        return probe.probe(spec, sources)

    stages = NetworkStages(settings.network, {}, load_vocabularies(settings.vocabularies))
    last = check_stages(stages, settings, 1, probe)
    if pool := pool_options(last):
        PoolSettings.read(pool)
    if settings.scorer.prior_file:
        read_log_prior(settings.scorer.prior_file, last.output_shape(last.outputs[0]).dim)
    parameters = sum(math.prod(shape) for shape in last.weight_shapes.values())
    return f"{len(last.nodes)} layers, {parameters:,} parameters"
