"""Keeps the C library from handing each step's memory back to the system."""

import ctypes
import os

# The numbers of mallopt's parameters
_TRIM_THRESHOLD = -1
_MMAP_THRESHOLD = -3
_KEPT_BYTES = 2**28
_LARGEST_REUSED_BLOCK = 2**25  # the most that glibc allows


def keep_freed_memory() -> None:
    """Otherwise every step faults its pages in anew, which costs a tenth of its time on a CPU."""
    is_tuned = "glibc.malloc" in os.environ.get("GLIBC_TUNABLES", "") or any(
        f"MALLOC_{name}_THRESHOLD_" in os.environ for name in ("TRIM", "MMAP")
    )
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None)
    if mallopt and not is_tuned and mallopt(_MMAP_THRESHOLD, _LARGEST_REUSED_BLOCK):
        mallopt(_TRIM_THRESHOLD, _KEPT_BYTES)


def release_freed_memory() -> None:
    """Hands it back after all, when the next steps will ask for other sizes."""
    if malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        malloc_trim(0)
