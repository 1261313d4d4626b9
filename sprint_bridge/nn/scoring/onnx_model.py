"""An ONNX file as a graph of one layer, and as the back end that runs that."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from sprint_bridge.nn.backends.onnx.network import OnnxNetwork
from sprint_bridge.nn.backends.onnx.session import Session
from sprint_bridge.nn.config.network import Stream
from sprint_bridge.nn.config.settings import Settings
from sprint_bridge.nn.data.targets import load_vocabularies
from sprint_bridge.nn.frontends.front_end import front_end_from
from sprint_bridge.nn.frontends.waveform import Waveform
from sprint_bridge.nn.graph.computation import Computation
from sprint_bridge.nn.graph.graph import FEATURES, Graph
from sprint_bridge.nn.io.onnx_file import OnnxFile
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import ConfigError


class OnnxBackend:
    """The file holds only the network. Front end, labels and blank come from `settings`."""

    def __init__(self, path: Path, settings: Settings, host_dim: int) -> None:
        _refuse_unhonoured(path, settings)
        given = settings.network
        front_end = front_end_from(given.front_end) if given.front_end else None
        window = given.preprocessing.window
        stated = {"`front_end`": front_end.dimension * window} if front_end else {}
        if FEATURES in given.streams:
            stated["`num_inputs`"] = given.streams[FEATURES].dim
        self.network = network = OnnxNetwork(
            Session(OnnxFile.read(path), settings.onnx),
            settings.onnx,
            input_dim=next(iter(stated.values()), host_dim * window),
            has_samples=isinstance(front_end, Waveform),
        )
        for option, dim in stated.items():
            if dim != network.input_dim:
                raise ConfigError(
                    f"{option} gives {dim} features, but {path} takes {network.input_dim}."
                )
        classes = network.shape.dim
        target = given.streams.get(given.default_target)
        if target and classes not in (target.dim, target.dim + (given.blank is not None)):
            raise ConfigError(f"`num_outputs` is {target.dim}, but {path} has {classes} outputs.")
        layer = {"class": "onnx", "from": [FEATURES], "target": given.default_target}
        graph = Graph(
            layers={"output": layer | {"shape": network.shape, "n_out": classes}},
            streams={FEATURES: Stream(network.input_dim, False), "classes": Stream(classes, True)},
            preprocessing=given.preprocessing,
            output="output",
            vocabularies=load_vocabularies(settings.vocabularies),
            front_end=front_end,
            labels=given.labels,
            blank=given.blank,
        )
        self.computation = Computation(graph, training=False)

    def __str__(self) -> str:
        return f"ONNX Runtime with {self.network.session.threads} CPU threads: {self.network}"

    def run(self, batch: Sequence[Mapping[str, Array]]) -> list[Array]:
        return [self.network.scores(inputs[FEATURES]) for inputs in batch]


def _refuse_unhonoured(path: Path, settings: Settings) -> None:
    is_set = {
        "network": settings.network.is_given,
        "preload_from_files": any(not p.for_training for p in settings.loading.preloads),
        "context_window": settings.network.preprocessing.context_window > 1,
        "scorer_backend": settings.scorer.backend != "auto",
        "scorer_precision": settings.scorer.precision not in ("", "float32"),
    }
    for option in filter(is_set.__getitem__, is_set):
        raise ConfigError(f"{path} runs as it is, in ONNX Runtime. Leave `{option}` out.")
