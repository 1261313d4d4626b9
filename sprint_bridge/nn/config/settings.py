"""All settings of one job. Each group is checked when first used, so that an option
which only training reads cannot get in the way of recognition."""

import copy
import inspect
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

from sprint_bridge.nn.config import keys
from sprint_bridge.nn.config.checkpoints import LoadSettings, SaveSettings
from sprint_bridge.nn.config.data import DataSettings, Order
from sprint_bridge.nn.config.dataset_classes import dataset_options, read_dataset, read_order
from sprint_bridge.nn.config.datasets import DatasetSpec
from sprint_bridge.nn.config.files import read_config
from sprint_bridge.nn.config.network import NetworkSettings, Stream
from sprint_bridge.nn.config.options import Options, Text, parse_option_string
from sprint_bridge.nn.config.python_config import ASKED_KEYS, SOURCE, user_code
from sprint_bridge.nn.config.runtime import DeviceSettings, OnnxSettings, ScorerSettings
from sprint_bridge.nn.config.tasks import EvalReport, TaskSettings
from sprint_bridge.nn.config.update import RateSettings, UpdateSettings
from sprint_bridge.util.errors import ConfigError, did_you_mean
from sprint_bridge.util.log import log, start_logging
from sprint_bridge.util.text import file_name

ConfigSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]
Group = TypeVar("Group")

_DEFAULT_FILE = "config/crnn.config"
_MISSPELLING_CUTOFF = 0.88


def _group(read: Callable[[Options], Group]) -> cached_property[Group]:
    """Declares a group of `Settings`, which is read and checked when first used."""
    return cached_property(lambda settings: read(settings._options))


