"""Class priors: natural logarithms as text, RASR's XML or RASR's binary vector."""

import re
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from sprint_bridge.util.arrays import Array
from sprint_bridge.util.atomic import write_file
from sprint_bridge.util.errors import DataError
from sprint_bridge.util.held_file import HeldFile
from sprint_bridge.util.limits import MAX_SMALL_TEXT_BYTES
from sprint_bridge.util.log import log
from sprint_bridge.util.text import content_lines, decode, read_bytes

LOG_FLOOR = float(np.log(1e-10))


def read_log_prior(name: str | HeldFile, classes: int | None = None) -> Array:
    """Returns floored log priors [C]. `name` may start with RASR's `xml:` or `bin:`."""
    path = re.sub(r"^(xml|bin):", "", str(name))
    file = name if isinstance(name, HeldFile) else path
    content = read_bytes(file, "prior (`prior_file`)", MAX_SMALL_TEXT_BYTES)
    count = int.from_bytes(content[:4], "little")
    if count and len(content) == 4 + 4 * count:
        values = np.frombuffer(content, "<f4", offset=4).astype(np.float64)
    elif (text := decode(content, f"prior {path}")).lstrip().startswith("<"):
        values = _from_xml(text.strip(), path)
    else:
        values = _numbers(text, path)
    if classes is not None and len(values) != classes:
        raise DataError(
            f"The prior {path} has {len(values)} values, but the network has {classes} outputs. "
            "Set `prior_file` to this model's prior."
        )
    _check_is_logarithmic(values, path)
    return floored(values, f"The prior {path}")


def floored(log_prior: Array, what: str) -> Array:
    """Gives unseen classes the rarest seen class's prior, so that dividing cannot favour them."""
    unseen = log_prior < LOG_FLOOR
    if unseen.any():
        log.warning(
            "%s has %d classes that never occur, the first being %d; they get the floor.",
            *(what, unseen.sum(), unseen.argmax()),
        )
    floor = log_prior[~unseen].min() if not unseen.all() else LOG_FLOOR
    return np.where(unseen, floor, log_prior).astype(np.float32)


def log_normalised(counts: Array) -> Array:
    """Turns counts or summed posteriors [C] into log probabilities [C], -inf for zero."""
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(counts / counts.sum()))


def write_log_prior(path: Path, log_prior: Array) -> None:
    """Writes RASR's XML if the name ends in .xml, and one value a line otherwise."""
    values = [f"{value:.9g}" for value in log_prior.tolist()]
    text = vector_xml(values) if path.suffix == ".xml" else "\n".join(values) + "\n"
    write_file(path, text.encode())


def vector_xml(values: Sequence[str]) -> str:
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n'
        f'<vector-f32 size="{len(values)}">\n{" ".join(values)}\n</vector-f32>\n'
    )


def _from_xml(text: str, path: str) -> Array:
    try:
        vector = ElementTree.fromstring(text)
    except (ElementTree.ParseError, ValueError) as error:
        raise DataError(f"The prior {path} is not well-formed XML: {error}.") from error
    if not vector.tag.startswith("vector-") or len(vector):
        raise DataError(f"The prior {path} is XML, but not one <vector-f32> of numbers.")
    lines_before = text.partition(f"<{vector.tag}")[0].count("\n")
    values = _numbers("\n" * lines_before + (vector.text or ""), path)
    if (stated := vector.get("size", str(len(values))).strip()) != str(len(values)):
        raise DataError(f"The prior {path} states {stated} values but holds {len(values)}.")
    return values


def _numbers(text: str, path: str) -> Array:
    values = []
    for number, line in content_lines(text.replace("\u2212", "-")):
        # A comma between digits may be a decimal comma, so it separates nothing.
        for word in re.split(r"\s+|;|,(?!\d)", line.strip("[]")):
            try:
                values += [float(word.strip('"'))] if word.strip('"') else []
            except ValueError:
                raise DataError(
                    f"Line {number} of the prior {path} holds {word[:40]!r}, which is no number. "
                    "A prior is natural logarithms with decimal points, one for each class."
                ) from None
    if not values:
        raise DataError(f"The prior {path} is empty. Change `prior_file`.")
    return np.array(values)


def _check_is_logarithmic(values: Array, path: str) -> None:
    if np.isnan(values).any() or np.isposinf(values).any():
        cause = "NaN or infinity"
    elif values.max() <= 1e-6:
        return
    elif values.min() < 0:
        cause = "values above zero"
    elif values.max() <= 1 and abs(values.sum() - 1) < 0.05:
        cause = "plain probabilities"
    elif np.all(values == np.round(values)):
        cause = "counts"
    else:
        cause = "negated logarithms or weighted counts"
    raise DataError(
        f"The prior {path} holds {cause}, but `prior_file` needs natural logarithms of "
        "probabilities. `sprint-bridge priors` writes those."
    )
