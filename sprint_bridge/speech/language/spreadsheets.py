"""Dictionaries as a spreadsheet exports them: with commas, semicolons or tabs, and quotes."""

import csv
import re

_QUOTED = re.compile(r'"((?:[^"]|"")*)"')


def rows_of(lines: list[str]) -> list[list[str]]:
    """Returns each line's cells without their quotes. A line of a plain dictionary is one cell."""
    filled = [line for line in lines if line.strip()]
    for delimiter in ",;":
        # Neither `1,000` nor `Smith, John` has two cells.
        first_cell = re.compile(rf"\s*[^\s,;#]+(?<!\d){delimiter}(?! \S+\s*$)[^\t]*$")
        if 2 * sum(first_cell.match(line) is not None for line in filled) > len(filled):
            rows = (csv.reader([x], delimiter=delimiter, skipinitialspace=True) for x in lines)
            return [next(row, []) for row in rows]
    # A quote that encloses no cell is a letter, or in X-SAMPA the mark of stress.
    return [list(map(_unquoted, line.split("\t"))) for line in lines]


def _unquoted(cell: str) -> str:
    found = _QUOTED.fullmatch(cell)
    return found[1].replace('""', '"') if found else cell
