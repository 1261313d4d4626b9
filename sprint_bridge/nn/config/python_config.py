"""Runs a Python config with what RETURNN's configs expect to find around them."""

import builtins
import contextlib
import hashlib
import importlib
import importlib.util
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from sprint_bridge.nn.config.options import Options, Text
from sprint_bridge.nn.config.returnn_names import stand_in_modules
from sprint_bridge.util.errors import BridgeError, ConfigError

SOURCE = "__source__"
VIEW = "__config__"  # `config` again, as i6_core's configs assign to that name
ASKED_KEYS = "__asked__"


class ConfigView:
    """The `config` object of a Python config, with the methods that RETURNN's has."""

    def __init__(self, namespace: dict[str, Any], given: Mapping[str, Any], path: str) -> None:
        self.typed_dict = namespace
        self._given = given
        self._path = path

    def _options(self, key: str) -> Options:
        self.typed_dict[ASKED_KEYS].add(key)
        return Options({**self.typed_dict, **self._given}, self._path)

    def _read(self, method: Callable[..., Any], key: str, default: Any) -> Any:
        options = self._options(key)
        return method(options, key, default) if options.has(key) else default

    def mapped(self, change: Callable[[Any], Any]) -> "ConfigView":
        """Returns a view in which `change` has been applied to each value."""
        values = {key: change(value) for key, value in self.typed_dict.items()}
        return ConfigView(values, self._given, self._path)

    def has(self, key: str) -> builtins.bool:
        return self._options(key).has(key)

    def is_typed(self, key: str) -> builtins.bool:
        return self.has(key) and not isinstance(self._options(key).get(key), Text)

    def is_true(self, key: str, default: builtins.bool = False) -> builtins.bool:
        return builtins.bool(self.typed_value(key, default))

    def set(self, key: str, value: Any) -> None:
        self.typed_dict[key] = value

    def value(self, key: str, default: Any = None) -> Any:
        return str(self._options(key).get(key)) if self.has(key) else default

    def typed_value(self, key: str, default: Any = None) -> Any:
        return self._read(Options.structure, key, default)

    def int(self, key: str, default: Any = None) -> Any:
        return self._read(Options.integer, key, default)

    def float(self, key: str, default: Any = None) -> Any:
        return self._read(Options.number, key, default)

    def bool(self, key: str, default: Any = None) -> Any:
        return self._read(Options.flag, key, default)

    def list(self, key: str, default: Any = None) -> Any:
        return self._options(key).items(key) or default or []


def run_python_config(text: str, path: str, given: Mapping[str, Any]) -> dict[str, Any]:
    namespace: dict[str, Any] = {"__file__": path, "__name__": "__returnn_config__"}
    view = ConfigView(namespace, given, path)
    namespace["config"] = namespace[VIEW] = view
    namespace |= {"task": given.get("task"), SOURCE: text, ASKED_KEYS: set()}
    namespace["__builtins__"] = {
        **vars(builtins),
        "__import__": _importer(view, Path(path).absolute().parent),
    }
    with user_code(f"The config {path}", path):
        exec(compile(text, path, "exec"), namespace)
    return namespace


@contextlib.contextmanager
def user_code(what: str, path: str | None = None) -> Iterator[None]:
    """Keeps a user's code off stdout, and turns its exceptions into one message with a line."""
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    except BridgeError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        frame = next((f for f in reversed(frames) if f.filename == path), frames[-1])
        place = "" if isinstance(error, SyntaxError) else f" at {frame.filename}:{frame.lineno}"
        raise ConfigError(f"{what} failed{place}: {type(error).__name__}: {error}") from error


def _importer(view: ConfigView, folder: Path) -> Callable[..., Any]:
    """Answers `from ... import ...` for the few RETURNN names that configs need when they run."""
    stand_ins = stand_in_modules(view)

    def import_module(
        name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        if fromlist and all(hasattr(stand_ins.get(name), wanted) for wanted in fromlist):
            return stand_ins[name]
        if fromlist and name == "networks" and (folder / name / "__init__.py").is_file():
            return _staged_networks(folder / name)
        if fromlist and name in ("SprintInterface", "returnn.sprint.interface"):
            return importlib.import_module("sprint_bridge")
        return builtins.__import__(name, globals, locals, fromlist, level)

    return import_module


def _staged_networks(folder: Path) -> Any:
    """Imports the package that i6_core writes beside a config. All have one name, by which a
    second config in this process would get the first one's networks."""
    name = f"networks_{hashlib.sha256(bytes(folder)).hexdigest()[:16]}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, folder / "__init__.py")
        assert spec is not None
        assert spec.loader is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]
