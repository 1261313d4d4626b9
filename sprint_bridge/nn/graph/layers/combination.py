"""Layers that combine their sources element by element, with broadcasting."""

import ast
import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from typing_extensions import Self

from sprint_bridge.nn.graph.eval_code import EvalCode
from sprint_bridge.nn.graph.expression import Expression, count_axes_from_the_end, is_plain
from sprint_bridge.nn.graph.shape import Content, Shape, broadcast
from sprint_bridge.nn.graph.spec import (
    ActivationName,
    LayerOptions,
    LayerSpec,
    Parameter,
    layer_class,
)

_KINDS = ("add", "average", "sub", "mul", "truediv", "maximum", "minimum", "squared_difference")
_FUNCTIONS = {"average": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide"}
_CONFIG_VALUE = re.compile(r"""self\.network\.get_config\(\)\.typed_value\(['"](\w+)['"]\)""")
_LOGARITHMS = [f"{name}(source(0))" for name in ("safe_log", "tf.log", "tf.math.log")]


@dataclass(frozen=True, kw_only=True)
class Elementwise(LayerSpec):
    """What `combine` and `eval` share: a result of `shape`, then a bias and an activation."""

    joins_sources = False

    shape: Shape
    with_bias: bool = False
    activation: ActivationName = "identity"

    def parameters(self, x: Shape) -> dict[str, Parameter]:
        return {"b": Parameter((self.shape.dim,))} if self.with_bias else {}

    def output(self, x: Shape) -> Shape:
        shape = self.shape.with_dim(self.shape.dim) if self.with_bias else self.shape
        return shape.activated(self.activation)


@layer_class("combine")
class Combine(Elementwise):
    """One operation, named by `kind`, from the first source to the last."""

    harmless = ("eval", "eval_locals")

    kind: str

    @classmethod
    def read(cls, options: LayerOptions, x: Shape) -> LayerSpec:
        if (kind := options.choice("kind", (*_KINDS, "eval"), "")) == "eval":
            return Eval.read(options, x)
        sources = options.context.sources
        shape = broadcast(sources)
        if kind == "average" and all(s.content is Content.PROBABILITIES for s in sources):
            shape = replace(shape, content=Content.PROBABILITIES)
        return options.fill(cls, shape=shape, kind=kind)

    def evaluate(self, sources: Sequence[Any], function_named: Callable[[str], Any]) -> Any:
        """Computes it with a back end's functions, on `sources` that broadcast."""
        result = functools.reduce(function_named(_FUNCTIONS.get(self.kind, self.kind)), sources)
        return result / len(sources) if self.kind == "average" else result


@layer_class("eval")
class Eval(Elementwise):
    """An arithmetic expression of the sources. On labels it gives labels."""

    takes_labels = True

    expression: Expression

    @classmethod
    def read(cls, options: LayerOptions, x: Shape) -> LayerSpec:
        code = options.required("eval")
        given = options.section("eval_locals").values
        if callable(code):
            return FreeEval.of(code, options)
        tree = _parsed(str(code), options)
        names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
        used = {name: given[name] for name in names & given.keys()}
        if not is_plain(tree, given):
            return FreeEval.of(ast.unparse(tree), options)
        if not all(map(_is_numeric, used.values())):
            return FreeEval.of(tree, options)
        expression = Expression(tree, used)
        try:
            sources = [options.context.sources[index] for index in expression.sources]
        except (IndexError, ValueError, TypeError):
            sources = []
        if not sources:
            count = len(options.context.sources)
            raise options.wrong("eval", f"an expression of source(0) to source({count - 1})")
        vectors = [Shape((len(value),)) for value in used.values() if isinstance(value, list)]
        shape = replace(broadcast([*sources, *vectors]), classes=_classes(options, sources))
        if not count_axes_from_the_end(tree, shape):
            return FreeEval.of(tree, options)
        if ast.unparse(tree) in _LOGARITHMS:
            shape = x.activated("log")
        return options.fill(cls, shape=shape, expression=expression)


@dataclass(frozen=True)
class FreeEval(Elementwise):
    """An `eval` layer with a user's own code, which only TensorFlow can run."""

    mixes_frames = True

    code: EvalCode

    @classmethod
    def of(cls, given: str | ast.Expression | Callable[..., Any], options: LayerOptions) -> Self:
        """Takes a function, any text, or the tree of an expression that is known to be plain."""
        context = options.context
        values = options.section("eval_locals").values
        if isinstance(given, ast.Expression):
            code = EvalCode(given, values, None)
        else:
            code = EvalCode.of({"eval": given, "eval_locals": values}, context.namespace)
        spec = options.fill(cls, shape=broadcast(context.sources), code=code)
        shape = context.probe(spec, context.sources).shape
        return replace(spec, shape=replace(shape, classes=_classes(options, context.sources)))


def _is_numeric(value: Any) -> bool:
    return all(isinstance(v, int | float) for v in (value if isinstance(value, list) else [value]))


def _parsed(code: str, options: LayerOptions) -> ast.Expression:
    """Numbers that it reads from the config are put in, as that needs no RETURNN."""

    def value(match: re.Match[str]) -> str:
        found = options.context.namespace.get(match[1])
        return f"({found!r})" if type(found) in (int, float) else match[0]

    try:
        return ast.parse(_CONFIG_VALUE.sub(value, code).strip(), mode="eval")
    except SyntaxError as error:
        raise options.wrong("eval", f"an expression ({error.msg})") from None


def _classes(options: LayerOptions, sources: Sequence[Shape]) -> int | None:
    """Returns how many labels the result can be, or None if it is no label."""
    declared = LayerOptions(options.context.out_type, options.context)
    inherited = sources[0].classes if all(source.classes for source in sources) else None
    if not declared.flag("sparse", inherited is not None):
        return None
    return declared.size("dim") if inherited is None else declared.integer("dim", inherited, 1)
