"""Language models in the ARPA format."""

import math
import re
from collections.abc import Mapping
from pathlib import Path

from sprint_bridge.errors import DataError
from sprint_bridge.text import decode, read_bytes

SENTENCE_BEGIN, SENTENCE_END = "<s>", "</s>"


def read_arpa(path: Path) -> tuple[str, list[str]]:
    """Returns the model as the plain text that RASR needs, and its words."""
    text = decode(read_bytes(path, "language model"))
    text = re.sub(r"(?m)^[ \t]+|[ \t]+$", "", text) + "\n"
    unigrams = re.search(r"^\\1-grams:\n(.*?)^\\", text, re.S | re.M)
    if unigrams is None or "\\data\\\n" not in text or "\n\\end\\" not in text:
        raise DataError(
            f"The language model {path} is not a whole ARPA file, which has the sections "
            "`\\data\\`, `\\1-grams:` and `\\end\\`."
        )
    rows = [line.split() for line in unigrams[1].splitlines() if line]
    if bad := next((row for row in rows if len(row) < 2), None):
        raise DataError(f"The language model {path} has the unigram {bad[0]!r} without a word.")
    return text, [row[1] for row in rows if row[1] not in (SENTENCE_BEGIN, SENTENCE_END)]


def unigram_arpa(counts: Mapping[str, float], sentences: int) -> str:
    """Returns the model of the words' relative frequencies."""
    counts = {SENTENCE_END: sentences, **counts}
    total = sum(counts.values())
    rows = [f"{math.log10(count / total):.4f} {word}" for word, count in counts.items()]
    header = ["\\data\\", f"ngram 1={len(rows) + 1}", "", "\\1-grams:", f"-99 {SENTENCE_BEGIN}"]
    return "\n".join([*header, *rows, "", "\\end\\", ""])
