"""A trained model as an object that says what it is."""

import contextlib
import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sprint_bridge.nn.config.settings import ConfigSource
from sprint_bridge.nn.data.segment import Segment
from sprint_bridge.nn.frontends.front_end import FrontEnd
from sprint_bridge.nn.graph.computation import Computation, NeedsTensorFlow
from sprint_bridge.nn.graph.weights import in_our_layout, stored_graph
from sprint_bridge.nn.io.checkpoint import Checkpoint, Position, write_checkpoint
from sprint_bridge.nn.io.lazy import read_all
from sprint_bridge.nn.io.onnx_file import refuse_onnx
from sprint_bridge.nn.scoring.loading import find_model, needs_code
from sprint_bridge.nn.scoring.naming import Overrides, as_overrides, model_settings
from sprint_bridge.nn.scoring.scorer import Scorer
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import ConfigError

_BLANK_LABEL = "<blank>"


class AcousticModel:
    """Scores features [T, D]. The back end is loaded on first use.

    >>> model = AcousticModel("blstm.config", epoch=5)
    >>> model.log_posteriors(features)

    Args:
        model: a config (file or dictionary), a checkpoint, an ONNX file, or a system's folder.
        epoch: with a config, the epoch to load; by default the newest.
        config: with one of RETURNN's checkpoints, its config.
        layer: the layer to take outputs from.
        options: overrides, as a dictionary or as `key:value,key:value`.
        trust_code: whether a system's own Python may run, if its network needs that.
    """

    def __init__(
        self,
        model: ConfigSource,
        *,
        epoch: int | None = None,
        config: ConfigSource | None = None,
        layer: str | None = None,
        options: Overrides = None,
        trust_code: bool = False,
    ) -> None:
        overrides = as_overrides(options)
        if layer:
            overrides["forward_output_layer"] = layer
        if trust_code:
            overrides["trust_code"] = True
        self.source = find_model(model_settings(model, epoch, config, overrides))
        self.settings = self.source.settings
        self.graph = self.source.graph

    def __str__(self) -> str:
        return str(self.source)

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.source, keeps_bad_features=False)

    @cached_property
    def computation(self) -> Computation:
        """Loads the back end only if the config's own code must run to tell its shapes."""
        with contextlib.suppress(NeedsTensorFlow):
            return Computation(self.graph, training=False)
        return self.scorer.computation

    @property
    def epoch(self) -> int:
        return self.source.checkpoint.position.epoch if self.source.checkpoint else 0

    @property
    def front_end(self) -> FrontEnd | None:
        """What makes its features of samples; None if they come from elsewhere, such as RASR."""
        return self.graph.front_end

    @property
    def input_dim(self) -> int:
        return self.graph.feature_dim

    @property
    def classes(self) -> int:
        return self.computation.output_shape(self.graph.output).dim

    @property
    def frame_step(self) -> int:
        """The number of input frames for which the network gives one output."""
        return max(round(self.computation.shapes[self.graph.output].timing.stride), 1)

    @property
    def blank(self) -> int | None:
        """CTC's blank; None for any other model."""
        return self.graph.blank_of(self.graph.output, self.classes)

    @property
    def needs_input_rate(self) -> bool:
        """Whether a search needs one of its outputs for each input frame, as an HMM does."""
        return (
            self.blank is None and self.computation.shapes[self.graph.output].time_axis is not None
        )

    @cached_property
    def labels(self) -> list[str]:
        """The name of each class: from `labels`, else from the vocabulary, else its number."""
        if len(self.graph.labels) == self.classes:
            return list(self.graph.labels)
        if self.graph.labels and self.graph.output == "output":
            raise ConfigError(
                f"`labels` names {len(self.graph.labels)} classes, but {self} has {self.classes}."
            )
        symbols = self.graph.vocabularies.get(self.target, [])
        count = self.classes if self.blank is None else self.classes - 1
        names = [symbols[index] if index < len(symbols) else str(index) for index in range(count)]
        if self.blank is not None:
            names.insert(self.blank, _BLANK_LABEL)
        return names

    @property
    def target(self) -> str:
        """The key of what the output was trained to give, or the empty text."""
        return self.graph.target_of(self.graph.output)

    @cached_property
    def log_prior(self) -> Array | None:
        """The floored prior [C] of `prior_file`, of the system or of the checkpoint."""
        return self.source.log_prior(self.classes)

    @property
    def needs_code(self) -> bool:
        """Whether its checkpoint can only be scored together with the config's Python."""
        return not self.source.onnx and needs_code(self.graph)

    def log_posteriors(self, features: ArrayLike) -> Array:
        """Returns [T', C]."""
        return self.scorer.log_posteriors(Segment(None, np.asarray(features)))

    def outputs(self, features: ArrayLike) -> Array:
        """Returns the layer's activations [T', C]; for a softmax, posteriors."""
        return self.scorer.outputs(Segment(None, np.asarray(features)))

    def best_classes(self, outputs: Array) -> Array:
        """Returns each frame's best class, or for CTC the best path without repeats and blanks."""
        best: Array = outputs.argmax(axis=1)
        if self.blank is None:
            return best
        return np.asarray(best[(np.diff(best, prepend=-1) != 0) & (best != self.blank)])

    def as_checkpoint(self) -> Checkpoint:
        """Returns all weights in our layout, and the prior, without the state of training."""
        refuse_onnx(str(self))
        stored = self.source.checkpoint or Checkpoint(None, {}, Position(0))
        return Checkpoint(
            description=self._description() | {"speakers": self.source.speakers},
            weights=in_our_layout(stored, self.graph)
            | read_all(self.source.weights(self.computation)),
            position=stored.position if stored.position.finished else Position(0),
            log_prior=self.log_prior,
            history=stored.history,
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a checkpoint for scoring, which lacks the optimiser's state."""
        write_checkpoint(Path(path), self.as_checkpoint())

    def _description(self) -> dict[str, Any]:
        """Keeps what Keras said in training of a model that a function of the config made."""
        described = self.graph.describe()
        stored = stored_graph(self.source.checkpoint)
        for name, layer in stored.layers.items() if stored else ():
            if layer["class"] == "keras" and name in described["layers"]:
                described["layers"][name]["model"] = layer["model"]
        return described
