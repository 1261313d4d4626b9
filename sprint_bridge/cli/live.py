"""`transcribe --live`: from stdin to results, each written as soon as it is known."""

import contextlib
import os
import queue
import shutil
import signal
import sys
import threading
import time
import unicodedata
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from sprint_bridge.cli.printing import output_lines
from sprint_bridge.util.errors import ConfigError, DataError
from sprint_bridge.util.log import printable
from sprint_bridge.util.signals import on_stop_signals

if TYPE_CHECKING:
    from sprint_bridge.speech.recognition.live import LiveSession
    from sprint_bridge.speech.recognition.results import Transcript

_BLOCK_BYTES = 2**12
_MAX_WAITING_BLOCKS = 2**13  # 17 minutes at 16 kHz
_REPEAT_SECONDS = 0.2  # `timeout` sends its signal twice.
_CLEAR_LINE = "\r\x1b[K"


class StdinReader:
    """Reads from now on, in a thread. A recorder drops audio once its pipe is full."""

    def __init__(self) -> None:
        if sys.stdin is None or sys.stdin.isatty():
            raise ConfigError("--live reads audio from a pipe, as in `arecord -f S16_LE | ...`.")
        self._blocks: queue.SimpleQueue[bytes | OSError] = queue.SimpleQueue()
        self._room = threading.Semaphore(_MAX_WAITING_BLOCKS)
        self._stopped_at: float | None = None
        threading.Thread(target=self._read, args=[sys.stdin.fileno()], daemon=True).start()

    def __iter__(self) -> Iterator[bytes]:
        while block := self._blocks.get():
            if isinstance(block, OSError):
                raise DataError(f"Cannot read the audio from stdin: {block.strerror}.")
            self._room.release()
            yield block

    @contextlib.contextmanager
    def ended_by_signals(self) -> Iterator[None]:
        """Ctrl-C is how a recording ends, so what was read still counts. A second one aborts."""

        def stop(*_: object) -> None:
            if self._stopped_at is None:
                self._stopped_at = time.monotonic()
                self._blocks.put(b"")
            elif time.monotonic() > self._stopped_at + _REPEAT_SECONDS:
                raise KeyboardInterrupt

        earlier = signal.signal(signal.SIGINT, stop)
        try:
            with on_stop_signals(stop):
                yield
        finally:
            signal.signal(signal.SIGINT, earlier)

    def _read(self, descriptor: int) -> None:
        try:
            while self._room.acquire() and (block := os.read(descriptor, _BLOCK_BYTES)):
                self._blocks.put(block)
            self._blocks.put(b"")
        except OSError as error:
            self._blocks.put(error)


def check_live_flags(
    names: list[str], is_live: bool, rate: int | None, kind: str, n_best: int
) -> None:
    if is_live != ("-" in names) or (is_live and len(names) > 1):
        raise ConfigError("Live audio comes from stdin alone: `transcribe SYSTEM - --live`.")
    if rate and not is_live:
        raise ConfigError("A file has its own rate. Give --rate only with --live.")
    if is_live and kind in ("textgrid", "eaf"):
        raise ConfigError(f"The format {kind} needs a finished recording. Choose another --format.")
    if is_live and n_best > 1 and kind != "json":
        raise ConfigError("With --live, --n-best needs --format json.")


def write_live(
    session: "LiveSession", audio: StdinReader, *, kind: str, output: str | None, force: bool
) -> None:
    """JSON on stdout holds the partial results too. With text, a terminal shows them."""
    from sprint_bridge.speech.annotations.ctm import ctm_lines
    from sprint_bridge.speech.recognition.writing import json_line, subtitle_lines

    shows_partials = kind == "text" and not output and sys.stdout.isatty()
    partial = shows_partials or (kind == "json" and not output)

    def results() -> Iterator["Transcript"]:
        is_empty = True
        for block in audio:
            is_empty = False
            yield from session.accept(block, partial=partial)
        if is_empty:
            raise DataError("No audio came from stdin.")
        yield from session.finish()

    lines: Iterable[str]
    if kind == "json":
        lines = (json_line(result, final=result.final) for result in results())
    elif kind == "ctm":
        lines = (line for result in results() for line in ctm_lines(result.ctm))
    elif kind == "text":
        finals = _with_partials_shown(results()) if shows_partials else results()
        lines = (result.text for result in finals if result.words)
    else:
        lines = subtitle_lines(results(), kind)
    with audio.ended_by_signals(), output_lines(output, force) as write:
        for line in lines:
            write(line)


def _with_partials_shown(results: Iterable["Transcript"]) -> Iterator["Transcript"]:
    """Yields the final results. Each partial one overwrites the terminal's last line."""
    for result in results:
        shown = "" if result.final else _last_columns(printable(result.text))
        print(_CLEAR_LINE + shown, end="", flush=True)
        if result.final:
            yield result


def _last_columns(text: str) -> str:
    """Returns the end that fits on one line, as a line that wraps cannot be overwritten."""
    room = shutil.get_terminal_size().columns - 1
    for place in reversed(range(len(text))):
        room -= 2 if unicodedata.east_asian_width(text[place]) in "WF" else 1
        if room < 0:
            return text[place + 1 :]
    return text
