"""Gives a new learner its first weights."""

from sprint_bridge.backends.tensorflow.losses import RUNNING_PRIOR
from sprint_bridge.config.checkpoints import LoadSettings
from sprint_bridge.engine.learner import Learner
from sprint_bridge.engine.plan import Plan
from sprint_bridge.formats.checkpoint import Checkpoint
from sprint_bridge.graph.weights import in_our_layout, preloaded, require_all, take_fitting
from sprint_bridge.log import log


def load_start(learner: Learner, plan: Plan, settings: LoadSettings, is_new_stage: bool) -> None:
    """`is_new_stage` says that the checkpoint's epoch had another network, as in pretraining."""
    network, checkpoint = learner.network, plan.checkpoint
    if checkpoint is not None and is_new_stage:
        carry_over(learner, checkpoint)
    elif checkpoint is not None:
        weights = in_our_layout(checkpoint, network.graph)
        shapes = {n: s for n, s in network.shapes.items() if n in weights or RUNNING_PRIOR not in n}
        take = take_fitting if plan.takes_what_fits else require_all
        network.assign(take(weights, shapes, plan.path))
        if plan.continues and not learner.restore(checkpoint.optimizer):
            log.info("%s holds no state of this optimiser, which starts afresh.", plan.path)
    if checkpoint is not None and plan.continues:
        learner.step = checkpoint.position.step
        return
    for preload in settings.preloads:
        if preload.for_training:
            network.assign(preloaded(preload, network.graph, network.shapes))


def carry_over(learner: Learner, checkpoint: Checkpoint) -> None:
    """Keeps the weights that still fit when the network changes between epochs."""
    network = learner.network
    weights = in_our_layout(checkpoint, network.graph)
    shapes = network.shapes
    network.assign({n: w for n, w in weights.items() if shapes.get(n) == w.shape})
    learner.restore(checkpoint.optimizer)
    learner.step = checkpoint.position.step
