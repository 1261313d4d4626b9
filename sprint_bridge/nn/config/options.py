"""A table of options whose values get their type when they are read."""

import ast
import json
import math
import numbers
import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import MISSING, Field, field, fields
from functools import partial
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from sprint_bridge.util.errors import ConfigError, did_you_mean
from sprint_bridge.util.limits import MAX_CONFIG_NESTING
from sprint_bridge.util.text import file_name

_TRUE = ("true", "yes", "on")
_FALSE = ("false", "no", "off")

Filled = TypeVar("Filled")


def option(key: str, default: Any = MISSING) -> Any:
    """Declares a field that `Options.fill` reads from the option `key`."""
    return field(default=default, metadata={"key": key})


class Text(str):
    """A value from an option string or a lines config, which has no type of its own."""


class Options:
    """Checked access to `values`. `origin` says in errors where they come from."""

    def __init__(self, values: Mapping[str, Any], origin: str) -> None:
        if not isinstance(values, Mapping):
            raise ConfigError(f"{origin} must be a dictionary, but is {values!r:.80}.")
        self.values = values
        self.origin = origin
        self._read: set[str] = set()

    def wrong(self, key: str, expected: str) -> ConfigError:
        return ConfigError(
            f"`{key}` in {self.origin} is {self.values.get(key)!r:.80}, but must be {expected}."
        )

    def not_among(self, key: str, value: str, choices: Collection[str]) -> ConfigError:
        wrong = self.wrong(key, f"one of {', '.join(choices)}")
        return type(wrong)(f"{wrong}{did_you_mean(value, choices)}")

    def unsupported(self, key: str, advice: str) -> ConfigError:
        return ConfigError(f"`{key}` in {self.origin} is not supported.{advice}")

    def get(self, key: str, default: Any = None) -> Any:
        """Returns the value as it stands; None and the text `None` mean that it is unset."""
        self._read.add(key)
        value = self.values.get(key)
        unset = value is None or (isinstance(value, Text) and value in ("", "None"))
        if not unset and isinstance(value, Mapping | list | tuple):
            self._check_nesting(key, value)
        return default if unset else value

    def has(self, key: str) -> bool:
        return self.get(key) is not None

    def structure(self, key: str, default: Any = None) -> Any:
        """Like `get`, but text that is JSON or a truth value is parsed."""
        value = self.get(key, default)
        if not isinstance(value, Text):
            return value
        if value.lower() in _TRUE + _FALSE:
            return value.lower() in _TRUE
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            return value

    def text(self, key: str, default: str = "") -> str:
        value = self.get(key, default)
        if not isinstance(value, str | os.PathLike):
            raise self.wrong(key, "text")
        return file_name(str(value))

    def choice(self, key: str, choices: Collection[str], default: str) -> str:
        if (value := str(self.get(key, default)).lower()) not in choices:
            raise self.not_among(key, value, choices)
        return value

    def flag(self, key: str, default: bool = False) -> bool:
        value = self.structure(key, default)
        if not isinstance(value, numbers.Integral):
            raise self.wrong(key, "true or false")
        return bool(value)

    def number(
        self, key: str, default: float, low: float = -math.inf, high: float = math.inf
    ) -> float:
        if not self.has(key):
            return default
        try:
            value = float(self.get(key))
        except (TypeError, ValueError, OverflowError):
            raise self.wrong(key, "a number") from None
        if not low <= value <= high:
            raise self.wrong(key, f"at least {low}" if high == math.inf else f"{low} to {high}")
        return value

    def integer(self, key: str, default: int, low: float = -math.inf) -> int:
        value = float(self.number(key, default, low))
        if not value.is_integer():
            raise self.wrong(key, "a whole number")
        return int(value)

    def items(self, key: str) -> list[Any]:
        """Returns a list. In text, commas or semicolons separate its items."""
        value = self.structure(key, [])
        if isinstance(value, Text):
            return [Text(item.strip()) for item in re.split("[,;]", value) if item.strip()]
        is_sequence = hasattr(value, "__iter__") and not isinstance(value, str | Mapping)
        return list(value) if is_sequence else [value]

    def function(self, key: str) -> Callable[..., Any] | None:
        value: Callable[..., Any] | None = self.get(key)
        if value is not None and not callable(value):
            raise self.wrong(key, "a function in a Python config")
        return value

    def section(self, key: str) -> "Options":
        return Options(self.structure(key, {}), f"`{key}` of {self.origin}")

    def fill(self, cls: type[Filled], **known: Any) -> Filled:
        """Makes a dataclass of `known` fields, and reads the others by their types and defaults."""
        for each in fields(cls):  # type: ignore[arg-type]
            if each.name not in known:
                known[each.name] = self._field(each.metadata.get("key", each.name), each)
        return cls(**known)

    def refuse_unread(self, harmless: Collection[str] = ()) -> None:
        """Raises for the first key that nothing has asked for."""
        for key, value in self.values.items():
            if key not in self._read and key not in harmless and value is not None:
                raise self.unsupported(key, did_you_mean(str(key), self._read))

    def _field(self, key: str, each: Field[Any]) -> Any:
        if get_origin(each.type) is Literal:
            return self.choice(key, get_args(each.type), "") if self.has(key) else each.default
        if each.default is None and not self.has(key):
            return None
        read = _READERS.get(each.type) or get_args(each.type)[1]
        return read(self, key, each.default)

    def _check_nesting(self, key: str, value: Any) -> None:
        level = [value]
        for _ in range(MAX_CONFIG_NESTING):
            children = (c for v in level for c in (v.values() if isinstance(v, Mapping) else v))
            level = [
                *{id(c): c for c in children if isinstance(c, Mapping | list | tuple)}.values()
            ]
            if not level:
                return
        raise ConfigError(
            f"`{key}` in {self.origin} nests deeper than the limit of {MAX_CONFIG_NESTING} levels."
        )


