"""RETURNN's ways to name an initialiser, as Keras initialisers. Nothing is evaluated."""

import ast
import inspect
from collections.abc import Mapping
from typing import Any

from sprint_bridge.backends.tensorflow.framework import keras
from sprint_bridge.backends.tensorflow.value import LayerError

_ALIASES = {"xavier": "glorotuniform", "glorot": "glorotuniform", "uniform": "randomuniform"}
_CLASSES = {
    name.lower(): value
    for name, value in vars(keras.initializers).items()
    if name[0].isupper() and name != "Initializer" and inspect.isclass(value)
}


def make_initializer(spec: Any, seed: int) -> Any:
    if isinstance(spec, int | float | list):
        return lambda shape: keras.ops.broadcast_to(keras.ops.array(spec, "float32"), shape)
    try:
        name, arguments, keywords = _parsed(spec)
        name = name.rpartition(".")[2].lower().replace("_", "").removesuffix("initializer")
        initializer = _CLASSES[_ALIASES.get(name, name)]
        if "seed" in inspect.signature(initializer).parameters:
            keywords["seed"] = seed
        return initializer(*arguments, **keywords)
    except (KeyError, ValueError, TypeError, SyntaxError) as error:
        raise LayerError(f"the initialiser {spec!r} is not understood ({error}).") from error


def _parsed(spec: Any) -> tuple[str, list[Any], dict[str, Any]]:
    if isinstance(spec, Mapping):
        return spec["class"], [], {key: value for key, value in spec.items() if key != "class"}
    call = ast.parse(spec, mode="eval").body
    if not isinstance(call, ast.Call):
        return spec, [], {}
    keywords = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
    return ast.unparse(call.func), [ast.literal_eval(value) for value in call.args], keywords
