"""The expressions of `eval` layers that can do nothing but compute, whoever wrote them."""

import ast
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from sprint_bridge.nn.graph.shape import Shape
from sprint_bridge.nn.graph.spec import ACTIVATIONS

# These are called as `tf.name`, `tf.math.name` or `tf.nn.name`.
TF_FUNCTIONS = (
    *ACTIVATIONS,
    *"add subtract multiply divide pow maximum minimum clip_by_value stop_gradient log1p".split(),
    *"floordiv floormod cast where l2_normalize".split(),
    *"equal not_equal less less_equal greater greater_equal".split(),
)
TYPES = ("float32", "int32", "bool")  # for `cast`; a back end lists them among its functions
BARE_FUNCTIONS = ("safe_log", "safe_exp")
_PLAIN_NODES = (
    *(ast.Expression, ast.BinOp, ast.UnaryOp, ast.operator, ast.unaryop),
    *(ast.Call, ast.keyword, ast.Load),
)


def is_plain(tree: ast.AST, local_names: Collection[str]) -> bool:
    """Tells whether an expression uses only numbers, operators, known functions and its locals."""
    if isinstance(tree, ast.Attribute):
        module, _, function = ast.unparse(tree).rpartition(".")
        return module in ("tf", "tf.math", "tf.nn") and function in (*TF_FUNCTIONS, *TYPES)
    if isinstance(tree, ast.Name):
        return tree.id in ("source", *BARE_FUNCTIONS) or tree.id in local_names
    if isinstance(tree, ast.Constant):
        return isinstance(tree.value, int | float)
    children = ast.iter_child_nodes(tree)
    return isinstance(tree, _PLAIN_NODES) and all(is_plain(c, local_names) for c in children)


@dataclass(frozen=True)
class Expression:
    """A plain expression, whose locals are numbers or lists with one for each feature."""

    tree: ast.Expression
    constants: Mapping[str, Any]

    @property
    def functions(self) -> set[str]:
        """The names of the functions that it calls, without `tf.`."""
        return {ast.unparse(call.func).rpartition(".")[2] for call in self._calls()} - {"source"}

    @property
    def sources(self) -> list[int]:
        """The indices of the sources that it reads."""
        calls = (call for call in self._calls() if ast.unparse(call.func) == "source")
        return sorted({ast.literal_eval(call.args[0]) for call in calls})

    def evaluate(
        self, sources: Mapping[int, Any], functions: Mapping[str, Callable[..., Any]]
    ) -> Any:
        """Computes it with a back end's `functions`, on `sources` that broadcast."""
        library = SimpleNamespace(**functions)
        library.math = library.nn = library
        names = {"source": lambda index, **_: sources[index], "tf": library}
        code = compile(self.tree, "<eval>", "eval")
        return eval(code, {"__builtins__": {}, **functions, **names, **self.constants})

    def _calls(self) -> list[ast.Call]:
        return [node for node in ast.walk(self.tree) if isinstance(node, ast.Call)]


def count_axes_from_the_end(tree: ast.Expression, shape: Shape) -> bool:
    """Rewrites each `axis=`, so that it holds with and without a batch axis.

    Returns whether the expression stays within each frame, as its functions know no padding.
    """
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        keyword = next((keyword for keyword in call.keywords if keyword.arg == "axis"), None)
        if keyword is None and not ast.unparse(call.func).endswith("l2_normalize"):
            continue
        if keyword is None or not re.fullmatch(r"-?\d", number := ast.unparse(keyword.value)):
            return False
        if (axis := shape.axis(number)) in (0, shape.time_axis):
            return False
        keyword.value = ast.copy_location(ast.Constant(axis - shape.rank), keyword.value)
    return True