_READERS: dict[Any, Callable[..., Any]] = {
    **dict.fromkeys((bool, bool | None), Options.flag),
    **dict.fromkeys((int, int | None), Options.integer),
    float: Options.number,
    str: Options.text,
}
Size = Annotated[int, partial(Options.integer, low=1)]
Count = Annotated[int, partial(Options.integer, low=0)]
NonNegative = Annotated[float, partial(Options.number, low=0)]


def parse_option_string(text: str) -> dict[str, Text]:
    """Splits `key:value,key:value`. An item without a colon may lead, and names the config."""
    if os.path.isfile(file_name(text)):
        return {"configfile": Text(text)}
    pairs: dict[str, Text] = {}
    for item in filter(None, map(str.strip, text.split(","))):
        key, colon, value = map(str.strip, item.partition(":"))
        if not colon and not pairs and "=" not in item:
            key = "configfile"
            value = item
        elif not colon or not key:
            raise ConfigError(
                f"{item!r} in the option string (`pymod-config`) is not `key:value`. "
                "A value cannot hold a comma; separate list items with semicolons."
            )
        is_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
        pairs[key] = Text(value[1:-1] if is_quoted else value)
    return pairs


def split_option_string(text: str) -> tuple[str, dict[str, Text]]:
    """Returns the config file that it names, if any, and its other options."""
    pairs = parse_option_string(text)
    return str(pairs.pop("configfile", "")), pairs


def split_model_options(text: str) -> tuple[str, dict[str, Text]]:
    """Returns the config file, or else the model of `load`, and the other options."""
    name, others = split_option_string(text)
    return name or str(others.pop("load", "")), others


def parse_override_arguments(words: Sequence[str]) -> dict[str, Any]:
    """Reads `++key value` pairs. A value that is a Python literal has its type; none is run."""
    keys = words[::2]
    values = words[1::2]
    if len(keys) != len(values) or not all(key.startswith("++") for key in keys):
        raise ConfigError(f"After the config come pairs `++key value`, not {' '.join(words)!r}.")
    return {key[2:]: _literal(value) for key, value in zip(keys, values, strict=True)}


def _literal(text: str) -> Any:
    """Numbers stay text, which gets its type from the option: a file may be called `5`."""
    if text.startswith("+-"):  # RETURNN's way to write a negative number
        text = text[1:]
    try:
        value = ast.literal_eval(text) if text.startswith(tuple("[{(\"'")) else None
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        value = None
    return Text(text) if value is None else value
