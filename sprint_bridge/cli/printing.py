"""The commands' text output, with control characters escaped."""

import contextlib
import re
import shlex
import sys
from collections.abc import Callable, Iterator, Sequence

from sprint_bridge.speech.corpus.problems import InputError
from sprint_bridge.util.atomic import written_aside
from sprint_bridge.util.errors import DataError
from sprint_bridge.util.log import log, printable

# What would break a line, steer a terminal, or is no Unicode. All else in a result stays.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


@contextlib.contextmanager
def output_lines(output: str | None, force: bool) -> Iterator[Callable[..., None]]:
    """Yields a function that writes its arguments as one line with tabs between them."""
    with contextlib.ExitStack() as stack:
        file = sys.stdout
        if output:
            from sprint_bridge.util.outputs import new_output

            aside = stack.enter_context(written_aside(new_output(output, force)))
            file = stack.enter_context(aside.open("w", encoding="utf-8"))

        def write(*cells: object, end: str = "\n") -> None:
            try:
                print(
                    *(_CONTROL.sub(lambda found: printable(found[0]), str(cell)) for cell in cells),
                    sep="\t",
                    end=end,
                    file=file,
                    flush=True,
                )
            except OSError as error:
                error.filename = output or "stdout"
                raise

        yield write


def print_table(rows: Sequence[Sequence[object]]) -> None:
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def print_next_step(system: str) -> None:
    print(f"Try it: sprint-bridge transcribe {printable(shlex.quote(system))} AUDIO")


@contextlib.contextmanager
def problems_by_line() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if len(error.problems) == 1:
            raise
        for problem in error.problems:
            log.error("%s", problem)
        raise DataError(f"The input has the {len(error.problems)} problems above.") from error
