"""RASR's config files: settings whose keys may hold wildcards, of which the most specific wins."""

import re
from collections.abc import Mapping
from pathlib import Path

from sprint_bridge.errors import ConfigError
from sprint_bridge.limits import MAX_CONFIG_NESTING
from sprint_bridge.text import content_lines, read_text

SECTION = re.compile(r"\[(.*?)\]")
SETTING = re.compile(r"([^\s=#]+)\s*(?:=\s*([^#]*))?")


def full_key(section: str, key: str) -> str:
    return f"{section}.{key}".lstrip(".").replace("*.*", "*")


def literal(name: str, value: object) -> str:
    """Returns a value as a config must hold it, or refuses what RASR would not take as text."""
    if found := re.search(r'[#\n\r"\\]|\$[(\[]', text := str(value)):
        raise ConfigError(f"{name} is {text!r}, but {found[0]!r} is syntax to RASR. Rename it.")
    return f"'{text}'" if "'" in text else text  # RASR keeps what is between the outermost quotes.


class RasrConfig:
    """A config file with its includes, and with the `--key=value` arguments that go with it."""

    def __init__(self, path: Path, arguments: Mapping[str, str], folder: Path) -> None:
        """`folder` is the one that RASR will run in."""
        self._folder = folder
        self.settings = dict(arguments)
        self._read(path, "*", 0)
        self.settings |= arguments

    def get(self, parameter: str, depth: int = 0) -> str | None:
        """Returns what RASR finds for a parameter's full name, with its variables filled in."""
        names = parameter.split(".")
        keys = [key for key in sorted(self.settings) if matches(key, parameter)]
        if not keys:
            return None
        best = max(keys, key=lambda key: sum(name != "*" for name in key.split(".")))
        value = re.sub(r"""^[^"']*["'](.*)["'].*$""", r"\1", self.settings[best])
        return self._resolved(value, names[:-1], depth)

    def _resolved(self, value: str, selection: list[str], depth: int = 0) -> str:
        def variable(match: re.Match[str]) -> str:
            for length in range(len(selection), -1, -1) if depth < MAX_CONFIG_NESTING else ():
                found = self.get(".".join([*selection[:length], match[1]]), depth + 1)
                if found is not None:
                    return found
            raise ConfigError(f"The RASR config needs {match[1]}. Give --set '*.{match[1]}=...'.")

        return re.sub(r"\$\((.*?)\)", variable, value)

    def _read(self, path: Path, section: str, depth: int) -> None:
        if depth > MAX_CONFIG_NESTING:
            raise ConfigError(f"`include` nests deeper than {MAX_CONFIG_NESTING} files at {path}.")
        for _, line in content_lines(read_text(path, "RASR config")):
            if included := re.match(r"include\s+([^\s=]\S*)", line):
                name = self._resolved(included[1], [])
                is_here = (self._folder / name).is_file()
                self._read((self._folder if is_here else path.parent) / name, section, depth + 1)
            elif header := SECTION.match(line):
                section = header[1]
            elif setting := SETTING.match(line):
                value = "true" if setting[2] is None else setting[2].strip()
                self.settings[full_key(section, setting[1])] = value


def matches(key: str, parameter: str) -> bool:
    """A wildcard stands for any number of names, also for none."""
    parts = (r"(\.[^.]+)*" if name == "*" else re.escape(f".{name}") for name in key.split("."))
    return re.fullmatch("".join(parts), f".{parameter}") is not None
