"""Lists of the symbols that a text target is made of."""

import ast

from sprint_bridge.errors import DataError
from sprint_bridge.text import read_text


def read_vocabulary(path: str) -> list[str]:
    """Reads one symbol a line, `symbol index` lines, or a dictionary from symbol to index."""
    text = read_text(path, "vocabulary")
    rows = [line.split() for line in text.split("\n") if line.strip()]
    if text.lstrip().startswith("{") and text.rstrip().endswith("}") and ":" in text:
        try:
            indices = list(dict(ast.literal_eval(text.strip())).items())
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError) as error:
            raise DataError(f"The vocabulary {path} is no plain dictionary: {error}.") from error
    elif all(len(row) == 2 and row[1].isdecimal() and len(row[1]) < 10 for row in rows):
        indices = [(symbol, int(index)) for symbol, index in rows]
    else:
        indices = [(" ".join(row), index) for index, row in enumerate(rows)]
    symbols = {index: str(symbol) for symbol, index in indices if isinstance(index, int)}
    if not symbols or sorted(symbols) != list(range(len(symbols))):
        raise DataError(f"The vocabulary {path} must number its symbols from 0 without gaps.")
    return [symbols[index] for index in range(len(symbols))]
