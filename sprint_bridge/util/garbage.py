"""Spares work that makes many lasting objects Python's searches for garbage among them."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def without_collecting() -> Iterator[None]:
    collects = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collects:
            gc.freeze()  # With the next line, this moves the new objects to the oldest generation.
            gc.unfreeze()
            gc.enable()
