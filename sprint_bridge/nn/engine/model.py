"""The model that is being trained, through all stages of its network."""

import contextlib
import gc
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from sprint_bridge.nn.backends.tensorflow.allocator import release_freed_memory
from sprint_bridge.nn.backends.tensorflow.failures import explaining_failures
from sprint_bridge.nn.backends.tensorflow.losses import COUNT_ERRORS
from sprint_bridge.nn.backends.tensorflow.network import Network
from sprint_bridge.nn.backends.tensorflow.probe import probe
from sprint_bridge.nn.config.datasets import PoolSettings
from sprint_bridge.nn.config.settings import Settings
from sprint_bridge.nn.engine.criterion import CriterionPool, HostCriterion
from sprint_bridge.nn.engine.external_step import ExternalStep
from sprint_bridge.nn.engine.metrics import Metrics
from sprint_bridge.nn.engine.preparation import Preparation
from sprint_bridge.nn.engine.replicas import Replicas
from sprint_bridge.nn.engine.sprint_loss import SprintLoss
from sprint_bridge.nn.engine.start_point import StartPoint
from sprint_bridge.nn.engine.step import TrainingStep, Waiting
from sprint_bridge.nn.graph.carry_over import resized_weights
from sprint_bridge.nn.graph.computation import Computation
from sprint_bridge.nn.graph.demands import pool_options
from sprint_bridge.nn.graph.losses import RUNNING_PRIOR
from sprint_bridge.nn.graph.preloading import check_frozen_layers, preloaded
from sprint_bridge.nn.graph.stages import NetworkStages
from sprint_bridge.nn.graph.weights import in_our_layout, require_all, take_fitting
from sprint_bridge.nn.io.checkpoint import Checkpoint, Position
from sprint_bridge.nn.io.lazy import read_all
from sprint_bridge.nn.io.prior import log_normalised, read_log_prior
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import ConfigError, TrainingError, some_of
from sprint_bridge.util.log import log


@dataclass(frozen=True)
class Outside:
    """Where steps get automata and error signals from, and what surrounds their waits."""

    open_pool: Callable[[PoolSettings], CriterionPool] | None
    host: HostCriterion | None
    waiting: Waiting


