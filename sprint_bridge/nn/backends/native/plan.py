"""Turns a computation's nodes into steps, each of which may do the work of several."""

import contextlib
import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from sprint_bridge.nn.graph.computation import Computation
from sprint_bridge.nn.graph.graph import FEATURES
from sprint_bridge.nn.graph.layers.attention import RelativePositionalEncoding, SelfAttention
from sprint_bridge.nn.graph.layers.combination import Combine, Elementwise, Eval
from sprint_bridge.nn.graph.layers.convolution import Conv, TransposedConv
from sprint_bridge.nn.graph.layers.cutting import Slice
from sprint_bridge.nn.graph.layers.dense import Activation, Copy, Linear
from sprint_bridge.nn.graph.layers.encoders import TimeNorm
from sprint_bridge.nn.graph.layers.normalisation import BatchNorm, LayerNorm
from sprint_bridge.nn.graph.layers.recurrent import Lstm
from sprint_bridge.nn.graph.node import Node
from sprint_bridge.nn.graph.shape import Shape
from sprint_bridge.nn.graph.spec import LayerSpec
from sprint_bridge.nn.kernels.epilogue import ACTIVATIONS

# The operations of these specs end in `Call.epilogue`.
_WITH_ACTIVATION = (Linear, Conv, TransposedConv, Activation, Elementwise)
WITH_EPILOGUE = (*_WITH_ACTIVATION, LayerNorm, BatchNorm, TimeNorm)


@dataclass(frozen=True)
class Step:
    """Computes the value `name` as scale * activation(the spec's arithmetic) + residual."""

    name: str
    node: Node
    spec: LayerSpec
    sources: tuple[str, ...]
    source_shapes: tuple[Shape, ...]
    shape: Shape
    activation: str = "identity"
    scale: float = 1.0
    residual: str | None = None
    input_norm: "Step | None" = None  # a layer norm that its product applies

    @property
    def ends_plainly(self) -> bool:
        return self.activation == "identity" and self.scale == 1 and self.residual is None

    @property
    def reads(self) -> tuple[str, ...]:
        table = self.spec.key_shift if isinstance(self.spec, SelfAttention) else None
        return (*self.sources, *filter(None, [table, self.residual]))


@dataclass(frozen=True)
class LstmGroup(LayerSpec):
    """LSTMs that read the same input. They run at once, and write their outputs side by side."""

    lstms: tuple[Step, ...]


@dataclass(frozen=True)
class SampleStack(LayerSpec):
    """Convolutions and norms on single samples, as in wav2vec 2.0. They run block by block."""

    steps: tuple[Step, ...]


def plan(computation: Computation, precision: str = "float32") -> list[Step]:
    """Returns the steps in order. The last gives the output."""
    steps = _with_lstm_groups([step for n in computation.nodes for step in _steps(n, computation)])
    steps = _needed(steps)
    if precision == "int8":
        steps = [
            replace(s, activation="rough_gelu") if s.activation == "gelu" else s for s in steps
        ]
    readers = Counter(name for step in steps for name in step.reads)
    planned: dict[str, Step] = {}
    for step in steps:
        # A value that has one reader need not exist by itself.
        unshared = [
            planned[name] for name in step.sources if name in planned and readers[name] == 1
        ]
        for earlier in unshared:
            if fused := _fused(earlier, step):
                del planned[earlier.name]
                step = replace(fused, name=step.name)
                break
        planned[step.name] = step
    return _with_sample_stacks(list(planned.values()), readers)


def last_reads(steps: Sequence[Step]) -> list[list[str]]:
    """Returns for each step the values that no later one needs."""
    last_readers = {name: index for index, step in enumerate(steps) for name in step.reads}
    return [[n for n in set(step.reads) if last_readers[n] == i] for i, step in enumerate(steps)]


def _needed(steps: Sequence[Step]) -> list[Step]:
    names = {steps[-1].name}
    for step in reversed(steps):
        if step.name in names:
            names.update(step.reads)
    return [step for step in steps if step.name in names]


def _steps(node: Node, computation: Computation) -> list[Step]:
    # A table of positions reads nothing of its source, which may therefore join another step.
    sources = (FEATURES,) if isinstance(node.spec, RelativePositionalEncoding) else node.sources
    shapes = tuple(computation.shapes[source] for source in sources)
    step = Step(
        *(node.name, node, node.spec, sources, shapes, node.shape),
        activation=node.spec.activation if isinstance(node.spec, _WITH_ACTIVATION) else "identity",
    )
    if node.batch_norm is None:
        return [step]
    inner = replace(step, name=f"{node.name}, before its batch norm")
    return [inner, Step(node.name, node, node.batch_norm, (inner.name,), (node.shape,), node.shape)]


