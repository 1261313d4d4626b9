"""RASR's config files: settings whose keys may hold wildcards, of which the most specific wins."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from sprint_bridge.util.atomic import write_file
from sprint_bridge.util.errors import ConfigError
from sprint_bridge.util.limits import MAX_CONFIG_NESTING
from sprint_bridge.util.text import read_text

# How the keys of a search's scales and beam end.
SCALE_KEYS = {
    "lm": "lm.scale",
    "prior": "priori-scale",
    "word_penalty": "acoustic-model.tdp.*.exit",
    "transition": "acoustic-model.tdp.scale",
}
BEAM_KEYS = {
    "threshold": "search-algorithm.score-threshold",
    "size": "search-algorithm.max-beam-size",
}

_INCLUDE = re.compile(r"include\s+([^\s=]\S*)")
_SECTION = re.compile(r"\[(.*?)\]")
_SETTING = re.compile(r"([^\s=#]+)\s*(?:=\s*([^#]*))?(#.*)?")


@dataclass(frozen=True)
class _Line:
    """A line as it was written, and the section that holds after it."""

    text: str
    section: str
    name: str = ""  # within the section; only settings have one
    value: str = ""
    comment: str = ""

    @property
    def key(self) -> str:
        return f"{self.section}.{self.name}".lstrip(".").replace("*.*", "*") if self.name else ""


class RasrConfig:
    """A config that can be read, changed and written. Other lines and comments stay as they are.

    >>> config = RasrConfig.read(path)
    >>> config.set("*.lm.scale", 2 * config.number("lm.scale", 1))
    >>> config.write(path)

    Args:
        arguments: what RASR gets as `--key=value`. They win over the lines, and are not written.
    """

    def __init__(self, text: str = "", arguments: Mapping[str, str] | None = None) -> None:
        self._arguments = dict(arguments or {})
        self._lines: list[_Line] = []
        self._parse(text, "*", (), 0)

    @classmethod
    def read(
        cls, path: Path, arguments: Mapping[str, str] | None = None, folder: Path | None = None
    ) -> "RasrConfig":
        """Puts included files in place. They are sought in `folder`, where RASR will run, too."""
        config = cls("", arguments)
        config._parse(read_text(path, "RASR config"), "*", (folder or path.parent, path.parent), 0)
        return config

    @property
    def settings(self) -> dict[str, str]:
        """The values as they are written, by their full keys."""
        return {line.key: line.value for line in self._lines if line.key} | self._arguments

    def get(self, parameter: str, depth: int = 0) -> str | None:
        """Returns what RASR finds for a parameter's full name, with its variables filled in."""
        settings = self.settings
        keys = [key for key in sorted(settings) if matches(key, parameter)]
        if not keys:
            return None
        best = max(keys, key=lambda key: sum(name != "*" for name in key.split(".")))
        value = re.sub(r"""^[^"']*["'](.*)["'].*$""", r"\1", settings[best])
        return self._resolved(value, parameter.split(".")[:-1], depth)

    def number(self, parameter: str, default: float) -> float:
        value = self.get(parameter)
        try:
            return float(value) if value else default
        except ValueError:
            raise ConfigError(f"RASR's {parameter} is {value!r}, but must be a number.") from None

    def set(self, key: str, value: object) -> None:
        """Changes the line with this full key, or adds one. The value is taken as plain text."""
        self._set_written(key, literal(key, value))

    def set_to_variable(self, key: str, variable: str, comment: str = "") -> None:
        self._set_written(key, f"$({variable})", comment and f"# {comment}")

    def copy(self, component: str, other: str) -> None:
        """Gives the component `other` the settings that are written for `component`."""
        for key, written in self.settings.items():
            if key.startswith(f"{component}."):
                self._set_written(other + key.removeprefix(component), written)

    def _set_written(self, key: str, written: str, comment: str = "") -> None:
        self._arguments.pop(key, None)
        if not any(line.key == key for line in self._lines):
            self._lines.append(_Line("", "", key, comment=comment))
        for index, line in enumerate(self._lines):
            if line.key == key:
                text = f"{line.name} = {written}  {line.comment}".rstrip()
                self._lines[index] = replace(line, text=text, value=written)

    def drop_overridden(self) -> None:
        """Leaves each key once, so that an edit of the file cannot be overridden further down."""
        last = {line.key: line for line in self._lines}
        self._lines = [line for line in self._lines if not line.key or line is last[line.key]]

    def text(self) -> str:
        section = "*"
        texts = []
        for line in self._lines:
            if line.name and line.section != section:
                texts += ["", f"[{line.section}]"]
            if line.name or _SECTION.match(line.text.strip()):
                section = line.section
            texts.append(line.text)
        return "".join(f"{text}\n" for text in texts)

    def write(self, path: Path) -> None:
        write_file(path, self.text().encode())

    def _resolved(self, value: str, selection: list[str], depth: int = 0) -> str:
        def variable(match: re.Match[str]) -> str:
            for length in range(len(selection), -1, -1) if depth < MAX_CONFIG_NESTING else ():
                found = self.get(".".join([*selection[:length], match[1]]), depth + 1)
                if found is not None:
                    return found
            raise ConfigError(f"The RASR config needs {match[1]}. Give --set '*.{match[1]}=...'.")

        return re.sub(r"\$\((.*?)\)", variable, value)

    def _parse(self, text: str, section: str, folders: tuple[Path, ...], depth: int) -> None:
        """`folders` are where included files may be: RASR's own, and that of the text."""
        for line in text.removesuffix("\n").split("\n") if text else ():
            if included := _INCLUDE.match(line.strip()):
                self._include(self._resolved(included[1], []), section, folders or (Path(),), depth)
            elif header := _SECTION.match(line.strip()):
                section = header[1]
                self._lines.append(_Line(line, section))
            elif setting := _SETTING.match(line.strip()):
                value = "true" if setting[2] is None else setting[2].strip()
                self._lines.append(_Line(line, section, setting[1], value, setting[3] or ""))
            else:
                self._lines.append(_Line(line, section))

    def _include(self, name: str, section: str, folders: tuple[Path, ...], depth: int) -> None:
        path = folders[0] / name if (folders[0] / name).is_file() else folders[-1] / name
        if depth >= MAX_CONFIG_NESTING:
            raise ConfigError(f"`include` nests deeper than {MAX_CONFIG_NESTING} files at {path}.")
        self._parse(read_text(path, "RASR config"), section, (folders[0], path.parent), depth + 1)


def literal(name: str, value: object) -> str:
    """Returns a value as a config must hold it, or refuses what RASR would not take as text."""
    if found := re.search(r'[#\n\r"\\]|\$[(\[]', text := str(value)):
        raise ConfigError(f"{name} is {text!r}, but {found[0]!r} is syntax to RASR. Rename it.")
    return f"'{text}'" if "'" in text else text  # RASR keeps what is between the outermost quotes.


def matches(key: str, parameter: str) -> bool:
    """A wildcard stands for any number of names, also for none."""
    parts = (r"(\.[^.]+)*" if name == "*" else re.escape(f".{name}") for name in key.split("."))
    return re.fullmatch("".join(parts), f".{parameter}") is not None