class StagedModel:
    """Builds each epoch's network with its `settings`, `step` and `preparation`, for the trainer.

    It keeps what outlasts a change of network: weights, prior, speakers and RASR's children.
    """

    def __init__(
        self,
        settings: Settings,
        start: StartPoint,
        stages: NetworkStages,
        replicas: Replicas,
        outside: Outside,
    ) -> None:
        self._settings = settings
        self._stages = stages
        self._replicas = replicas
        self._outside = outside
        self._stage_resources = contextlib.ExitStack()
        self._speakers = start.speakers
        self._log_prior = start.checkpoint.log_prior if start.checkpoint else None
        self._pool: CriterionPool | None = None
        self._build(start.epoch)
        earlier = start.checkpoint if start.continues else None
        self.is_carried_over = False  # whether the weights were trained in another network
        if earlier and earlier.position.epoch < start.epoch and self._changes_at(start.epoch):
            self._carry_over(earlier, start.epoch)
        else:
            self._load(start)

    @property
    def uses_context(self) -> bool:
        preprocessing = self._network.graph.preprocessing
        has_window = max(preprocessing.window, preprocessing.context_window) > 1
        return has_window or self._network.computation.uses_context

    def enter_epoch(self, epoch: int, last: Checkpoint) -> None:
        """Changes the network if `epoch` has another. `last` is the end of the epoch before."""
        if self._changes_at(epoch):
            # The old network goes first, as a GPU may not have room for both.
            self._stage_resources.close()
            del self.step, self._network
            gc.collect()  # TensorFlow's graphs are cycles, and Python cannot see their size.
            self._build(epoch)
            self._carry_over(last, epoch)
            release_freed_memory()

    def score_keys(self, set_names: Iterable[str]) -> list[str]:
        """Returns the names of the scores that an epoch with these sets will have."""
        losses = {node.name: node.loss.kind for node in self._network.nodes if node.loss}
        metrics = Metrics({n: np.ones(2 + (kind in COUNT_ERRORS)) for n, kind in losses.items()})
        return [key for name in set_names for key in metrics.scores(name)]

    def trial_preparation(self) -> Preparation:
        """Returns one that leaves the numbers of the speakers as they are."""
        return self._preparation_with(list(self._speakers))

    def estimate_prior(self, posterior_sum: Array) -> None:
        """A network that is trained for a given prior keeps that one."""
        if len(posterior_sum) > 1 and not self._is_prior_fixed:
            self._log_prior = log_normalised(posterior_sum)

    def checkpoint(self, epoch: int, finished: bool) -> Checkpoint:
        return Checkpoint(
            description=self._network.describe() | {"speakers": self._speakers},
            weights=self._network.weights(),
            position=Position(epoch, finished, self.step.number),
            log_prior=self._log_prior,
            optimizer=self.step.state(),
        )

    def close(self) -> None:
        self._stage_resources.close()
        if self._pool is not None:
            self._pool.close()

    def _changes_at(self, epoch: int) -> bool:
        aspects = (self._stages.graph, self._stages.overrides, self._stages.copy_mode)
        return epoch > 1 and any(of(epoch) != of(epoch - 1) for of in aspects)

    def _build(self, epoch: int) -> None:
        self.settings = self._settings.for_stage(self._stages.overrides(epoch))
        advice = "Make the network smaller, or end other jobs on the device."
        with explaining_failures(TrainingError, lambda: f"making epoch {epoch}'s network", advice):
            with self._replicas.scope():
                graph = self._stages.graph(epoch)
                self._network = Network(graph, self._replicas.compute, True, self.settings.seed)
            self._is_prior_fixed = False
            self._loss = self._sprint_loss()
            self.preparation = self._preparation_with(self._speakers)
            self.step = self._make_step()
        self._stage_resources.callback(self.step.close)

    def _make_step(self) -> TrainingStep:
        outside = self._outside
        options = pool_options(self._network.computation)
        if options and outside.open_pool and not self._pool:
            self._pool = outside.open_pool(PoolSettings.read(options))
        parts = (self.settings, self._network, self._replicas, self._pool)
        if self._loss:
            labelled = self.preparation.with_targets
            host = partial(outside.host.submit, self._loss, labelled) if outside.host else None
            return ExternalStep(*parts, self._loss, outside.waiting, host)
        if outside.host:
            raise ConfigError(
                'RASR computes the criterion in this mode, but no layer has the loss "sprint". '
                "Add `loss:sprint` to `pymod-config`, or change RASR's `target-mode`."
            )
        return TrainingStep(*parts, outside.waiting)

    def _preparation_with(self, speakers: list[str]) -> Preparation:
        return Preparation(
            self.settings,
            self._network.computation,
            speakers=speakers if self._replicas.rank.count == 1 else None,
            alignments=self._loss.alignments if self._loss else None,
        )

    def _sprint_loss(self) -> SprintLoss | None:
        for node in self._network.nodes:
            if node.loss and node.loss.kind == "sprint":
                output = self._network.computation.output_shape(node.name)
                loss = SprintLoss(node.name, node.loss, is_softmax=output.is_distribution)
                if loss.prior_scale and (prior_file := self._settings.scorer.prior_file):
                    self._log_prior = read_log_prior(prior_file, output.dim)
                if loss.prior_scale and self._log_prior is not None:
                    loss.divide_by(self._log_prior)
                    self._is_prior_fixed = True
                return loss
        return None

    def _load(self, start: StartPoint) -> None:
        network = self._network
        checkpoint = start.checkpoint
        loading = self._settings.loading
        preloads = [preload for preload in loading.preloads if preload.for_training]
        loaded = {}
        if checkpoint is not None:
            weights = in_our_layout(checkpoint, network.graph)
            # A model that was trained without the full sum has no running prior yet.
            shapes = {
                name: shape
                for name, shape in network.shapes.items()
                if name in weights or RUNNING_PRIOR not in name
            }
            take = take_fitting if start.takes_what_fits else require_all
            loaded = take(weights, shapes, f"{start.path} (`{start.option}`)")
        for preload in () if start.continues else preloads:
            loaded |= read_all(preloaded(preload, network.graph, network.shapes))
        check_frozen_layers(loading, network.computation, loaded)
        network.assign(loaded)
        if checkpoint is None or not start.continues:
            return
        if preloads and start.option == "load":
            log.warning(
                "Training goes on from `load`, so `preload_from_files` is not applied. Set "
                "`start_epoch = 1` to start a new run from both."
            )
        if not self.step.restore(checkpoint.optimizer, checkpoint.position.step):
            log.info("%s holds no state of this optimiser, which starts afresh.", start.path)

    def _carry_over(self, last: Checkpoint, epoch: int) -> None:
        """Keeps what `copy_param_mode` says, and reports the rest."""
        network = self._network
        mode = self._stages.copy_mode(epoch)
        trained = {} if mode == "reset" else in_our_layout(last, network.graph)
        fitting = {n: w for n, w in trained.items() if network.shapes.get(n) == w.shape}
        resized = {}
        if mode == "subset":
            earlier = Computation(self._stages.graph(epoch - 1), True, probe)
            resized = resized_weights(earlier, trained, network.computation, network.weights())
        network.assign(fitting | resized)
        self.step.restore(last.optimizer if trained else {}, last.position.step)
        self.is_carried_over = True
        for what, names in (
            ("takes a part of", resized),
            ("starts anew with", [n for n in network.shapes if n not in fitting | resized]),
            ("has no use for", [name for name in trained if name not in network.shapes]),
        ):
            if names:
                log.info("The network of epoch %d %s %s.", epoch, what, some_of(names))
