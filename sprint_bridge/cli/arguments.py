"""Arguments that many commands have."""

import argparse
import math
from typing import Any


def positive(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) < 2**31:
        raise argparse.ArgumentTypeError(f"{text!r} is no positive whole number")
    return int(text)


def scale(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is no scale")
    return float(text)


def add_output(parser: Any, text: str | None, required: bool = True) -> None:
    if text:
        parser.add_argument("--output", required=required, metavar="FILE", help=text)
    parser.add_argument("--force", action="store_true", help="replace existing output")
