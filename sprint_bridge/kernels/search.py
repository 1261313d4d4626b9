"""The types and functions of native/search/search.h."""

import ctypes
import functools
from ctypes import POINTER, c_char, c_char_p, c_int, c_int64, c_void_p

from sprint_bridge.errors import ConfigError
from sprint_bridge.kernels.library import library, library_path

MAX_ORDER = 32
MALFORMED = -2


class Ngrams(ctypes.Structure):
    """`sb_ngrams`: a model's rows, by order."""

    _fields_ = (
        ("order", c_int64),
        ("counts", c_int64 * MAX_ORDER),
        ("rows", c_void_p * MAX_ORDER),
        ("vocabulary", c_char_p),
        ("vocabulary_bytes", c_int64),
    )


class Arpa(ctypes.Structure):
    """`sb_arpa`: what the reader has found."""

    _fields_ = (
        ("model", Ngrams),
        ("announced", c_int64 * MAX_ORDER),
        ("line", c_int64),
        ("problem", c_char * 256),
    )


_SIGNATURES = {
    "sb_open_arpa": (POINTER(Arpa), []),
    "sb_read_arpa": (c_int, [POINTER(Arpa), c_char_p, c_int64]),
    "sb_close_arpa": (None, [POINTER(Arpa)]),
    "sb_write_arpa": (c_int, [POINTER(Ngrams), c_int]),
}


@functools.cache
def search_library() -> ctypes.CDLL:
    if library_path() is None:
        raise ConfigError(
            "Language models and the search need the native library, which was not built, as no C "
            "compiler was found. Install one, such as gcc, and then sprint_bridge again."
        )
    for name, (result, arguments) in _SIGNATURES.items():
        getattr(library(), name).restype = result
        getattr(library(), name).argtypes = arguments
    return library()
