"""Users' own Keras layers (`config.Name`) and whole Keras models."""

import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from typing_extensions import Self

from sprint_bridge.nn.graph.shape import Content, LayerError, Shape
from sprint_bridge.nn.graph.spec import LayerOptions, LayerSpec, Observation, Parameter, layer_class

USER_LAYER = "config."


@layer_class(USER_LAYER, "keras")
class KerasLayer(LayerSpec):
    """Maps [batch, time, feature] to the same axes. All else is seen by running it."""

    make: Callable[[], Any] | Mapping[str, Any]  # the latter is Keras's description of a model
    is_model: bool  # A model's output counts as logits, even if it ends in a softmax.
    observed: Observation

    @classmethod
    def read(cls, options: LayerOptions, x: Shape) -> Self:
        x.require_sequence()
        context = options.context
        make = options.get("model")
        outputs = None
        if is_model := context.kind == "keras":
            outputs = options.optional_integer("outputs")
            if callable(make):
                sizes = (x.dim, outputs)[: len(inspect.signature(make).parameters)]
                make = functools.partial(make, *sizes)
        else:
            name = context.kind.removeprefix(USER_LAYER)
            if not callable(context.namespace.get(name)):
                raise LayerError(f"it needs a config that defines the Keras layer `{name}`.")
            keywords = {key: options.get(key) for key in options.values}
            make = functools.partial(context.namespace[name], **keywords)
        spec = cls(make, is_model, Observation(x, True, {}))
        observed = context.probe(spec, (x,))
        if outputs not in (None, observed.shape.dim):
            raise LayerError(
                f"the model has {observed.shape.dim} outputs, but `num_outputs` gives {outputs}."
            )
        return replace(spec, observed=observed)

    @property
    def takes_logarithm(self) -> bool:
        return self.is_model and self.observed.shape.is_distribution

    def parameters(self, x: Shape) -> dict[str, Parameter]:
        return dict(self.observed.parameters)

    def output(self, x: Shape) -> Shape:
        return replace(self.observed.shape, content=Content.VALUES)

    def uses_context(self, x: Shape) -> bool:
        return self.observed.uses_context
