"""The types and functions of native/search/search.h."""

import ctypes
import functools
from collections.abc import Sequence
from ctypes import POINTER, c_char, c_char_p, c_double, c_int, c_int32, c_int64, c_void_p

from sprint_bridge.nn.kernels.library import library, library_path
from sprint_bridge.util.errors import ConfigError

MAX_ORDER = 32
MALFORMED = -2
Extras = c_void_p * 2  # SB_MAX_EXTRAS
Callback = ctypes.CFUNCTYPE(None)


def _fields(kind: type, names: str) -> Sequence[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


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


class Entries(ctypes.Structure):
    """`sb_lexicon`: the pronunciations as numbers."""

    _fields_ = (("entries", c_char_p), *_fields(c_int64, "bytes words classes blank"))


class NetworkHeader(ctypes.Structure):
    """`sb_network`: the start of a compiled network."""

    _fields_ = _fields(c_int64, "version bytes classes words")


class SearchSettings(ctypes.Structure):
    """`sb_search_settings`."""

    _fields_ = (
        *_fields(c_double, "lm_scale word_penalty threshold max_margin"),
        *_fields(c_int64, "size n_best"),
    )


class SearchResult(ctypes.Structure):
    """`sb_search_result`."""

    _fields_ = (
        *_fields(c_int64, "sequences span_count"),
        ("costs", POINTER(c_double)),
        ("spans", POINTER(c_int32)),
        ("margins", POINTER(ctypes.c_float)),
    )


_SIGNATURES = {
    "sb_open_arpa": (POINTER(Arpa), []),
    "sb_read_arpa": (c_int, [POINTER(Arpa), c_char_p, c_int64]),
    "sb_close_arpa": (None, [POINTER(Arpa)]),
    "sb_write_arpa": (c_int, [POINTER(Ngrams), c_int]),
    "sb_compile_network": (
        c_int64,
        [POINTER(Entries), POINTER(Ngrams), POINTER(c_void_p), Callback],
    ),
    "sb_free_network": (None, [c_void_p]),
    "sb_is_network": (c_int, [c_void_p, c_int64]),
    "sb_unigram_costs": (None, [c_void_p, c_void_p]),
    "sb_open_search": (c_void_p, [c_void_p, POINTER(SearchSettings), c_void_p, c_int64, Extras]),
    "sb_continue_search": (c_int, [c_void_p, POINTER(SearchResult)]),
    "sb_close_search": (None, [c_void_p]),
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
