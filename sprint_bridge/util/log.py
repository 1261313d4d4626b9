"""The package's log and progress display. Neither touches stdout, which carries RASR's XML."""

import contextlib
import logging
import sys
import time
from collections.abc import Iterable
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from sprint_bridge.util.errors import ConfigError

log = logging.getLogger("sprint_bridge")

_LEVELS = (logging.ERROR, logging.WARNING, logging.INFO, logging.INFO, logging.DEBUG)
_SECONDS_BETWEEN_LINES = 60.0
_JOINERS = "\u200c\u200d"  # They are part of the spelling in Persian and in Indian scripts.


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        label = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        return f"sprint_bridge: {label}{printable(record.getMessage())}"


class _StderrHandler(logging.Handler):
    """Looks stderr up for each line, because hosts replace it."""

    def emit(self, record: logging.LogRecord) -> None:
        # A line that starts over a progress bar clears it; the bar redraws itself.
        clear = "\r\x1b[K" if sys.stderr.isatty() else ""
        try:
            print(clear + self.format(record), file=sys.stderr, flush=True)
        except OSError:
            self.handleError(record)


class _FileHandler(logging.FileHandler):
    """Says once that the file cannot be written, where `logging` prints a traceback a line."""

    _has_failed = False

    def handleError(self, record: logging.LogRecord) -> None:  # noqa: N802
        if not self._has_failed:
            self._has_failed = True
            log.warning("Cannot write the log %s: %s", self.baseFilename, sys.exc_info()[1])


def printable(text: str) -> str:
    """Escapes control characters, so that a user's text cannot forge or break a line."""
    if text.isprintable():  # The JSON of ten hours would take 150 MB as a list of characters.
        return text
    return "".join(
        char if char.isprintable() or char in _JOINERS else ascii(char)[1:-1] for char in text
    )


def start_logging(files: Iterable[tuple[str, int]] = (), verbosity: int = 3) -> None:
    """Logs to stderr and to `files`, given as (path, verbosity). Replaces earlier targets."""
    for handler in list(log.handlers):
        if isinstance(handler.formatter, _Formatter):
            log.removeHandler(handler)
            with contextlib.suppress(OSError):  # `_FileHandler` has reported it.
                handler.close()
    log.setLevel(logging.DEBUG)
    log.propagate = False
    _attach(_StderrHandler(), verbosity)
    for name, file_verbosity in files:
        path = Path(name.replace("$date", time.strftime("%Y-%m-%d-%H-%M-%S")))
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            _attach(_FileHandler(path, encoding="utf-8"), file_verbosity)
        except OSError as error:
            raise ConfigError(f"Cannot write {path}: {error.strerror}. Change `log`.") from error


def ensure_logging() -> None:
    """Logs to stderr unless targets have been chosen already."""
    if not log.handlers:
        start_logging()


def log_running_copy() -> None:
    """RASR's `pymod-path` has no effect once another copy of the package has been imported."""
    running = Path(__file__).parents[1]
    log.info("Running the package in %s.", running)
    first = PathFinder.find_spec("sprint_bridge", list(filter(None, sys.path)))
    if first and first.origin and not running.samefile(unused := Path(first.origin).parent):
        raise ConfigError(
            f"The copy in {unused} is asked for, but that in {running} was imported first. Give "
            "`python-segment-order-pymod-path` the same folder as `pymod-path`."
        )


def _attach(handler: logging.Handler, verbosity: int) -> None:
    handler.setLevel(_LEVELS[max(0, min(verbosity, len(_LEVELS) - 1))])
    handler.setFormatter(_Formatter())
    log.addHandler(handler)


class Progress:
    """A bar with the remaining time on a terminal, and a plain line a minute elsewhere."""

    def __init__(
        self, title: str, total: int | None = None, done: int = 0, unit: str = "segments"
    ) -> None:
        self._unit = unit
        self._title = title
        self._first = done
        self._start = time.monotonic()
        self._last_line = self._start
        self._bar: Any = None
        if sys.stderr.isatty():
            from tqdm import tqdm

            tqdm.monitor_interval = 0  # Its monitor thread would outlive the host's last call.
            self._bar = tqdm(
                desc=title, total=total, initial=done, unit=f" {unit[:3]}", leave=False
            )

    def show(self, done: int, total: int | None, note: str = "") -> None:
        if self._bar is not None:
            self._bar.total = total
            self._bar.set_postfix_str(note, refresh=False)
            self._bar.update(done - self._bar.n)
            return
        now = time.monotonic()
        if now - self._last_line < _SECONDS_BETWEEN_LINES:
            return
        self._last_line = now
        parts = [f"{done} of {total} {self._unit}" if total else f"{done} {self._unit}", note]
        if total and done > self._first:
            seconds = (now - self._start) * (total - done) / (done - self._first)
            parts.append(f"{seconds / 60:.0f} min left")
        log.info("%s: %s", self._title, ", ".join(filter(None, parts)))

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
