"""Settings that say what the network is and what goes in and out of it."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from sprint_bridge.nn.config.datasets import ORDER_KEYS
from sprint_bridge.nn.config.files import parse_json
from sprint_bridge.nn.config.options import Count, Options, option
from sprint_bridge.util.errors import ConfigError
from sprint_bridge.util.text import read_text

COPY_MODES = ("ifpossible", "subset", "reset")
_HARMLESS_DATASET_KEYS = (
    "name",
    "estimated_num_seqs",
    "reduce_target_factor",
    "suppress_load_seqs_print",
)
_CONSTRUCTIONS = ("from_output", "from_input", "no_network_modifications")


@dataclass(frozen=True)
class Stream:
    """An input or a target: indices below `dim` if it is sparse, and else vectors of `dim`."""

    dim: int
    sparse: bool
    by_segment: bool = False  # one for the whole segment, instead of one for each frame

    @property
    def width(self) -> int:
        """The number of values in one frame."""
        return 1 if self.sparse else self.dim

    def describe(self) -> dict[str, Any]:
        """Leaves out the default, which released checkpoints do not hold."""
        return {key: v for key, v in vars(self).items() if key != "by_segment" or v}


@dataclass(frozen=True)
class Preprocessing:
    """What is done to features before the network sees them."""

    input_stddev: float = 1.0
    window: int = 1
    context_window: int = 1
    needs_transform: bool = False


@dataclass(frozen=True)
class Pretrain:
    """How the stages of pretraining are made, and how many epochs each lasts."""

    algorithm: str | Callable[..., Any]
    repetitions: tuple[int, ...]  # by stage; the last holds for all later stages
    exceptions: Mapping[int, int]  # by stage, where -1 is the last
    copy_mode: str

    def repetitions_by_stage(self, stages: int) -> list[int]:
        counts = [*self.repetitions, *self.repetitions[-1:] * stages][:stages]
        for stage, count in self.exceptions.items():
            if not -stages <= stage < stages:
                raise ConfigError(
                    f"`repetitions` of `pretrain` names stage {stage}, but there are {stages}."
                )
            counts[stage] = count
        return counts


@dataclass(frozen=True)
class NetworkSettings:
    """All that a config says about the network, for every epoch."""

    network: Mapping[str, Any] | Callable[..., Any] | None  # None leaves it to the checkpoint
    network_by_epoch: Callable[..., Any] | None
    streams: Mapping[str, Stream]
    preprocessing: Preprocessing
    front_end: Mapping[str, Any]  # empty if the features come from elsewhere
    labels: tuple[str, ...]
    blank: int | None
    default_target: str
    pretrain: Pretrain | None
    namespace: Mapping[str, Any]  # where `config.Name` layers and `eval` layers look names up
    from_checkpoint: bool = option("initialize_from_model", False)
    output_loss: str = option("loss", "")
    output_layer: str = option("forward_output_layer", "output")
    behavior_version: Count = option("behavior_version", 0)

    @property
    def is_given(self) -> bool:
        return self.network is not None or self.network_by_epoch is not None

    @classmethod
    def read(cls, options: Options) -> "NetworkSettings":
        target = options.text("target", "classes")
        dataset = options.section("sprint_interface_dataset_opts")
        window = dataset.integer("window", options.integer("window", 1, 1), 1)
        preprocessing = Preprocessing(
            input_stddev=dataset.number("input_stddev", 1.0, 1e-30),
            window=window | 1,
            context_window=max(options.integer("context_window", 1, 0), 1),
            needs_transform=options.has("segment_transform"),
        )
        dataset.refuse_unread(harmless=(*_HARMLESS_DATASET_KEYS, *ORDER_KEYS))
        return options.fill(
            cls,
            network=_network(options),
            network_by_epoch=options.function("get_network"),
            streams=_streams(options, target),
            preprocessing=preprocessing,
            front_end=options.section("front_end").values,
            labels=tuple(map(str, options.items("labels"))),
            blank=options.integer("blank", 0, 0) if options.has("blank") else None,
            default_target=target,
            pretrain=_pretrain(options),
            namespace=options.values,
        )


def _network(options: Options) -> Any:
    network = options.structure("network", options.get("initialize_from_json"))
    if isinstance(network, str):
        layers = parse_json(read_text(network, "network file"), network)
        network = Options({"network": layers.get("network", layers)}, network).get("network")
    if not (network is None or callable(network) or isinstance(network, Mapping)):
        raise options.wrong("network", "a dictionary of layers or a function")
    return network


def _streams(options: Options, target: str) -> dict[str, Stream]:
    if options.has("extern_data"):
        section = options.section("extern_data")
        return {key: _stream(section, key) for key in section.values}
    streams = {}
    if options.has("num_inputs"):
        streams["data"] = Stream(options.integer("num_inputs", 0, 1), False)
    if isinstance(options.structure("num_outputs"), Mapping):
        section = options.section("num_outputs")
        streams |= {key: _stream(section, key) for key in section.values}
    elif options.has("num_outputs") and target != "data":
        streams[target] = Stream(options.integer("num_outputs", 0, 1), True)
    return streams


def _stream(section: Options, key: str) -> Stream:
    value = section.get(key)
    try:
        if isinstance(value, Mapping):
            dim = int(value["dim"] if "dim" in value else value["shape"][-1])
            has_time = None in value.get("shape", [None]) and value.get("time_dim_axis", 1)
            stream = Stream(dim, bool(value.get("sparse", False)), key != "data" and not has_time)
        elif isinstance(value, list | tuple):
            stream = Stream(int(value[0]), int(value[1]) <= 1)
        else:
            stream = Stream(int(value), key != "data")
    except (TypeError, ValueError, KeyError, IndexError):
        stream = Stream(0, False)
    if stream.dim < 1:
        raise section.wrong(key, "[dimension, 1 for indices or 2 for vectors], or give `dim`")
    if key == "data" and stream.sparse:
        raise ConfigError(f"`data` in {section.origin} is sparse, but features are vectors.")
    return stream


def _pretrain(options: Options) -> Pretrain | None:
    value = options.structure("pretrain")
    if not value:
        return None
    if not isinstance(value, Mapping) and value not in ("default", True):
        raise options.wrong("pretrain", '"default" or a dictionary')
    defaults = {
        "construction_algo": options.get("pretrain_construction_algo"),
        "repetitions": options.get("pretrain_repetitions"),
    }
    section = Options(defaults | dict(value if isinstance(value, Mapping) else {}), "`pretrain`")
    algorithm = section.get("construction_algo")
    if not callable(algorithm):
        algorithm = section.choice("construction_algo", _CONSTRUCTIONS, "from_output")
    repetitions = section.items("repetitions") or [1]
    exceptions = {}
    if isinstance(repetitions[0], Mapping):
        by_stage = Options({str(k): v for k, v in repetitions[0].items()}, "`repetitions`")
        repetitions = [by_stage.integer("default", 1, 0)]
        for key in by_stage.values:
            if re.fullmatch(r"final|-?[0-9]{1,9}", key):
                exceptions[-1 if key == "final" else int(key)] = by_stage.integer(key, 1, 0)
        by_stage.refuse_unread()
    if not all(str(count).isdecimal() for count in repetitions):
        raise section.wrong("repetitions", "a whole number, or a list with one for each stage")
    copy_mode = section.choice("copy_param_mode", COPY_MODES, COPY_MODES[0])
    if section.flag("greedy"):
        raise section.wrong("greedy", "false, as all layers of a stage are trained")
    section.refuse_unread()
    return Pretrain(algorithm, tuple(map(int, repetitions)), exceptions, copy_mode)
