"""Finds, before the first step, what would stop a later stage of training."""

from sprint_bridge.nn.config.settings import Settings
from sprint_bridge.nn.data.batching import Batcher
from sprint_bridge.nn.data.targets import STREAMS_OF_RASR
from sprint_bridge.nn.graph.computation import Computation
from sprint_bridge.nn.graph.demands import batch_layout
from sprint_bridge.nn.graph.preloading import check_frozen_layers, check_scoring_preloads
from sprint_bridge.nn.graph.returnn_weights import to_returnn
from sprint_bridge.nn.graph.spec import Probe
from sprint_bridge.nn.graph.stages import NetworkStages
from sprint_bridge.util.errors import ConfigError, did_you_mean


def check_stages(
    stages: NetworkStages, settings: Settings, first_epoch: int, probe: Probe
) -> Computation:
    """Checks each network from `first_epoch` to the last, and returns the last."""
    computation = _checked(stages, settings, first_epoch, probe)
    streams = _used_streams(computation)
    for epoch in range(first_epoch + 1, settings.loading.last_epoch + 1):
        try:
            if stages.graph(epoch) != computation.graph or stages.overrides(epoch):
                kept = {} if stages.copy_mode(epoch) == "reset" else computation.parameters
                computation = _checked(stages, settings, epoch, probe)
                check_frozen_layers(settings.loading, computation, kept)
                streams |= _used_streams(computation)
        except ConfigError as error:
            raise ConfigError(f"In the network of epoch {epoch}: {error}") from error
        if not stages.may_change_after(epoch):
            break
    for key in sorted(settings.vocabularies.keys() - streams - settings.network.streams.keys()):
        hint = did_you_mean(str(key), streams)
        raise ConfigError(f"`target_vocab` names `{key}`, which is no input or target.{hint}")
    return computation


def _used_streams(computation: Computation) -> set[str]:
    """RASR's count as used, so that one config serves with several losses."""
    return {*STREAMS_OF_RASR, *(need.key for need in batch_layout(computation).needs)}


def _checked(stages: NetworkStages, settings: Settings, epoch: int, probe: Probe) -> Computation:
    computation = Computation(stages.graph(epoch), training=True, probe=probe)
    limits = settings.for_stage(stages.overrides(epoch)).data.train_batches
    Batcher(limits, batch_layout(computation))  # It refuses unfit chunks.
    check_scoring_preloads(settings.loading, computation)
    if settings.saving.for_returnn:
        try:
            to_returnn(computation, {})
        except ConfigError as error:
            raise ConfigError(f"{error} Set `save_returnn_checkpoints = False`.") from error
    return computation
