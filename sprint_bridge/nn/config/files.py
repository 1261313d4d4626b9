"""Config files in RETURNN's three syntaxes: Python, JSON with comments, and lines."""

import json
import re
from collections.abc import Mapping
from typing import Any

from sprint_bridge.nn.config.options import Text
from sprint_bridge.nn.config.python_config import run_python_config
from sprint_bridge.util.errors import ConfigError
from sprint_bridge.util.limits import MAX_CONFIG_FILES, MAX_CONFIG_NESTING, MAX_SMALL_TEXT_BYTES
from sprint_bridge.util.text import content_lines, read_text

# A string or comment that is never closed matches too, or each would be scanned anew.
_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\\n]+|\\.)*"?|//[^\n]*|/\*.*?(?:\*/|\Z)', re.S)
_TORCH_BACKEND = re.compile(r"""^backend *= *["']torch["']""", re.M)


def read_config(path: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a file's options. A Python config sees `given` through its `config` object."""
    if path.lower().endswith(".onnx"):
        raise ConfigError(
            f"{path} is an ONNX model, and no config. It cannot be trained; to score with it in "
            "`pymod-config`, give it as `load:`."
        )
    return _read(path, given, 0, [])


def _read(path: str, given: Mapping[str, Any], depth: int, sizes: list[int]) -> dict[str, Any]:
    """`sizes` collects those of all files read so far, as includes can multiply."""
    if depth > MAX_CONFIG_NESTING:
        raise ConfigError(f"`include` nests deeper than {MAX_CONFIG_NESTING} files at {path}.")
    text = read_text(path, "config file", MAX_SMALL_TEXT_BYTES)
    sizes.append(len(text))
    if len(sizes) > MAX_CONFIG_FILES or sum(sizes) > MAX_SMALL_TEXT_BYTES:
        raise ConfigError(
            f"With {path}, `include` goes over the limit of {MAX_CONFIG_FILES} files or "
            f"{MAX_SMALL_TEXT_BYTES} bytes in all."
        )
    if not text.strip():
        raise ConfigError(f"The config file {path} is empty.")
    if text.lstrip().startswith("#!") or path.endswith(".py"):
        if _TORCH_BACKEND.search(text):  # Running it would only fail at one of its imports.
            raise ConfigError(f"{path} is a PyTorch config (`backend`); only TensorFlow's run.")
        return run_python_config(text, path, given)
    if _without_comments(text).lstrip().startswith("{"):
        return parse_json(text, path)
    values: dict[str, Any] = {}
    for number, line in content_lines(text):
        key, *rest = line.partition("#")[0].strip().split(None, 1)
        if not rest or rest[0].startswith("=") or "=" in key:
            raise ConfigError(
                f"Line {number} of {path} is {line[:80]!r}, but must be a key, a blank and a "
                "value. A Python config needs `#!` as its first line, or a name that ends in .py."
            )
        if key == "include":
            for name in filter(None, map(str.strip, rest[0].split(","))):
                values.update(_read(name, given, depth + 1, sizes))
        else:
            values[key] = Text(rest[0])
    return values


def parse_json(text: str, path: str) -> dict[str, Any]:
    try:
        return dict(json.loads(_without_comments(text)))
    except RecursionError:
        raise ConfigError(f"{path} nests deeper than {MAX_CONFIG_NESTING} levels.") from None
    except (ValueError, TypeError) as error:
        raise ConfigError(f"{path} is no valid JSON object: {error}.") from error


def _without_comments(text: str) -> str:
    def blanked(match: re.Match[str]) -> str:
        # Blanks keep the line and column numbers of errors right.
        return match[0] if match[0].startswith('"') else re.sub(r"[^\n]", " ", match[0])

    return _STRING_OR_COMMENT.sub(blanked, text)