def _with_lstm_groups(steps: Sequence[Step]) -> list[Step]:
    result: list[Step] = []
    groups: dict[tuple[str, ...], Step] = {}
    for (is_lstm, _), neighbours in itertools.groupby(
        steps, lambda s: (type(s.spec) is Lstm, s.sources)
    ):
        members = [_reading_group(step, groups.get(step.sources)) for step in neighbours]
        if not is_lstm:
            result += members
            continue
        names = tuple(step.name for step in members)
        edges = [0, *itertools.accumulate(step.shape.dim for step in members)]
        group = groups[names] = replace(
            members[0],
            name=f"the group of {', '.join(names)}",
            spec=LstmGroup(tuple(members)),
            shape=members[0].shape.with_dim(edges[-1]),
        )
        result.append(group)
        for step, (start, end) in zip(members, itertools.pairwise(edges), strict=True):
            result.append(_reading_group(replace(step, spec=Slice(2, start, end, 1)), group))
    return result


def _reading_group(step: Step, group: Step | None) -> Step:
    """A group's output is its LSTMs' outputs joined, which spares the step a copy."""
    if group is None or not step.spec.joins_sources:
        return step
    return replace(step, sources=(group.name,), source_shapes=(group.shape,))


def _with_sample_stacks(steps: Sequence[Step], readers: Counter[str]) -> list[Step]:
    result = [steps[0]]
    for step in steps[1:]:
        last = result[-1]
        members = last.spec.steps if isinstance(last.spec, SampleStack) else (last,)
        is_only_reader = step.sources == (last.name,) and readers[last.name] == 1
        if is_only_reader and _continues_stack(members, step):
            spec = SampleStack((*members, step))
            first = replace(members[0], activation="identity", scale=1.0)
            result[-1] = replace(first, name=step.name, spec=spec, shape=step.shape)
        else:
            result.append(step)
    return result


def _continues_stack(members: Sequence[Step], step: Step) -> bool:
    first = members[0]
    source = first.node.input_shape
    if not (_slides_in_time(first) and source.dim == 1 and source.timing.stride < 1):
        return False
    if step.residual or step.activation not in ACTIVATIONS:
        return False
    if isinstance(step.spec, TimeNorm):
        return len(members) == 1 and first.ends_plainly
    return isinstance(step.spec, LayerNorm) or _slides_in_time(step)


def _slides_in_time(step: Step) -> bool:
    """Whether it is a plain convolution over time alone, without padding."""
    if not isinstance(step.spec, Conv) or step.shape.sizes[:-1] != (None,) or step.residual:
        return False
    [sliding] = step.spec.slidings
    return not sliding.same and sliding.dilation == 1 and step.activation in ACTIVATIONS


def _fused(earlier: Step, step: Step) -> Step | None:
    """Returns one step that does the work of both, if there is one."""
    if isinstance(step.spec, Copy) and len(step.sources) == 1:
        return earlier
    is_norm = isinstance(earlier.spec, LayerNorm) and earlier.ends_plainly
    if is_norm and isinstance(step.spec, Linear | SelfAttention):
        reading_through = replace(step, sources=earlier.sources, input_norm=earlier)
        return reading_through if len(step.sources) == len(earlier.sources) == 1 else None
    if not isinstance(earlier.spec, WITH_EPILOGUE) or earlier.residual:
        return None
    if isinstance(step.spec, Activation) and len(step.sources) == 1:
        return replace(earlier, activation=step.activation) if earlier.ends_plainly else None
    factors = _factors(step)
    if earlier.name not in factors or earlier.activation not in ACTIVATIONS:
        return None
    scale = earlier.scale * factors.pop(earlier.name)
    if list(factors.values()) not in ([], [1]):
        return None
    return replace(earlier, scale=scale, residual=next(iter(factors), None))


def _factors(step: Step) -> dict[str, float]:
    """Returns each source's factor if the step is their weighted sum, and else nothing."""
    spec = step.spec
    if not isinstance(spec, Elementwise) or spec.with_bias or step.activation != "identity":
        return {}
    shapes = (step.shape, *step.source_shapes)
    if any(shape.sizes != step.shape.sizes or shape.classes for shape in shapes):
        return {}
    terms = [_WeightedSum({name: 1.0}) for name in step.sources]
    if isinstance(spec, Combine) and spec.kind == "add":
        return sum(terms[1:], terms[0]).factors
    if isinstance(spec, Eval) and not spec.expression.functions:
        with contextlib.suppress(TypeError, AttributeError):
            return dict(spec.expression.evaluate(dict(enumerate(terms)), {}).factors)
    return {}


@dataclass(frozen=True)
class _WeightedSum:
    """Stands in for the sources of an expression. Any arithmetic but a weighted sum fails on it."""

    factors: dict[str, float]

    def __add__(self, other: "_WeightedSum") -> "_WeightedSum":
        names = self.factors | other.factors
        return _WeightedSum({n: self.factors.get(n, 0) + other.factors.get(n, 0) for n in names})

    def __mul__(self, number: float) -> "_WeightedSum":
        return _WeightedSum({name: factor * float(number) for name, factor in self.factors.items()})

    __rmul__ = __mul__
