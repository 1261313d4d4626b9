"""Settings for the weight update and its learning rate."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from sprint_bridge.nn.config.options import NonNegative, Options, option
from sprint_bridge.util.errors import ConfigError

# Each rule's parameters, with the defaults of TensorFlow 1's optimisers.
_ADAM = {"beta1": 0.9, "beta2": 0.999, "epsilon": 1e-8}
_RULES: dict[str, dict[str, float]] = {
    "gradientdescent": {},
    "momentum": {"momentum": 0.0, "use_nesterov": 0.0},
    "adam": _ADAM,
    "nadam": _ADAM,
    "kerasnadam": _ADAM,
    "adadelta": {"rho": 0.95, "epsilon": 1e-8},
    "adagrad": {"initial_accumulator_value": 0.1},
    "rmsprop": {"decay": 0.9, "momentum": 0.0, "epsilon": 1e-10},
}
_FLAGS = ("adam", "nadam", "adadelta", "adagrad", "rmsprop")
_CONTROLS = (
    "constant",
    "newbob",
    "newbob_rel",
    "newbob_relative",
    "newbob_abs",
    "newbob_multi_epoch",
)


@dataclass(frozen=True)
class UpdateSettings:
    """The optimiser's rule, and what is done to gradients before it."""

    rule: str
    parameters: Mapping[str, float]
    rate_multiplier: float
    accumulate_steps: int
    dynamic_rate: Callable[..., Any] | None  # takes the keywords that RETURNN passes
    noise_stddev: NonNegative = option("gradient_noise", 0.0)
    clip_value: NonNegative = option("gradient_clip", 0.0)
    clip_global_norm: NonNegative = option("gradient_clip_global_norm", 0.0)

    @classmethod
    def read(cls, options: Options) -> "UpdateSettings":
        chosen = options.structure("optimizer") or _from_flags(options)
        section = Options({"class": chosen} if isinstance(chosen, str) else chosen, "`optimizer`")
        name = section.text("class").lower().removesuffix("optimizer")
        if name in ("sgd", "gradientdescent"):
            name = "momentum" if section.has("momentum") else "gradientdescent"
        if name not in _RULES:
            raise section.not_among("class", name, _RULES)
        defaults = dict(_RULES[name])
        if "epsilon" in defaults:
            defaults["epsilon"] = options.number("optimizer_epsilon", 1e-16, 0)
        if "momentum" in defaults:
            defaults["momentum"] = options.number("momentum", 0.0, 0, 1)
        elif options.number("momentum", 0.0, 0, 1):
            raise ConfigError(f"`momentum` cannot be combined with the rule `{name}`; remove one.")
        settings = options.fill(
            cls,
            rule=name,
            parameters={key: section.number(key, default, 0) for key, default in defaults.items()},
            rate_multiplier=section.number("learning_rate_multiplier", 1.0, 0),
            accumulate_steps=max(options.integer("accum_grad_multiple_step", 1, 0), 1),
            dynamic_rate=_dynamic_rate(options),
        )
        section.refuse_unread(harmless=("use_locking", "name"))
        return settings


def _dynamic_rate(options: Options) -> Callable[..., Any] | None:
    value = options.structure("dynamic_learning_rate")
    if not value or callable(value):
        return value or None
    cycle = options.section("dynamic_learning_rate")
    interval = cycle.integer("interval", 0, 1)
    decay = cycle.number("decay", 0, 0)
    cycle.refuse_unread()
    if not (interval and decay):
        raise options.wrong("dynamic_learning_rate", "a function, or give `interval` and `decay`")

    def cyclic(global_train_step: Any, learning_rate: Any, **_: Any) -> float:
        return float(learning_rate) * decay ** (int(global_train_step) % interval)

    return cyclic


def _from_flags(options: Options) -> dict[str, Any]:
    momentum = options.number("momentum", 0.0, 0, 1)
    for flag in _FLAGS:
        value = options.structure(flag)
        if flag == "rmsprop" and isinstance(value, float) and value:
            return {"class": flag, "decay": value}
        if value != 0 and options.flag(flag):
            if momentum and flag != "rmsprop":
                raise ConfigError(f"`momentum` cannot be combined with `{flag}`; remove one.")
            return {"class": "kerasnadam" if flag == "nadam" else flag}
    return {"class": "momentum" if momentum else "gradientdescent"}


@dataclass(frozen=True)
class RateSettings:
    """How each epoch's learning rate is found."""

    initial: float
    listed: Mapping[int, float]  # by epoch
    pretrain_rate: float | None  # None if pretraining follows the list and the control too
    control: str
    decay: Callable[[float], float]
    growth: Callable[[float], float]
    threshold: float
    growth_threshold: float
    mean_over_epochs: int
    update_interval: int
    file: str = option("learning_rate_file", "")
    error_measure: str = option("learning_rate_control_error_measure", "")
    minimum: NonNegative = option("min_learning_rate", 0.0)
    min_epochs_per_rate: int = option("learning_rate_control_min_num_epochs_per_new_lr", 0)
    divide_by_old: bool = option("newbob_relative_error_div_by_old", False)
    relative_to_rate: bool = option("learning_rate_control_relative_error_relative_lr", False)
    is_fixed: bool = False  # A stage's own rate wins over file, list and control.

    @classmethod
    def read(cls, options: Options) -> "RateSettings":
        initial = options.number("learning_rate", 1.0, 0)
        control = options.choice("learning_rate_control", _CONTROLS, "constant")
        is_absolute = control == "newbob_abs"
        threshold = options.number(
            "newbob_error_threshold" if is_absolute else "newbob_relative_error_threshold", -0.01
        )
        pretrain_rate = None
        if not options.flag("use_learning_rate_control_always"):
            pretrain_rate = options.number("pretrain_learning_rate", initial, 0)
        mean_over = options.integer("newbob_multi_num_epochs", 5, 1)
        return options.fill(
            cls,
            initial=initial,
            listed=_listed_rates(options),
            pretrain_rate=pretrain_rate,
            control=control,
            decay=_rate_change(options, "learning_rate_decay", 0.5),
            growth=_rate_change(options, "learning_rate_growth", 1.0),
            threshold=threshold,
            growth_threshold=options.number("newbob_relative_error_grow_threshold", threshold),
            mean_over_epochs=mean_over,
            update_interval=options.integer("newbob_multi_update_interval", mean_over, 1),
            is_fixed=False,
        )


def _listed_rates(options: Options) -> dict[int, float]:
    by_epoch = options.structure("learning_rates")
    if not isinstance(by_epoch, Mapping):
        by_epoch = dict(enumerate(options.items("learning_rates"), 1))
    with contextlib.suppress(TypeError, ValueError):
        rates = {int(epoch): float(rate) for epoch, rate in by_epoch.items()}
        if all(rate >= 0 for rate in rates.values()):
            return rates
    raise options.wrong("learning_rates", "a list of rates from epoch 1, or a dictionary by epoch")


def _rate_change(options: Options, key: str, default: float) -> Callable[[float], float]:
    key = key if options.has(key) else f"newbob_{key}"
    if callable(function := options.get(key)):
        return lambda rate: float(function(rate))
    factor = options.number(key, default, 0)
    return lambda rate: rate * factor
