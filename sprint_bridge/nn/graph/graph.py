"""A network as a config gives it for one epoch, and as a checkpoint stores it."""

import graphlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sprint_bridge.nn.config.network import Preprocessing, Stream
from sprint_bridge.nn.frontends.front_end import FrontEnd, front_end_from
from sprint_bridge.nn.graph.rewriting import REFERENCES, Layers, sources_of, target_layer
from sprint_bridge.util.errors import ConfigError, did_you_mean, some_of

FEATURES = "data"
CODE = "$code"


def input_key(source: str) -> str:
    """Returns the stream that `data` or `data:KEY` in `from` means."""
    return source.removeprefix("data:")


@dataclass(frozen=True)
class Graph:
    """Flat layer dictionaries, and the streams around them. A `Computation` gives them types."""

    layers: Layers
    streams: Mapping[str, Stream]
    preprocessing: Preprocessing
    output: str
    behavior_version: int = 0
    vocabularies: Mapping[str, list[str]] = field(default_factory=dict)
    front_end: FrontEnd | None = None
    labels: tuple[str, ...] = ()
    blank: int | None = None  # as the config states it; see `blank_of`
    namespace: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)

    @property
    def input_dim(self) -> int:
        return self.streams[FEATURES].dim

    @property
    def feature_dim(self) -> int:
        """The dimension of a frame before `window`."""
        return self.input_dim // self.preprocessing.window

    def target_of(self, layer: str) -> str:
        return str(self.layers.get(layer, {}).get("target") or "")

    def blank_of(self, layer: str, classes: int) -> int | None:
        """Returns CTC's blank among a layer's classes. The option `blank` is for `output`'s."""
        is_like_output = self.target_of(layer) == self.target_of("output")
        if self.blank is None or not is_like_output:
            return classes - 1 if self.layers[layer].get("loss") == "ctc" else None
        if self.blank >= classes:
            raise ConfigError(f"`blank` is {self.blank}, but `{layer}` has {classes} classes.")
        return self.blank

    def outputs(self, training: bool) -> list[str]:
        """Returns the output, and for training the layers with a loss or `is_output_layer` too."""
        others = [n for n, x in self.layers.items() if x.get("loss") or x.get("is_output_layer")]
        if self.output == "output" and self.output not in self.layers and others:
            if training:
                return others
            raise ConfigError(
                "The network has no layer `output`. Choose one by `forward_output_layer` "
                f"(--layer), such as {some_of(others)}."
            )
        self._require(self.output, "`forward_output_layer`")
        return list(dict.fromkeys([self.output, *others])) if training else [self.output]

    def order(self, outputs: Sequence[str], training: bool) -> list[str]:
        """Returns `outputs` and all layers that they need, each after its own dependencies."""
        needs: dict[str, list[str]] = {}
        pending = list(outputs)
        while pending:
            if (name := pending.pop(0)) not in needs:
                needs[name] = self.dependencies(name, training)
                pending += needs[name]
        try:
            return list(graphlib.TopologicalSorter(needs).static_order())
        except graphlib.CycleError as error:
            raise ConfigError(f"These layers form a loop: {' > '.join(error.args[1])}.") from None

    def dependencies(self, name: str, training: bool) -> list[str]:
        """Returns the layers whose outputs a layer reads."""
        layer = self.layers[name]
        names = sources_of(layer)
        names += [layer[key] for key in REFERENCES if key != "reuse_params" and layer.get(key)]
        if training and layer.get("loss") == "via_layer":
            names.append(str((layer.get("loss_opts") or {}).get("align_layer")))
        if training and layer.get("loss") and (target := target_layer(layer)):
            names.append(target)
        names = [n for n in names if n in self.layers or n.partition(":")[0] != "data"]
        for other in filter(None, [*names, layer.get("reuse_params")]):
            self._require(other, f"Layer `{name}`")
        return names

    def describe(self) -> dict[str, Any]:
        """Returns plain data for a checkpoint. Code is only named, never stored."""
        described = {key: getattr(self, key) for key in ("layers", "output", "behavior_version")}
        described["streams"] = {key: stream.describe() for key, stream in self.streams.items()}
        described |= {"frontend": vars(self.preprocessing), "vocabularies": self.vocabularies}
        described["front_end"] = self.front_end and self.front_end.describe()
        described |= {"labels": self.labels, "blank": self.blank}
        return dict(as_plain(described))

    @classmethod
    def from_description(cls, described: Mapping[str, Any]) -> "Graph":
        front_end = described.get("front_end")
        return cls(
            layers=described["layers"],
            streams={key: Stream(**stream) for key, stream in described["streams"].items()},
            preprocessing=Preprocessing(**described["frontend"]),
            output=described["output"],
            behavior_version=described["behavior_version"],
            vocabularies=described["vocabularies"],
            front_end=front_end_from(front_end) if front_end else None,
            labels=tuple(described.get("labels", ())),
            blank=described.get("blank"),
        )

    def _require(self, name: str, user: str) -> None:
        if name not in self.layers:
            hint = did_you_mean(name, self.layers)
            raise ConfigError(f"{user} names `{name}`, which is no layer of `network`.{hint}")


def as_plain(value: Any) -> Any:
    """Returns what JSON can hold, with names in place of code."""
    if isinstance(value, Mapping):
        return {str(key): as_plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_plain(item) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    return {CODE: getattr(value, "__name__", type(value).__name__)}
