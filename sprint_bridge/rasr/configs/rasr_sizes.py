"""The sizes in a RASR config, on which model, state tying and flags must agree."""

import contextlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from sprint_bridge.nn.config.network import Stream
from sprint_bridge.nn.config.settings import Settings
from sprint_bridge.nn.data.targets import STREAMS_OF_RASR
from sprint_bridge.nn.graph.computation import Computation
from sprint_bridge.nn.graph.graph import FEATURES, Graph, input_key
from sprint_bridge.nn.graph.rewriting import sources_of
from sprint_bridge.nn.graph.stages import NetworkStages
from sprint_bridge.nn.io.cart import STATES_PER_PHONE
from sprint_bridge.nn.io.prior import vector_xml
from sprint_bridge.nn.io.state_tying import type_and_classes
from sprint_bridge.nn.scoring.loading import find_model
from sprint_bridge.nn.scoring.model import AcousticModel
from sprint_bridge.nn.scoring.naming import is_checkpoint, model_settings
from sprint_bridge.rasr.configs.templates import Template
from sprint_bridge.speech.language.lexicon import read_lexicon
from sprint_bridge.util.errors import BridgeError, ConfigError


@dataclass(frozen=True)
class ModelSizes:
    """None is a size that the model leaves open. A config need not have been trained yet."""

    settings: Settings
    feature_dim: int | None
    classes: int | None  # that RASR's state tying must have
    extra_inputs: Mapping[str, Stream]  # that RASR can only append to the features

    @classmethod
    def of(
        cls, model: str | os.PathLike[str], options: str, trains: bool, needs_outputs: bool
    ) -> "ModelSizes":
        """`needs_outputs` says that RASR takes the network's outputs, and not just gives labels."""
        settings = model_settings(model, None, None, options)
        has_dim = True
        if is_checkpoint(os.fspath(model)):
            graph = find_model(settings).graph
        elif settings.network.is_given:
            has_dim = FEATURES in settings.network.streams
            stages = NetworkStages(settings.network, settings.host_streams(1, 0))
            graph = stages.graph(settings.loading.last_epoch)
        else:
            return cls(settings, None, None, {})
        layers = []
        with contextlib.suppress(ConfigError):  # The output may be chosen when it is scored.
            layers = graph.order(graph.outputs(trains), trains)
        read = {
            input_key(source)
            for layer in layers
            for source in sources_of(graph.layers[layer])
            if source not in graph.layers
        }
        extra = read.intersection(graph.streams) - {FEATURES, *(STREAMS_OF_RASR if trains else ())}
        classes = graph.streams["classes"].dim if "classes" in graph.streams else None
        if needs_outputs:
            classes = _output_dim(settings, graph) or classes
        elif trains and "classes" not in read and not _is_trained_on_classes(graph):
            classes = None
        inputs = {key: graph.streams[key] for key in sorted(extra)}
        return cls(settings, graph.feature_dim if has_dim else None, classes, inputs)

    @property
    def has_own_code(self) -> bool:
        """Whether the config may change features, labels or scores on their way."""
        return bool(self.settings.transform or self.settings.scorer_class)


def set_sizes(
    template: Template, sizes: ModelSizes | None, input_dim: int | None, classes: int | None
) -> None:
    """The flags stand in for what the model leaves open, or what its own code changes."""
    is_binding = sizes and not sizes.has_own_code and sizes.settings.max_segment_length == 1
    if sizes and is_binding and classes and sizes.classes not in (None, classes):
        raise ConfigError(f"--classes is {classes}, but the model has {sizes.classes}.")
    if value := input_dim or (sizes and sizes.feature_dim):
        template.values["INPUT_DIM"] = value
    if value := classes or (sizes and sizes.classes):
        template.values["CLASSES"] = value


def compare_export(
    template: Template, exported: AcousticModel, model: str | os.PathLike[str] | None, options: str
) -> None:
    """The labels and the tying are checked against `model`, but RASR runs the export."""
    if not template.has_blank:
        expected = template.values.setdefault("CLASSES", exported.classes)
    else:
        expected = AcousticModel(model, options=options).classes if model else exported.classes
    if expected != exported.classes:
        raise ConfigError(
            f"{exported} has {exported.classes} outputs, but --model or --classes gives {expected}."
        )


def set_state_tying(
    template: Template, named: dict[str, Path], has_stated_classes: bool, target: Path
) -> None:
    """Also sets the number of classes, on which all sources must agree."""
    is_needed = "CLASSES" in template.values or {"CLASSES", "MIXTURES"} & set(template.variables)
    if path := named.get("state_tying"):
        kind, classes = type_and_classes(path)
        template.config.set("*.acoustic-model.state-tying.type", kind)
        template.config.set("*.acoustic-model.state-tying.file", path)
        source = f"The state tying {path}"
        remedy = "Give the one that the model was trained with."
    elif is_needed and not has_stated_classes and (path := named.get("lexicon")) and path.is_file():
        lexicon = read_lexicon(path)
        classes = STATES_PER_PHONE * len(lexicon.inventory)
        if "silence" in lexicon.special_phonemes:  # It has one state.
            classes -= STATES_PER_PHONE - 1
        source = f"The monophone tying of {path}"
        remedy = "Give the model's --state-tying, or --classes if you will set the tying yourself."
    else:
        _leave_check_to_rasr(template, target)
        return
    if (expected := template.values.setdefault("CLASSES", classes)) != classes:
        raise ConfigError(f"{source} has {classes} classes, but the model has {expected}. {remedy}")


def _leave_check_to_rasr(template: Template, target: Path) -> None:
    """nn-trainer tells the plugin nothing of its tying, but compares it with the class weights."""
    if template.trains and "ALIGNMENT" in template.variables and "CLASSES" in template.values:
        classes = int(str(template.values["CLASSES"]))
        comment = "Ones, by which RASR refuses a state tying of another size than the model's."
        template.set_to_variable("*.class-weights-file", "CLASS_WEIGHTS", comment)
        ones = vector_xml(["1"] * classes).encode()
        template.add_file("CLASS_WEIGHTS", target.with_name(f"ones.{classes}.xml"), ones)


def _output_dim(settings: Settings, graph: Graph) -> int | None:
    """Returns None where only the config's own code, or the size of the features, could tell."""
    if settings.scorer_class is None and not settings.vocabularies:
        with contextlib.suppress(BridgeError):
            return Computation(graph, training=False).output_shape(graph.output).dim
    return None


def _is_trained_on_classes(graph: Graph) -> bool:
    return any(
        layer.get("loss") not in (None, "ctc") and layer.get("target") == "classes"
        for layer in graph.layers.values()
    )
