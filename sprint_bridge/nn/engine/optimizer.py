"""Accumulation, noise, clipping and the update, in RETURNN's order and with its formulas.

The rules are TensorFlow's fused kernels. Keras's optimisers differ from RETURNN's in Nadam and
RMSprop, and would sum the gradients over the replicas a second time.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from sprint_bridge.nn.backends.tensorflow.framework import Tensor, tf
from sprint_bridge.nn.backends.tensorflow.network import Network
from sprint_bridge.nn.config.python_config import user_code
from sprint_bridge.nn.config.update import UpdateSettings
from sprint_bridge.nn.engine.replicas import Replicas
from sprint_bridge.util.arrays import Array, Weights
from sprint_bridge.util.errors import ConfigError

_SLOTS = {
    "gradientdescent": (),
    "momentum": ("velocity",),
    **dict.fromkeys(("adam", "nadam", "kerasnadam"), ("m", "v")),
    "adadelta": ("squares", "update_squares"),
    "adagrad": ("squares",),
    "rmsprop": ("mean_square", "velocity"),
}
_SUM = "gradient_sum"
_NOISE_SALT = 2**40


class Optimizer:
    """Changes a network's weights by the gradients that its `TrainingStep` has found finite."""

    def __init__(self, settings: UpdateSettings, network: Network, replicas: Replicas) -> None:
        self._settings = settings
        self._network = network
        self._replicas = replicas
        slots = list(_SLOTS[settings.rule])
        if settings.accumulate_steps > 1:
            slots.append(_SUM)
        initial = {
            "mean_square": 1.0,
            "squares": settings.parameters.get("initial_accumulator_value"),
        }
        with replicas.scope():
            self._slots = {
                f"{slot}/{name}": tf.Variable(
                    np.full(network.shapes[name], initial.get(slot) or 0.0, np.float32), False
                )
                for slot in slots
                for name in network.trainable
            }
        self._rate_scales = {
            name: node.learning_rate_scale
            for node in network.nodes
            if node.owner == node.name and node.learning_rate_scale != 1
            for name in node.parameters()
        }
        self._updates = 0
        self._momentum_product = 1.0

    def factors(self, rate: float, step: int) -> Array:
        """Returns whether batch number `step` ends a sum of gradients, its rate, and the terms of
        the rule that depend only on the number of updates."""
        terms = []
        given = self._settings.parameters
        number = self._updates + 1
        if self._settings.rule == "kerasnadam":
            now = self._momentum(number)
            then = self._momentum(number + 1)
            product = self._momentum_product * now
            terms = [(1 - now) / (1 - product), then / (1 - product * then)]
            terms.append(1 - given["beta2"] ** number)
        elif "beta1" in given:
            terms = [given["beta1"] ** number, given["beta2"] ** number]
        rate = self._rate_at(step, rate) * self._settings.rate_multiplier
        return np.array([self._is_due(step), rate, *terms], np.float32)

    def update(
        self,
        gradients: Sequence[Tensor],
        norm: Tensor,
        statistics: Mapping[str, Tensor],
        factors: Tensor,
        seed: Tensor,
    ) -> None:
        """Takes a batch's gradients, their global `norm` and the layers' new `statistics`.

        It runs inside a traced function, and `count` must follow whenever it has run.
        """
        for name, value in statistics.items():
            for copy in self._replicas.copies(self._network.variables[name]):
                copy.assign(value)
        is_due, *terms = tf.unstack(factors)
        take = partial(self._take, gradients, norm, terms, seed)
        if self._settings.accumulate_steps == 1:
            take(is_due=True)
        else:
            tf.cond(is_due > 0, partial(take, is_due=True), partial(take, is_due=False))

    def count(self, step: int) -> None:
        """Notes that `update` has run for batch number `step`."""
        if self._is_due(step):
            self._updates += 1
            if self._settings.rule == "kerasnadam":
                self._momentum_product *= self._momentum(self._updates)

    def state(self) -> Weights:
        state = {name: np.array(slot.numpy()) for name, slot in self._slots.items()}
        counters = np.array([self._updates, self._momentum_product], np.float64)
        return state | {self._settings.rule: counters}

    def restore(self, state: Weights) -> bool:
        """Takes the state if it is of this rule and these variables, and says whether it was."""
        needed = [name for name in self._slots if not name.startswith(_SUM)]
        if self._settings.rule not in state or any(
            name not in state or state[name].shape != self._slots[name].shape for name in needed
        ):
            return False
        for name in self._slots.keys() & state.keys():
            self._slots[name].assign(state[name])
        updates, self._momentum_product = state[self._settings.rule].tolist()
        self._updates = int(updates)
        return True

    def _rate_at(self, step: int, epoch_rate: float) -> float:
        """Applies `dynamic_learning_rate`, whose functions are written for tensors."""
        if self._settings.dynamic_rate is None:
            return epoch_rate
        with user_code("`dynamic_learning_rate`"), tf.device("CPU"):
            number = tf.constant(step, tf.int64)
            rate = float(
                self._settings.dynamic_rate(
                    network=SimpleNamespace(global_train_step=number),
                    global_train_step=number,
                    learning_rate=tf.constant(epoch_rate, tf.float32),
                )
            )
        if not 0 <= rate < np.inf:
            raise ConfigError(f"`dynamic_learning_rate` gives the rate {rate} at step {step}.")
        return rate

    def _is_due(self, step: int) -> bool:
        return (step + 1) % self._settings.accumulate_steps == 0

    def _momentum(self, number: int) -> float:
        return float(self._settings.parameters["beta1"] * (1 - 0.5 * 0.96 ** (0.004 * number)))

    def _take(
        self,
        gradients: Sequence[Tensor],
        norm: Tensor,
        terms: Sequence[Tensor],
        seed: Tensor,
        is_due: bool,
    ) -> None:
        settings = self._settings
        copies = self._replicas.copies
        limit = settings.clip_global_norm
        shrink = limit / tf.maximum(norm, limit) if limit else None
        for index, (name, gradient) in enumerate(
            zip(self._network.trainable, gradients, strict=True)
        ):
            if settings.accumulate_steps > 1:
                sums = copies(self._slots[f"{_SUM}/{name}"])
                gradient += sums[0]
                for copy in sums:
                    copy.assign(tf.zeros_like(gradient) if is_due else gradient)
            if not is_due:
                continue
            if settings.noise_stddev:
                gradient += tf.random.stateless_truncated_normal(
                    self._network.shapes[name],
                    tf.add(seed, [_NOISE_SALT + index, 0]),
                    stddev=settings.noise_stddev,
                )
            if settings.clip_value:
                gradient = tf.clip_by_value(gradient, -settings.clip_value, settings.clip_value)
            gradient = gradient if shrink is None else gradient * shrink
            slots = [self._slots[f"{slot}/{name}"] for slot in _SLOTS[settings.rule]]
            rate = terms[0] * self._rate_scales[name] if name in self._rate_scales else terms[0]
            for variables in zip(
                *map(copies, [self._network.variables[name], *slots]), strict=True
            ):
                with tf.device(variables[0].device):
                    self._apply_rule(variables, gradient, rate, *terms[1:])

    def _apply_rule(
        self, variables: Sequence[Any], gradient: Tensor, rate: Tensor, *terms: Tensor
    ) -> None:
        rule = self._settings.rule
        given = self._settings.parameters
        ops = tf.raw_ops
        weight, *slots = (variable.handle for variable in variables)
        common = {"var": weight, "lr": rate, "grad": gradient}
        if rule == "gradientdescent":
            variables[0].assign_sub(rate * gradient)
        elif rule == "momentum":
            nesterov = bool(given["use_nesterov"])
            ops.ResourceApplyMomentum(
                accum=slots[0], momentum=given["momentum"], use_nesterov=nesterov, **common
            )
        elif rule in ("adam", "nadam"):
            powers = {"beta1_power": terms[0], "beta2_power": terms[1]}
            ops.ResourceApplyAdam(
                m=slots[0], v=slots[1], use_nesterov=rule == "nadam", **powers, **given, **common
            )
        elif rule == "kerasnadam":
            _, m, v = variables
            mean = m.assign(given["beta1"] * m + (1 - given["beta1"]) * gradient)
            square = v.assign(given["beta2"] * v + (1 - given["beta2"]) * tf.square(gradient))
            direction = terms[0] * gradient + terms[1] * mean
            variables[0].assign_sub(
                rate * direction / (tf.sqrt(square / terms[2]) + given["epsilon"])
            )
        elif rule == "adadelta":
            ops.ResourceApplyAdadelta(accum=slots[0], accum_update=slots[1], **given, **common)
        elif rule == "adagrad":
            ops.ResourceApplyAdagrad(accum=slots[0], **common)
        else:
            named = {"rho" if key == "decay" else key: value for key, value in given.items()}
            ops.ResourceApplyRMSProp(ms=slots[0], mom=slots[1], **named, **common)
