"""Makes the graph of each epoch from the settings. Needs no TensorFlow."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from sprint_bridge.nn.config.network import COPY_MODES, NetworkSettings, Stream
from sprint_bridge.nn.config.options import Options
from sprint_bridge.nn.config.python_config import user_code
from sprint_bridge.nn.data.targets import GENDERS
from sprint_bridge.nn.frontends.front_end import front_end_from
from sprint_bridge.nn.graph import rewriting
from sprint_bridge.nn.graph.graph import Graph
from sprint_bridge.nn.graph.pretraining import pretrain_epochs
from sprint_bridge.nn.graph.rewriting import Layers
from sprint_bridge.nn.graph.specaugment import as_specaugment
from sprint_bridge.util.errors import ConfigError

_SCHEDULED = ("am_scale", "tdp_scale", "prior_scale", "ce_smoothing")
_BYTE_VALUES = 256


@dataclass(frozen=True)
class _Stage:
    """One epoch's network dictionary, with the entries that are no layers taken out."""

    layers: Layers
    overrides: Mapping[str, Any]
    copy_mode: str


class NetworkStages:
    """The networks of a run, which pretraining and `get_network` change from epoch to epoch."""

    def __init__(
        self,
        settings: NetworkSettings,
        known_streams: Mapping[str, Stream] | None = None,
        vocabularies: Mapping[str, list[str]] | None = None,
        stored: Graph | None = None,
    ) -> None:
        """`known_streams` fill in for the config's. A `stored` graph stands in for its network."""
        self._settings = settings
        self._trained = stored
        self._vocabularies = {**(stored.vocabularies if stored else {}), **(vocabularies or {})}
        self._stored = stored if settings.from_checkpoint or not settings.is_given else None
        if not settings.is_given and stored is None:
            raise ConfigError(
                "There is no `network`. Give a config that has one, or `load` one of our "
                "checkpoints; RETURNN's hold only weights."
            )
        self._streams = {
            "orth": Stream(_BYTE_VALUES, True),
            "speaker_gender": Stream(len(GENDERS), True),
            **(known_streams or {}),
            **(stored.streams if stored else {}),
            **{key: Stream(len(symbols), True) for key, symbols in self._vocabularies.items()},
            **settings.streams,
        }

    @property
    def pretrain_epoch_count(self) -> int:
        return len(self._pretrain_epochs)

    def is_pretrain(self, epoch: int) -> bool:
        return epoch <= self.pretrain_epoch_count

    def may_change_after(self, epoch: int) -> bool:
        """Whether a later epoch can have other layers, and not just other scales."""
        return self._settings.network_by_epoch is not None or self.is_pretrain(epoch)

    def graph(self, epoch: int) -> Graph:
        settings = self._settings
        epoch = max(epoch, 1)
        if self._stored is not None:
            layers = self._with_output_loss(dict(self._stored.layers))
            output = settings.output_layer
            output = self._stored.output if output == "output" else output
            return self._named(replace(self._stored, layers=layers, output=output))
        layers = self._with_output_loss(rewriting.flattened(self._stage(epoch).layers))
        layers = {name: self._completed(name, layer, epoch) for name, layer in layers.items()}
        layers = rewriting.with_registered_streams(layers)
        if "data" not in self._streams:
            raise ConfigError("The dimension of the features is unknown. Set `num_inputs`.")
        graph = Graph(
            layers=layers,
            streams=_with_squeezed_time(_streams_from_sizes(layers) | self._streams, layers),
            preprocessing=settings.preprocessing,
            output=settings.output_layer,
            behavior_version=settings.behavior_version,
            vocabularies=self._vocabularies,
        )
        return self._named(graph)

    def _named(self, graph: Graph) -> Graph:
        """Adds front end, labels and blank. A config need not repeat what the checkpoint knows."""
        settings = self._settings
        known = self._trained or graph
        return replace(
            graph,
            front_end=front_end_from(settings.front_end) if settings.front_end else known.front_end,
            labels=settings.labels or known.labels,
            blank=known.blank if settings.blank is None else settings.blank,
            namespace=settings.namespace,
        )

    def overrides(self, epoch: int) -> Mapping[str, Any]:
        """Returns the options that the epoch's network sets by `#config`."""
        return {} if self._stored else self._stage(epoch).overrides

    def copy_mode(self, epoch: int) -> str:
        """Returns how weights carry over into the epoch's network; one of `COPY_MODES`."""
        return COPY_MODES[0] if self._stored else self._stage(epoch).copy_mode

    def _stage(self, epoch: int) -> _Stage:
        settings = self._settings
        copy_mode = COPY_MODES[0]
        if settings.pretrain and self.is_pretrain(epoch):
            network = self._pretrain_epochs[epoch - 1]
            copy_mode = settings.pretrain.copy_mode
        else:
            network = self._full(epoch)
            if self._pretrain_epochs and settings.network_by_epoch is None:
                # As in RETURNN, functions of the epoch stay where pretraining left them.
                epoch = self.pretrain_epoch_count
        entries = {key: value for key, value in network.items() if str(key).startswith("#")}
        options = Options(entries, f"the network of epoch {epoch}")
        layers = {name: layer for name, layer in network.items() if name not in entries}
        stage = _Stage(
            rewriting.for_epoch(layers, epoch),
            options.section("#config").values,
            options.choice("#copy_param_mode", COPY_MODES, copy_mode),
        )
        if not options.flag("#trainable", True):
            raise options.wrong("#trainable", "true; freeze single layers with `trainable`")
        options.refuse_unread(harmless=("#repetition", "#repetitions", "#info", "#trigger_reinit"))
        return stage

    @cached_property
    def _pretrain_epochs(self) -> list[Layers]:
        pretrain = self._settings.pretrain
        if pretrain is None or self._stored is not None:
            return []
        return pretrain_epochs(self._full(1), pretrain)

    def _full(self, epoch: int) -> Layers:
        settings = self._settings
        if settings.network_by_epoch is not None:
            with user_code("`get_network`"):
                return dict(settings.network_by_epoch(epoch=epoch))
        if not callable(settings.network):
            return dict(settings.network or {})
        target = self._streams.get(settings.default_target)
        loss = settings.output_loss or "ce"
        size = target and target.dim + (loss == "ctc")
        model = {"class": "keras", "model": settings.network, "outputs": size}
        activation = None if loss == "mse" else "softmax"
        output = {"class": "activation", "activation": activation, "from": "model", "loss": loss}
        return {"model": model, "output": output}

    def _with_output_loss(self, layers: Layers) -> Layers:
        loss = self._settings.output_loss
        output = layers.get("output")
        if loss and output and output.get("loss") != loss:
            # The options of the loss that is replaced do not fit the new one.
            options = {} if output.get("loss") else output.get("loss_opts")
            layers["output"] = output | {"loss": loss, "loss_opts": options}
        return layers

    def _completed(self, name: str, layer: dict[str, Any], epoch: int) -> dict[str, Any]:
        def with_schedules(options: Mapping[str, Any]) -> dict[str, Any]:
            scales = (key for key in _SCHEDULED if key in options)
            return {**options, **{k: rewriting.scheduled(options[k], epoch) for k in scales}}

        layer = as_specaugment(layer, self._settings.namespace) or layer
        if (layer.get("loss") or name == "output") and layer.get("target") is None:
            layer["target"] = self._settings.default_target
        if isinstance(layer.get("loss_opts"), Mapping):
            layer["loss_opts"] = with_schedules(layer["loss_opts"])
        return with_schedules(layer) if layer["class"] == "fast_bw" else layer


def _streams_from_sizes(layers: Layers) -> dict[str, Stream]:
    """Returns the targets whose dimension follows from a layer's `n_out`."""
    return {
        layer["target"]: Stream(layer["n_out"] - (loss == "ctc"), loss != "mse")
        for layer in layers.values()
        if (loss := layer.get("loss"))
        and isinstance(layer.get("n_out"), int)
        and not rewriting.target_layer(layer)
    }


def _with_squeezed_time(streams: dict[str, Stream], layers: Layers) -> dict[str, Stream]:
    """A stream whose time axis is squeezed away is one for the whole segment."""
    for layer in layers.values():
        key = rewriting.sources_of(layer)[0].removeprefix("data:") if layer["from"] else "data"
        axis = str(layer.get("axis")).lower()
        is_squeezed = layer["class"] == "squeeze" and axis in ("t", "time")
        if is_squeezed and f"data:{key}" in layer["from"] and key in streams.keys() - {"data"}:
            streams[key] = replace(streams[key], by_segment=True)
    return streams
