"""What `build --start-from` takes over from a system: its encoder, its head and their weights."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from sprint_bridge.nn.graph.graph import FEATURES
from sprint_bridge.nn.graph.rewriting import Layers, reading, sources_of
from sprint_bridge.nn.io.checkpoint import Checkpoint, Position, write_checkpoint
from sprint_bridge.nn.io.lazy import read_all
from sprint_bridge.nn.io.system_files import MODEL, MODEL_CONFIG, system_folder
from sprint_bridge.nn.pretrained.builder import PREFIX
from sprint_bridge.nn.pretrained.model import Pretrained
from sprint_bridge.nn.pretrained.parts import encoder_of
from sprint_bridge.nn.scoring.model import AcousticModel
from sprint_bridge.speech.building.networks import ENCODER_MASKS
from sprint_bridge.speech.system.system import System
from sprint_bridge.util.errors import ConfigError

_OUTPUT = "output"


@dataclass(frozen=True)
class EarlierSystem:
    """An imported system has no `head`, and one that was trained from scratch no `encoder`."""

    checkpoint: Path
    topology: str
    head: Layers | None
    encoder: Pretrained | None = field(compare=False)

    @classmethod
    def read(cls, name: str | os.PathLike[str], output: Path) -> "EarlierSystem":
        folder = system_folder(name)
        if folder.resolve().is_relative_to(output.resolve()):
            raise ConfigError(f"--start-from leaves {name} as it is. Give --output a new folder.")
        system = System.read(folder)
        if MODEL not in system.models.files or MODEL_CONFIG in system.models.files:
            raise ConfigError(
                f"The network of {name} is an ONNX file or has code of its own, so training "
                "cannot go on from it. Leave --start-from out."
            )
        model = AcousticModel(folder)
        assert model.source.checkpoint
        layers = dict(model.graph.layers)
        if masks := layers.pop(ENCODER_MASKS, None):
            layers = reading(layers, sources_of(masks)[0], instead_of=ENCODER_MASKS)
        head = {name: layer for name, layer in layers.items() if not name.startswith(PREFIX)}
        encoder = None
        if len(head) < len(layers):
            assert model.front_end
            weights = model.source.checkpoint.lazy_weights
            encoder = encoder_of(os.fspath(name), model.front_end, layers, weights)
            head = reading(head, FEATURES, instead_of=encoder.output)
        built = None if head[_OUTPUT]["class"] == "copy" else head
        return cls(folder / MODEL, system.topology.name, built, encoder)

    def write_head(self, path: Path, labels: Sequence[str] | None) -> None:
        """Writes its weights for a CTC model's `labels`, or with None all but the last layer's.

        Tied states are numbered anew in each build, so their weights cannot be carried over.
        """
        model = AcousticModel(self.checkpoint)
        assert model.source.checkpoint
        stored = model.source.checkpoint.lazy_weights
        weights = read_all({n: w for n, w in stored.items() if not n.startswith(PREFIX)})
        last = {n: weights.pop(n) for n in list(weights) if n.startswith(f"{_OUTPUT}/")}
        if labels is not None and model.blank is not None:
            known = {label: column for column, label in enumerate(model.labels)}
            columns = [known.get(label, -1) for label in labels]
            for name in (f"{_OUTPUT}/W", f"{_OUTPUT}/b"):
                # A new label starts as the mean of the others.
                with_mean = np.concatenate([last[name], last[name].mean(-1, keepdims=True)], -1)
                weights[name] = with_mean[..., columns]
        write_checkpoint(path, Checkpoint(model.graph.describe(), weights, Position(0)))
