"""A converted model, and the checkpoints that are made of it."""

import math
import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from sprint_bridge.nn.config.network import Preprocessing, Stream
from sprint_bridge.nn.frontends.front_end import FrontEnd
from sprint_bridge.nn.graph.computation import Computation
from sprint_bridge.nn.graph.graph import FEATURES, Graph
from sprint_bridge.nn.graph.rewriting import Layers, sources_of
from sprint_bridge.nn.graph.weights import stored_graph
from sprint_bridge.nn.io.checkpoint import Checkpoint, Position, read_checkpoint, write_checkpoint
from sprint_bridge.nn.io.lazy import LazyWeights, read_all
from sprint_bridge.nn.pretrained.builder import PREFIX
from sprint_bridge.nn.pretrained.vocabulary import Vocabulary
from sprint_bridge.util.errors import ConfigError, DataError, some_of


@dataclass(frozen=True)
class Pretrained:
    """A published model in our layers. Its weights stay in their files until they are read."""

    name: str
    front_end: FrontEnd
    layers: Layers
    weights: LazyWeights
    output: str  # the last layer
    vocabulary: Vocabulary | None = None  # of a CTC model

    def __post_init__(self) -> None:
        for name, shape in self.computation.weight_shapes.items():
            if self.weights[name].shape != shape:
                raise DataError(
                    f"The weights of {self.name} do not fit its config.json: {name} has the shape "
                    f"{self.weights[name].shape}, and not {shape}."
                )

    @property
    def graph(self) -> Graph:
        return Graph(
            layers=self.layers,
            streams={FEATURES: Stream(self.front_end.dimension, sparse=False)},
            preprocessing=Preprocessing(),
            output=self.output,
            front_end=self.front_end,
            labels=self.vocabulary.labels if self.vocabulary else (),
            blank=self.vocabulary.blank if self.vocabulary else None,
        )

    @cached_property
    def computation(self) -> Computation:
        return Computation(self.graph, training=False)

    @property
    def output_dim(self) -> int:
        return self.computation.shapes[self.output].dim

    @property
    def parameters(self) -> int:
        return sum(map(math.prod, self.computation.weight_shapes.values()))

    def network(self, trainable: bool = False, dropout: float = 0.1) -> Layers:
        """Returns the layers for a config's `network`: frozen, or to be fine-tuned.

        `dropout` is for the inputs of the linear layers, and only where they are trained.
        """
        if not trainable:
            return {name: layer | {"trainable": False} for name, layer in self.layers.items()}
        dropping = {"dropout": dropout, "dropout_noise_shape": {"*": None}}
        return {
            name: layer | (dropping if layer["class"] == "linear" else {})
            for name, layer in self.layers.items()
        }

    def save(self, path: str | os.PathLike[str], head: Checkpoint | None = None) -> None:
        """Writes a checkpoint for scoring, or to start training from.

        Args:
            head: a model that was trained with the outputs of this one as its features. The
                checkpoint then holds both as one network, with the head's labels and prior.
        """
        if head is None:
            checkpoint = Checkpoint(self.graph.describe(), read_all(self.weights), Position(0))
        else:
            checkpoint = Checkpoint(
                description=(head.description or {}) | self._joined(head).describe(),
                weights=read_all(self.weights | head.lazy_weights),
                position=head.position,
                log_prior=head.log_prior,
                history=head.history,
            )
        write_checkpoint(Path(path), checkpoint)

    def _joined(self, head: Checkpoint) -> Graph:
        graph = stored_graph(head)
        if graph is None or graph.preprocessing != Preprocessing():
            raise ConfigError(
                "A head must be one of our checkpoints, and must take the encoder's outputs as "
                "they are: without `window`, `context_window`, `input_stddev` or a transform."
            )
        if graph.input_dim != self.output_dim:
            raise ConfigError(
                f"The head takes {graph.input_dim} features, and {self.name} gives "
                f"{self.output_dim}."
            )
        if shared := graph.layers.keys() & self.layers.keys():
            raise ConfigError(f"Rename the head's layers {some_of(shared)}; the encoder has those.")
        renamed = dict.fromkeys((FEATURES, f"data:{FEATURES}"), self.output)
        layers = self.network()
        for name, layer in graph.layers.items():
            layers[name] = layer | {"from": [renamed.get(s, s) for s in sources_of(layer)]}
            if layer.get("size_base") in renamed:
                layers[name]["size_base"] = self.output
        own = self.graph
        streams = {**graph.streams, **own.streams}
        return replace(graph, layers=layers, streams=streams, front_end=own.front_end)


def read_encoder(path: Path) -> Pretrained:
    """Opens what `Pretrained.save` wrote of an encoder."""
    checkpoint = read_checkpoint(path, training_state=False, lazily=True)
    graph = stored_graph(checkpoint)
    if graph is None or graph.front_end is None or not graph.output.startswith(PREFIX):
        raise ConfigError(f"{path} is a checkpoint, but not that of a pretrained encoder alone.")
    return Pretrained(str(path), graph.front_end, graph.layers, checkpoint.unread, graph.output)
