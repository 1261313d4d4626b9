"""RETURNN's learning-rate file. It looks like Python, and is parsed without being run."""

import ast
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from sprint_bridge.util.errors import DataError
from sprint_bridge.util.text import read_text


@dataclass
class EpochRecord:
    """An epoch's learning rate and scores."""

    learning_rate: float
    scores: dict[str, float] = field(default_factory=dict)


History: TypeAlias = dict[int, EpochRecord]


def read_history(path: Path) -> History:
    text = read_text(path, "learning-rate file").strip()
    try:
        epochs = _value(ast.parse(text or "{}", mode="eval").body)
        return {int(epoch): _record(**fields) for epoch, fields in epochs.items()}
    except (
        SyntaxError,
        ValueError,
        TypeError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        raise DataError(
            f"The learning-rate file {path} cannot be read: {error}. "
            "Mend or remove it, or change `learning_rate_file`."
        ) from error


def format_history(history: History) -> str:
    """Keeps to what i6_core can read: two keywords and plain floats."""
    lines = ["{"]
    for epoch, record in sorted(history.items()):
        lines.append(f"{epoch}: EpochData(learningRate={float(record.learning_rate)!r}, error={{")
        lines += [f"{key!r}: {_float(value)}," for key, value in sorted(record.scores.items())]
        lines.append("}),")
    return "\n".join([*lines, "}", ""])


def _float(value: float) -> str:
    return repr(float(value)) if math.isfinite(value) else f"float('{value}')"


def _record(error: Any = None, **fields: Any) -> EpochRecord:
    scores = error if isinstance(error, dict) else {} if error is None else {"dev_score": error}
    numbers = {str(key): float(v) for key, v in scores.items() if isinstance(v, int | float)}
    return EpochRecord(float(fields.get("learningRate", fields.get("learning_rate", ""))), numbers)


def _value(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(value=value):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_value(operand)
        case ast.Name(id=name) | ast.Attribute(attr=name) if name in ("nan", "inf"):
            return float(name)
        case ast.Dict(keys=keys, values=values):
            return {_value(key): _value(value) for key, value in zip(keys, values, strict=True)}
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_value(item) for item in items]
        case ast.Call(func=ast.Name(id="EpochData"), args=args, keywords=keywords):
            named = dict(zip(("learningRate", "error"), map(_value, args), strict=False))
            return named | {str(keyword.arg): _value(keyword.value) for keyword in keywords}
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name), args=[number]) if (
            name.startswith(("float", "int", "array"))
        ):
            return float(_value(number))
    raise ValueError(f"line {getattr(node, 'lineno', '?')} holds something other than numbers")


def score_keys(histories: Iterable[History]) -> list[str]:
    """Returns the names of all their scores, without RETURNN's notes such as `:meta:device`."""
    records = (record for history in histories for record in history.values())
    return sorted({key for record in records for key in record.scores if key[0] != ":"})
