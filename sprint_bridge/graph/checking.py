"""Finds, before the first step, what would stop a later stage of training."""

from sprint_bridge.config.settings import Settings
from sprint_bridge.data.batching import Batcher
from sprint_bridge.errors import ConfigError
from sprint_bridge.graph.computation import Computation
from sprint_bridge.graph.demands import batch_layout
from sprint_bridge.graph.returnn_weights import to_returnn
from sprint_bridge.graph.spec import Probe
from sprint_bridge.graph.stages import NetworkStages


def check_stages(
    stages: NetworkStages, settings: Settings, first_epoch: int, probe: Probe
) -> Computation:
    """Checks each network from `first_epoch` to the last, and returns the last."""
    computation = _checked(stages, settings, first_epoch, probe)
    for epoch in range(first_epoch + 1, settings.loading.last_epoch + 1):
        try:
            if stages.graph(epoch) != computation.graph or stages.overrides(epoch):
                computation = _checked(stages, settings, epoch, probe)
        except ConfigError as error:
            raise ConfigError(f"In the network of epoch {epoch}: {error}") from error
        if not stages.may_change_after(epoch):
            break
    return computation


def _checked(stages: NetworkStages, settings: Settings, epoch: int, probe: Probe) -> Computation:
    computation = Computation(stages.graph(epoch), training=True, probe=probe)
    limits = settings.for_stage(stages.overrides(epoch)).data.train_batches
    Batcher(limits, batch_layout(computation))  # It refuses unfit chunks.
    if settings.saving.for_returnn:
        try:
            to_returnn(computation, {})
        except ConfigError as error:
            raise ConfigError(f"{error} Set `save_returnn_checkpoints = False`.") from error
    return computation
