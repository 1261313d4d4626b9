"""A network dictionary as checked nodes in the order of computation. Needs no TensorFlow."""

import graphlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from sprint_bridge.config.network import Frontend, Stream
from sprint_bridge.config.options import Options
from sprint_bridge.errors import ConfigError, did_you_mean
from sprint_bridge.graph.rewriting import REFERENCES, Layers, sources_of

LOSSES = ("ce", "mse", "ctc", "sprint", "fast_bw", "via_layer", "as_is")
CODE, USER_LAYER = "$code", "config."
_LOSSES_WITH_TARGET = ("ce", "mse", "ctc")
_COMMON = (
    *("class", "from", "dropout", "dropout_noise_shape", "L2", "trainable", "batch_norm"),
    *("reuse_params", "loss", "loss_opts", "loss_scale", "target", "is_output_layer"),
)
# Each is harmless with this value, and refused by the layer otherwise.
_NEUTRAL = {"sampling": 1, "only_on_eval": False, "cheating": False}
_HARMLESS = ("out_type", "eval_for_output_loss", "collocate_with", "need_last")
_SIZED_BY_TARGET = ("linear", "softmax")
_ALIASES = {"hidden": "linear", "forward": "linear"}


@dataclass(frozen=True)
class Loss:
    kind: str
    target: str | None
    scale: float
    normalised: bool
    options: Mapping[str, Any]


@dataclass(frozen=True)
class Node:
    name: str
    kind: str
    sources: tuple[str, ...]
    options: Mapping[str, Any]  # those of its own class
    dropout: float = 0.0
    elementwise_dropout: bool = False
    l2: float = 0.0
    trainable: bool = True
    batch_norm: Mapping[str, Any] | None = None
    owner: str = ""  # the layer whose parameters it uses
    loss: Loss | None = None

    def wrong(self, problem: str) -> ConfigError:
        return ConfigError(f"Layer `{self.name}` (class `{self.kind}`): {problem}")


@dataclass(frozen=True)
class Graph:
    layers: Layers
    streams: Mapping[str, Stream]
    frontend: Frontend
    output: str
    behavior_version: int = 0
    vocabularies: Mapping[str, list[str]] = field(default_factory=dict)
    namespace: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)

    @property
    def input_dim(self) -> int:
        return self.streams["data"].dim

    @property
    def needs_config(self) -> bool:
        """Whether a layer is code from the config, which `describe` cannot store."""
        return any(
            layer["class"].startswith(USER_LAYER) or any(map(callable, layer.values()))
            for layer in self.layers.values()
        )

    def nodes(self, training: bool) -> list[Node]:
        """Returns the output, for training the losses too, and all that they depend on."""
        self._require(self.output, "`forward_output_layer`")
        roots = [self.output]
        if training:
            roots += [
                n for n, x in self.layers.items() if x.get("loss") or x.get("is_output_layer")
            ]
        needs: dict[str, list[str]] = {}
        while roots:
            if (name := roots.pop(0)) not in needs and name in self.layers:
                needs[name] = list(self.dependencies(name, training))
                roots += needs[name]
        try:
            order = list(graphlib.TopologicalSorter(needs).static_order())
        except graphlib.CycleError as error:
            raise ConfigError(f"These layers form a loop: {' > '.join(error.args[1])}.") from None
        return [self._node(name, training) for name in order if name in self.layers]

    def dependencies(self, name: str, training: bool) -> Iterable[str]:
        layer = self.layers[name]
        names = sources_of(layer)
        names += [layer[k] for k in REFERENCES if k != "reuse_params" and layer.get(k)]
        if training and layer.get("loss") == "via_layer":
            names.append(str((layer.get("loss_opts") or {}).get("align_layer")))
        for other in names:
            if other in self.layers or other.partition(":")[0] != "data":
                self._require(other, f"Layer `{name}`")
                yield other

    def describe(self) -> dict[str, Any]:
        """Returns plain data for a checkpoint. Code is only named, never stored."""
        described = {key: getattr(self, key) for key in ("layers", "output", "behavior_version")}
        described["streams"] = {key: vars(stream) for key, stream in self.streams.items()}
        described |= {"frontend": vars(self.frontend), "vocabularies": self.vocabularies}
        return dict(_plain(described))

    @classmethod
    def from_description(cls, described: Mapping[str, Any]) -> "Graph":
        return cls(
            described["layers"],
            {key: Stream(**stream) for key, stream in described["streams"].items()},
            Frontend(**described["frontend"]),
            described["output"],
            described["behavior_version"],
            described["vocabularies"],
        )

    def _require(self, name: str, user: str) -> None:
        if name not in self.layers:
            hint = did_you_mean(name, self.layers)
            raise ConfigError(f"{user} names `{name}`, which is no layer of `network`.{hint}")

    def _node(self, name: str, training: bool) -> Node:
        given = Options(self.layers[name], f"layer `{name}`")
        kind = _ALIASES.get(given.text("class"), given.text("class"))
        options = {
            key: value
            for key, value in given.values.items()
            if key not in (*_COMMON, *_HARMLESS) and _NEUTRAL.get(key, ...) != value
        }
        for key, value in options.items():
            if isinstance(value, Mapping) and CODE in value:
                raise ConfigError(
                    f"`{key}` of layer `{name}` is Python code ({value[CODE]}), which a "
                    "checkpoint does not hold. Give the config too (`configfile`, --config)."
                )
        loss = self._loss(given)
        if kind in _SIZED_BY_TARGET and options.get("n_out") is None:
            options["n_out"] = self._size_from_target(given, loss)
        noise_shape = given.get("dropout_noise_shape", {})
        if noise_shape not in ({}, {"*": None}):
            raise given.wrong("dropout_noise_shape", 'unset or {"*": None}')
        batch_norm = given.get("batch_norm", False)
        return Node(
            name,
            kind,
            tuple(sources_of(given.values)),
            options,
            given.number("dropout", 0.0, 0, 0.999),
            bool(noise_shape),
            given.number("L2", 0.0, 0),
            given.flag("trainable", True),
            batch_norm if isinstance(batch_norm, Mapping) else {} if batch_norm else None,
            given.text("reuse_params", name),
            loss if training else None,
        )

    def _loss(self, given: Options) -> Loss | None:
        if not given.has("loss"):
            return None
        kind, options = given.choice("loss", LOSSES, ""), given.section("loss_opts")
        return Loss(
            kind,
            given.text("target") if kind in _LOSSES_WITH_TARGET else None,
            given.number("loss_scale", 1.0) * options.number("scale", 1.0),
            options.flag("use_normalized_loss"),
            {k: v for k, v in options.values.items() if k not in ("scale", "use_normalized_loss")},
        )

    def _size_from_target(self, given: Options, loss: Loss | None) -> int:
        target = given.text("target")
        if target not in self.streams:
            raise ConfigError(
                f"The size of {given.origin} is unknown. Give it `n_out`, or a `target` that "
                f"`num_outputs` describes{f' (`{target}` is not there)' if target else ''}."
            )
        return self.streams[target].dim + (loss is not None and loss.kind == "ctc")


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    return {CODE: getattr(value, "__name__", type(value).__name__)}
