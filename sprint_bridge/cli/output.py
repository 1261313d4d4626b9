"""The commands' text output, with control characters escaped."""

import contextlib
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence

from sprint_bridge.formats.atomic import written_aside
from sprint_bridge.log import printable
from sprint_bridge.tasks.inputs import new_output


@contextlib.contextmanager
def output_lines(given: Namespace) -> Iterator[Callable[..., None]]:
    """Yields a function that writes its arguments as one line with tabs between them."""
    with contextlib.ExitStack() as stack:
        file = sys.stdout
        if given.output:
            aside = stack.enter_context(written_aside(new_output(given.output, given.force)))
            file = stack.enter_context(aside.open("w", encoding="utf-8"))
        yield lambda *cells: print(*(printable(str(cell)) for cell in cells), sep="\t", file=file)


def print_table(rows: Sequence[Sequence[object]]) -> None:
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