class Settings:
    """A config with its overrides, as groups of checked options."""

    network = _group(NetworkSettings.read)
    loading = _group(LoadSettings.read)
    saving = _group(SaveSettings.read)
    data = _group(DataSettings.read)
    update = _group(UpdateSettings.read)
    rates = _group(RateSettings.read)
    device = _group(DeviceSettings.read)
    scorer = _group(ScorerSettings.read)
    onnx = _group(lambda options: options.fill(OnnxSettings))
    task = _group(lambda options: options.fill(TaskSettings))
    eval_report = _group(EvalReport.read)

    def __init__(
        self,
        config: ConfigSource | None,
        overrides: Mapping[str, Any] | None = None,
        task: str = "train",
    ) -> None:
        """Reads a config file or dictionary; `overrides` win over it."""
        overrides = dict(overrides or {})
        self.overrides = overrides
        offered_task = Text(task)  # An object of its own, which shows whether a config replaces it.
        if config is None or isinstance(config, Mapping):
            values = dict(config or {})
            origin = "the options"
        else:
            origin = os.fspath(config)
            values = read_config(origin, overrides | {"task": offered_task})
        self._asked = values.get(ASKED_KEYS, set())
        stated = values.get("task")
        is_passed_on = stated is offered_task or (stated == task and "task" in self._asked)
        self._own_task = "train" if is_passed_on or stated is None else stated
        known = keys.KNOWN | set(values) | self._asked
        if key := min(overrides.keys() - known, default=None):
            raise ConfigError(f"The option `{key}` is unknown.{did_you_mean(key, keys.KNOWN)}")
        self._options = Options(values | overrides, origin)
        self._refuse(keys.REFUSED)

    @classmethod
    def for_task(
        cls, config: ConfigSource, overrides: Mapping[str, Any], default_task: str
    ) -> "Settings":
        """Lets `overrides` choose the task that a Python config sees."""
        return cls(config, overrides, str(overrides.get("task", default_task)))

    @classmethod
    def from_option_string(cls, text: str, default_action: str) -> "Settings":
        """Reads RASR's `pymod-config`, which may also be a bare file name."""
        pairs = parse_option_string(text)
        action = pairs.setdefault("action", Text(default_action))
        path = str(pairs.get("configfile", ""))
        if not path and os.path.isfile(_DEFAULT_FILE):
            path = _DEFAULT_FILE
        if not path and action != "nop" and not {"load", "model"} & pairs.keys():
            raise ConfigError(
                f"`pymod-config` is {text!r}, but must name a config (`configfile:PATH`) "
                "or a checkpoint (`load:PATH`)."
            )
        return cls(path or None, pairs, task=action)

    def start_logging(self) -> None:
        """Opens the config's logs, and reports in them what looks misspelt."""
        options = self._options
        levels = [
            Options({"log_verbosity": level}, options.origin).integer("log_verbosity", 3)
            for level in options.items("log_verbosity") or [3]
        ]
        targets = [file_name(str(target)) for target in options.items("log")]
        files = [
            (target, levels[min(index, len(levels) - 1)])
            for index, target in enumerate(targets)
            if target not in ("stdout", "stderr") and not target.startswith("|")
        ]
        start_logging(files, levels[-1])
        if any(target.startswith("|") for target in targets):
            log.warning("`log` names a command, which is not run. Give a file instead.")
        for warning in self.misspellings():
            log.warning("%s", warning)

    def misspellings(self) -> list[str]:
        """Describes the unknown keys that are close to an option which is not set."""
        unknown = sorted(str(key) for key in self._options.values if key not in keys.KNOWN)
        unused = keys.HONOURED - self._options.values.keys()
        hints = {key: did_you_mean(key, unused, _MISSPELLING_CUTOFF) for key in unknown}
        return [
            f"`{key}` in {self._options.origin} is no option.{hint}"
            for key, hint in hints.items()
            if hint and not key.startswith("_")
        ]

    def check_for_training(self) -> None:
        """Raises now for whatever would stop training later."""
        self._refuse(keys.REFUSED_IN_TRAINING)
        self.refuse_idle("prior_scale", "in training, where a loss takes it in its `loss_opts`")
        if SOURCE not in self._options.values and (misspelt := self.misspellings()):
            raise ConfigError(misspelt[0])  # Only Python has helper variables.
        for group in ("network", "loading", "saving", "data", "order", "update", "rates", "device"):
            getattr(self, group)

    def is_overridden(self, key: str) -> bool:
        """Whether an option is set for this run, and not only in the config file."""
        return key in self.overrides and self._options.has(key)

    def refuse_idle(self, key: str, where: str, neutral: float = 0) -> None:
        """Refuses a number that was given for this run in vain. A config may serve other runs."""
        is_given = self.is_overridden(key) and key not in self._asked
        if is_given and self._options.number(key, neutral) != neutral:
            raise ConfigError(f"The option `{key}` has no effect {where}. Leave it out.")

    @property
    def trains_model(self) -> bool:
        """Whether the config is that of the training of `model`. i6_core's for scoring are not."""
        return bool(self.loading.model) and self._own_task == "train"

    def common_to_workers(self) -> dict[str, Any]:
        """Returns the options that all workers of one run have alike, but for the network."""
        common = {key: self._options.structure(key) for key in keys.HONOURED - keys.BY_WORKER}
        return common | {"model": self.loading.model and os.path.realpath(self.loading.model)}

    def for_stage(self, overrides: Mapping[str, Any]) -> "Settings":
        """Returns the training settings with what a network's `#config` sets."""
        if not overrides:
            return self
        if key := min(map(str, overrides.keys() - keys.BY_STAGE - keys.HARMLESS), default=None):
            raise ConfigError(
                f"`#config` sets `{key}`, which cannot change from one epoch to the next. "
                f"docs/options.md lists those that can.{did_you_mean(key, keys.BY_STAGE)}"
            )
        settings = Settings(None)
        origin = f"`#config` or {self._options.origin}"
        settings._options = Options({**self._options.values, **overrides}, origin)
        settings.check_for_training()
        if "learning_rate" in overrides:
            settings.rates = replace(settings.rates, is_fixed=True)
        return settings

    def in_float32(self) -> "Settings":
        """Returns these settings without any of the ways to score at a lower precision."""
        settings = copy.copy(self)
        settings.device = replace(
            self.device, mixed_precision=False, tensor_float_32=False, bfloat16_products=False
        )
        settings.scorer = replace(self.scorer, precision="float32")
        return settings

    def with_onnx_options(self, stored: Mapping[str, Any], origin: object) -> "Settings":
        """Returns these settings, completed by what a system stores of its ONNX model."""
        if key := min(stored.keys() - keys.OF_ONNX_MODEL, default=None):
            raise ConfigError(f"{origin} sets `{key}`, which a system may not. Remove it.")
        given = {key: v for key, v in self._options.values.items() if v is not None}
        settings = Settings({**stored, **given})
        settings.overrides = self.overrides
        return settings

    @cached_property
    def order(self) -> Order:
        """The training order. A dataset's own options win over the top-level ones."""
        options = self._options
        train = self._options.structure("train")
        partitions = options.integer("partition_epoch", 1, 1)
        order = Order.parse(options.text("batching", "default"), partitions)
        if train:
            order = read_order(dataset_options(train, "train", options), order, options)
        order = read_order(options.section("sprint_interface_dataset_opts"), order, options)
        return self._with_own_partitions(order)

    def order_of(self, train: Mapping[str, Any]) -> Order:
        """The order for a dataset that replaces the config's `train`."""
        options = dataset_options(train, "train", self._options)
        return self._with_own_partitions(read_order(options, self.order, self._options))

    def _with_own_partitions(self, order: Order) -> Order:
        """A dataset may give another number than the config file, but not undo the sub-epochs."""
        wanted = self._options.integer("partition_epoch", 1, 1)
        is_binding = self.is_overridden("partition_epoch") or order.partitions == 1
        if is_binding and wanted != order.partitions:
            raise ConfigError(
                f"`partition_epoch` is {wanted}, but the training set's own keys decide, and give "
                f"{order.partitions}. Set it in that dataset instead; in a `MetaDataset`, in its "
                "`seq_order_control_dataset`."
            )
        return order

    @property
    def order_options(self) -> dict[str, Any]:
        """The options that choose an epoch's segments, for a checkpoint in mid-epoch."""
        return {
            "batching": self.order.kind,
            "partition_epoch": self.order.partitions,
            "dev_fraction": self.data.dev_fraction,
        }

    @property
    def overrides_prior(self) -> bool:
        """Whether the prior is set for this run, and not only in the config file."""
        return bool(self.overrides.keys() & {"prior_file", "prior_scale"})

    @property
    def action(self) -> str:
        return self._options.choice("action", ("train", "forward", "nop"), "train")

    @property
    def seed(self) -> int:
        return self._options.integer("random_seed", 0) % 2**31

    @property
    def max_segment_length(self) -> int:
        return self._options.integer("maxSegmentLength", 1, 1)

    @property
    def overlaps_criterion(self) -> bool:
        value = self._options.structure("seq_train_parallel")
        return isinstance(value, Mapping) or self._options.flag("seq_train_parallel")

    @property
    def checks_frame_order(self) -> bool:
        return self._options.flag("check_frame_order", True)

    @property
    def vocabularies(self) -> Mapping[str, Any]:
        """By target: a file name or a list of symbols."""
        value = self._options.structure("target_vocab", {})
        return value if isinstance(value, Mapping) else {"orth": value}

    @property
    def transform(self) -> Callable[..., Any] | None:
        return self._options.function("segment_transform")

    @property
    def appended_inputs(self) -> list[str]:
        """The streams that follow the features in each frame, if the settings name them."""
        # Blanks separate them too, as a semicolon starts a comment in RASR's config files.
        return " ".join(map(str, self._options.items("appended_inputs"))).split()

    @property
    def scorer_class(self) -> Callable[..., Any] | None:
        return self._options.function("SprintInterfacePythonFeatureScorer")

    def call_epoch_hook(self, **offered: float) -> None:
        """Passes the user's function those keywords that it takes."""
        if hook := self._options.function("init_train_epoch_posthook"):
            parameters = inspect.signature(hook).parameters
            takes_all = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
            with user_code("`init_train_epoch_posthook`"):
                hook(**{k: v for k, v in offered.items() if takes_all or k in parameters})

    def host_streams(self, input_dim: int, output_dim: int) -> dict[str, Stream]:
        """Returns what RASR's dimensions say of the streams, for a config that leaves them out."""
        streams = {}
        if input_dim > 0:
            streams["data"] = Stream(input_dim * self.network.preprocessing.window, False)
        if output_dim > 0:
            streams["classes"] = Stream(output_dim, True)
        return streams

    def dataset(self, value: Any, name: str) -> DatasetSpec:
        return read_dataset(dataset_options(value, name, self._options), self._options)

    def training_set(self) -> DatasetSpec | None:
        value = self._options.structure("train")
        return self.dataset(value, "train").parted_by(self.order) if value else None

    def evaluation_sets(self) -> dict[str, DatasetSpec]:
        return {name: self.dataset(value, name) for name, value in self._evaluated().items()}

    def named_set(self, name: str) -> DatasetSpec | None:
        """Returns `train` or one of the evaluation sets, without reading the others."""
        if name == "train":
            return self.training_set()
        return self.dataset(value, name) if (value := self._evaluated().get(name)) else None

    def _evaluated(self) -> dict[str, Any]:
        values = {name: self._options.structure(name) for name in ("dev", "eval")}
        values |= self._options.section("eval_datasets").values
        return {name: value for name, value in values.items() if value}

    def _refuse(self, table: Mapping[str, tuple[tuple[object, ...], str]]) -> None:
        for key, (neutral, advice) in table.items():
            if key == "hidden_size" and self.network.is_given:
                continue  # Beside a network it is only a helper variable.
            value = self._options.structure(key)
            is_set = value is not None if key in keys.ON_BY_DEFAULT else bool(value)
            if is_set and value not in neutral:
                raise self._options.unsupported(key, f" {advice}")
