"""What defines a layer class, the table of those classes, and how each reads its options."""

from collections.abc import Callable, Mapping
from dataclasses import MISSING, Field, dataclass
from functools import partial
from typing import Annotated, Any, ClassVar, TypeAlias, TypeVar

from typing_extensions import dataclass_transform, override

from sprint_bridge.nn.config.options import Count as Count
from sprint_bridge.nn.config.options import NonNegative, Options
from sprint_bridge.nn.config.options import Size as Size
from sprint_bridge.nn.config.options import option as option
from sprint_bridge.nn.graph.initializers import ZEROS, Initializer, parse_initializer
from sprint_bridge.nn.graph.shape import LayerError, Shape
from sprint_bridge.nn.graph.timing import Timing
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import did_you_mean

ACTIVATIONS = tuple(
    """
    identity relu relu6 leaky_relu elu selu gelu swish silu softplus softsign softmax log_softmax
    tanh sigmoid log_sigmoid exp log abs square sqrt rsqrt negative sin cos
    """.split()
)


@dataclass(frozen=True)
class Parameter:
    """One stored array. It starts as the initialiser's values plus `origin`, where L2 draws it."""

    shape: tuple[int, ...]
    initializer: Initializer = ZEROS
    is_trained: bool = True
    origin: Array | float = 0.0


@dataclass(frozen=True)
class LayerSpec:
    """A layer class: its typed options, its parameters, and the shape of its output.

    `x` is always the layer's input: its sources side by side, or if it does not join them, the
    first. A field is read from the option of its name, by its type; see `Options.fill`.
    """

    joins_sources: ClassVar[bool] = True
    takes_labels: ClassVar[bool] = False  # whether a source may be sparse
    mixes_frames: ClassVar[bool] = False  # whether it always uses context
    harmless: ClassVar[tuple[str, ...]] = ()  # options that are accepted and change nothing

    @classmethod
    def read(cls, options: "LayerOptions", x: Shape) -> "LayerSpec":
        """Checks the options against the input, and resolves axis names and defaults."""
        return options.fill(cls)

    def parameters(self, x: Shape) -> dict[str, Parameter]:
        return {}

    def output(self, x: Shape) -> Shape:
        return x.with_dim(x.dim)

    def uses_context(self, x: Shape) -> bool:
        """Whether a frame's output depends on other frames, so that their order matters."""
        return self.mixes_frames


@dataclass(frozen=True)
class Observation:
    """What running a user's own code has shown of it."""

    shape: Shape
    uses_context: bool
    parameters: Mapping[str, Parameter]


# Runs a spec with a user's code on sources of these shapes.
Probe: TypeAlias = Callable[[LayerSpec, tuple[Shape, ...]], Observation]
Spec = TypeVar("Spec", bound=LayerSpec)

LAYER_CLASSES: dict[str, type[LayerSpec]] = {}


@dataclass_transform(frozen_default=True)
def layer_class(*names: str) -> Callable[[type[Spec]], type[Spec]]:
    """Makes a spec a frozen dataclass, and registers it under the names that `class` may give."""

    def register(spec: type[Spec]) -> type[Spec]:
        LAYER_CLASSES.update(dict.fromkeys(names, dataclass(frozen=True)(spec)))
        return spec

    return register


@dataclass(frozen=True)
class LayerContext:
    """What a layer's options may depend on, besides its input."""

    kind: str
    sources: tuple[Shape, ...]
    out_type: Mapping[str, Any]  # which matters only where arithmetic does not show it
    shapes: Mapping[str, Shape]  # of the layers before it
    segment_timing: Timing  # of the segment's own frames, without `context_window`
    behavior_version: int
    namespace: Mapping[str, Any]
    probe: Probe
    training: bool


class LayerOptions(Options):
    """The options of one layer or loss. Its errors leave out the layer's name."""

    def __init__(self, values: Mapping[str, Any], context: LayerContext) -> None:
        super().__init__(values, "the layer")
        self.context = context

    @override
    def wrong(self, key: str, expected: str) -> LayerError:
        return LayerError(f"`{key}` must be {expected}, but is {self.values.get(key)!r:.80}.")

    @override
    def unsupported(self, key: str, advice: str) -> LayerError:
        return LayerError(f"the option `{key}` is not supported.{advice}")

    def required(self, key: str) -> Any:
        if not self.has(key):
            raise LayerError(f"it needs the option `{key}`.")
        return self.get(key)

    def size(self, key: str) -> int:
        self.required(key)
        return self.integer(key, 0, 1)

    def optional_integer(self, key: str) -> int | None:
        return self.integer(key, 0) if self.has(key) else None

    def integers(self, key: str, count: int, default: int | None = None, low: int = 1) -> list[int]:
        """Returns `count` numbers, for which one may stand."""
        given = self.required(key) if default is None else self.get(key, default)
        values = list(given) if isinstance(given, list | tuple) else [given] * count
        if len(values) != count or not all(isinstance(v, int) and v >= low for v in values):
            raise self.wrong(key, f"{count} whole numbers of at least {low}")
        return values

    def activation(self, key: str = "activation", default: str = "identity") -> str:
        """Unlike other options, an activation of None is none and not the default."""
        name = self.get(key) or ("identity" if key in self.values else default)
        if name not in ACTIVATIONS:
            hint = did_you_mean(str(name), ACTIVATIONS)
            raise LayerError(f"the activation {name!r} is not supported.{hint}")
        return str(name)

    def initializer(self, key: str, default: Initializer) -> Initializer:
        return parse_initializer(self.get(key)) if self.has(key) else default

    def axes(self, key: str, x: Shape) -> list[int]:
        if 0 in (axes := x.axes(self.required(key))):
            raise LayerError("it cannot work on the batch axis.")
        return axes

    def axis(self, key: str, x: Shape) -> int:
        self.axes(key, x)
        return x.axis(self.get(key))

    @override
    def _field(self, key: str, each: Field[Any]) -> Any:
        if each.default is MISSING:
            self.required(key)
        if isinstance(each.default, Initializer):
            return self.initializer(key, each.default)
        return super()._field(key, each)


Epsilon = NonNegative
DropoutRate = Annotated[float, partial(LayerOptions.number, low=0, high=0.999)]
ActivationName = Annotated[str, LayerOptions.activation]
