"""Builds the step of an epoch's network, and gives the network its first weights."""

from sprint_bridge.arrays import Array
from sprint_bridge.backends.tensorflow.network import Network
from sprint_bridge.config.checkpoints import LoadSettings
from sprint_bridge.config.settings import Settings
from sprint_bridge.engine.criterion import CriterionPool
from sprint_bridge.engine.external_step import ExternalStep
from sprint_bridge.engine.replicas import Replicas
from sprint_bridge.engine.sprint_loss import SprintLoss
from sprint_bridge.engine.start_point import StartPoint
from sprint_bridge.engine.step import Step
from sprint_bridge.formats.checkpoint import Checkpoint
from sprint_bridge.formats.lazy import read_all
from sprint_bridge.formats.prior import read_log_prior
from sprint_bridge.graph.losses import RUNNING_PRIOR
from sprint_bridge.graph.weights import in_our_layout, preloaded, require_all, take_fitting


def make_step(
    settings: Settings,
    network: Network,
    replicas: Replicas,
    pool: CriterionPool | None,
    log_prior: Array | None,
) -> Step:
    """`log_prior` is the model's so far, which the loss `sprint` may divide by."""
    for node in network.nodes:
        if node.loss and node.loss.kind == "sprint":
            output = network.computation.output_shape(node.name)
            loss = SprintLoss(node.name, node.loss, is_softmax=output.is_distribution)
            if loss.prior_scale and settings.scorer.prior_file:
                log_prior = read_log_prior(settings.scorer.prior_file, output.dim)
            if loss.prior_scale and log_prior is not None:
                loss.divide_by(log_prior)
            return ExternalStep(settings, network, replicas, pool, loss)
    return Step(settings, network, replicas, pool)


def load_weights(network: Network, start: StartPoint, settings: LoadSettings) -> None:
    """Takes the start point's weights and, unless training goes on, `preload_from_files`."""
    if start.checkpoint is not None:
        weights = in_our_layout(start.checkpoint, network.graph)
        shapes = {n: s for n, s in network.shapes.items() if n in weights or RUNNING_PRIOR not in n}
        take = take_fitting if start.takes_what_fits else require_all
        network.assign(take(weights, shapes, f"{start.path} (`{start.option}`)"))
    for preload in settings.preloads:
        if preload.for_training and not start.continues:
            network.assign(read_all(preloaded(preload, network.graph, network.shapes)))


def carry_over(network: Network, checkpoint: Checkpoint) -> None:
    """Keeps the weights that still fit when the network changes between epochs."""
    weights, shapes = in_our_layout(checkpoint, network.graph), network.shapes
    network.assign({n: w for n, w in weights.items() if shapes.get(n) == w.shape})
