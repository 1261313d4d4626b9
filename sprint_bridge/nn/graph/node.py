"""One layer of a network: its spec, and the options that layers of all classes take."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sprint_bridge.nn.graph.graph import CODE
from sprint_bridge.nn.graph.layers.normalisation import BatchNorm
from sprint_bridge.nn.graph.layers.user import USER_LAYER, KerasLayer
from sprint_bridge.nn.graph.losses import Loss
from sprint_bridge.nn.graph.rewriting import sources_of
from sprint_bridge.nn.graph.shape import LayerError, Shape, joined
from sprint_bridge.nn.graph.spec import (
    LAYER_CLASSES,
    LayerContext,
    LayerOptions,
    LayerSpec,
    Parameter,
)
from sprint_bridge.util.errors import ConfigError, did_you_mean

_COMMON = (
    *("class", "from", "dropout", "dropout_noise_shape", "L2", "trainable", "batch_norm"),
    *("reuse_params", "loss", "loss_opts", "loss_scale", "target", "is_output_layer"),
    "learning_rate_scale",
)
_HARMLESS = ("out_type", "eval_for_output_loss", "collocate_with", "need_last")
# Each is harmless with this value, and refused otherwise.
_NEUTRAL = {"sampling": 1, "only_on_eval": False, "cheating": False}


@dataclass(frozen=True)
class Node:
    """A layer runs dropout on its input, then its spec, then `batch_norm` if it has one."""

    name: str
    kind: str
    sources: tuple[str, ...]
    spec: LayerSpec
    input_shape: Shape
    shape: Shape
    dropout: float
    elementwise_dropout: bool
    l2: float
    trainable: bool
    learning_rate_scale: float
    batch_norm: BatchNorm | None
    owner: str  # the layer whose parameters it uses
    loss: Loss | None

    def parameters(self) -> dict[str, Parameter]:
        """Returns them by their names in a checkpoint."""
        found = self.spec.parameters(self.input_shape)
        for part in (self.batch_norm, self.loss):
            found |= part.parameters(self.shape) if part else {}
        return {self.path(name): parameter for name, parameter in found.items()}

    def path(self, parameter: str) -> str:
        return f"{self.owner}/{parameter}"

    def wrong(self, problem: object) -> ConfigError:
        return layer_error(self.name, self.kind, problem)


def layer_error(name: str, kind: str, problem: object) -> ConfigError:
    return ConfigError(f"Layer `{name}` (class `{kind}`): {problem}")


def read_node(name: str, layer: Mapping[str, Any], context: LayerContext) -> Node:
    common = LayerOptions(layer, context)
    kind = USER_LAYER if context.kind.startswith(USER_LAYER) else context.kind
    if (spec_class := LAYER_CLASSES.get(kind)) is None:
        raise LayerError(f"this class is not supported.{did_you_mean(context.kind, LAYER_CLASSES)}")
    dropout = common.number("dropout", 0.0, 0, 0.999)
    x = _input_shape(spec_class, context.sources, dropout)
    options = LayerOptions(_own_options(layer), context)
    spec = spec_class.read(options, x)
    options.refuse_unread(("n_out", *spec.harmless))
    shape = spec.output(x)
    batch_norm = None
    # Any layer may state its size, to have it checked. A user's layer takes it as a keyword.
    stated = None if isinstance(spec, KerasLayer) else common.optional_integer("n_out")
    if stated not in (None, shape.classes or shape.dim):
        raise LayerError(f"`n_out` is {stated}, but its output has dimension {shape.dim}.")
    if (given := common.get("batch_norm")) or given == {}:
        options = LayerOptions(given if isinstance(given, Mapping) else {}, context)
        batch_norm = BatchNorm.read(options, shape)
        options.refuse_unread(BatchNorm.harmless)
        shape = batch_norm.output(shape)
    if (noise_shape := common.get("dropout_noise_shape", {})) not in ({}, {"*": None}):
        raise common.wrong("dropout_noise_shape", 'unset or {"*": None}')
    return Node(
        name=name,
        kind=context.kind,
        sources=tuple(sources_of(layer)),
        spec=spec,
        input_shape=x,
        shape=shape,
        dropout=dropout,
        elementwise_dropout=bool(noise_shape),
        l2=common.number("L2", 0.0, 0),
        trainable=common.flag("trainable", True),
        learning_rate_scale=common.number("learning_rate_scale", 1.0, 0),
        batch_norm=batch_norm,
        owner=common.text("reuse_params", name),
        loss=Loss.read(common) if context.training and common.has("loss") else None,
    )


def _input_shape(spec_class: type[LayerSpec], sources: tuple[Shape, ...], dropout: float) -> Shape:
    if not sources:
        raise LayerError("`from` is empty.")
    has_labels = any(source.classes for source in sources)
    if has_labels and not spec_class.takes_labels:
        raise LayerError("it needs vectors, but a source holds labels. Embed them by `linear`.")
    if dropout and (has_labels or not spec_class.joins_sources):
        raise LayerError("it takes no `dropout`. Add a `dropout` layer.")
    return joined(sources) if spec_class.joins_sources else sources[0]


def _own_options(layer: Mapping[str, Any]) -> dict[str, Any]:
    own = {
        key: value
        for key, value in layer.items()
        if key not in (*_COMMON, *_HARMLESS) and _NEUTRAL.get(key, ...) != value
    }
    for key, value in own.items():
        if isinstance(value, Mapping) and CODE in value:
            raise LayerError(
                f"`{key}` is Python code ({value[CODE]}), which a checkpoint does not hold. "
                "Give the config too (`configfile`, --config)."
            )
    return own
