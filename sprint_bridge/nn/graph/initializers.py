"""RETURNN's ways to name an initialiser. Nothing is evaluated."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from sprint_bridge.nn.graph.shape import LayerError

# Keras's initialisers with their arguments.
_ARGUMENTS = {
    **dict.fromkeys(("Zeros", "Ones", "GlorotUniform", "GlorotNormal"), ""),
    **dict.fromkeys(("HeUniform", "HeNormal", "LecunUniform", "LecunNormal"), ""),
    **dict.fromkeys(("RandomNormal", "TruncatedNormal"), "mean stddev"),
    **dict.fromkeys(("Orthogonal", "Identity"), "gain"),
    "Constant": "value",
    "RandomUniform": "minval maxval",
    "VarianceScaling": "scale mode distribution",
    "STFT": "side window scaling periodic",
}
_NAMES = {name.lower(): name for name in _ARGUMENTS}
_NAMES |= {"xavier": "GlorotUniform", "glorot": "GlorotUniform", "uniform": "RandomUniform"}


@dataclass(frozen=True)
class Initializer:
    """The name of one of Keras's initialisers, and its keywords."""

    name: str
    keywords: Mapping[str, Any] = field(default_factory=dict)

    @property
    def is_arbitrary(self) -> bool:
        """Whether it draws random values, and no seed says that these very ones are meant."""
        is_fixed = self.name in ("Zeros", "Ones", "Constant", "Identity", "STFT")
        return not is_fixed and "seed" not in self.keywords


def parse_initializer(given: Any) -> Initializer:
    """Takes a constant, a name, a call such as `random_normal(stddev=0.1)`, or a dictionary."""
    if isinstance(given, int | float | list):
        return Initializer("Constant", {"value": given})
    try:
        name, arguments, keywords = _parts(given)
        name = _NAMES[name.rpartition(".")[2].lower().replace("_", "").removesuffix("initializer")]
        known = [*_ARGUMENTS[name].split(), "seed"]
        if len(arguments) > len(known) or keywords.keys() - set(known):
            raise ValueError(f"its arguments are {', '.join(known)}")
    except (KeyError, ValueError, TypeError, SyntaxError, AttributeError) as error:
        raise LayerError(f"the initialiser {given!r} is not understood ({error}).") from error
    return Initializer(name, dict(zip(known, arguments, strict=False)) | keywords)


def _parts(given: Any) -> tuple[str, list[Any], dict[str, Any]]:
    if isinstance(given, Mapping):
        return given["class"], [], {key: value for key, value in given.items() if key != "class"}
    call = ast.parse(given, mode="eval").body
    if not isinstance(call, ast.Call):
        return given, [], {}
    keywords = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
    return ast.unparse(call.func), [ast.literal_eval(value) for value in call.args], keywords


ZEROS = parse_initializer(0.0)
ONES = parse_initializer(1.0)
GLOROT = parse_initializer("glorot")
