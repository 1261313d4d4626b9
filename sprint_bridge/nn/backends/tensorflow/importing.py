"""What surrounds the import of TensorFlow: its cost, its notices, and a host that has its own."""

import contextlib
import ctypes
import os
import re
import sys
import tempfile
from collections.abc import Iterator

from sprint_bridge.util.errors import ConfigError
from sprint_bridge.util.garbage import without_collecting
from sprint_bridge.util.signals import stacks_printed_to

_NOTICE = re.compile(
    rb"WARNING: All log messages before absl|[IWE]\d{4} \d\d:|\d{4}-[-\d :.]+ [IWE] "
    rb"|=== Source Location Trace|\S+\.(cc|h):\d+$|$"  # and the further lines of an error
)
_ERROR = re.compile(rb"(?:E\d{4} |\d{4}-[-\d :.]+ E )[^\]]*\] (.*)")
_PYPLOT = "matplotlib.pyplot"


@contextlib.contextmanager
def quickly() -> Iterator[None]:
    """Spares the import two costs: searches for garbage, and pyplot, for Keras's image gallery."""
    modules: dict[str, object] = sys.modules  # type: ignore[assignment]
    modules.setdefault(_PYPLOT, None)  # Keras takes it for absent.
    try:
        with without_collecting():
            yield
    finally:
        if modules[_PYPLOT] is None:
            del modules[_PYPLOT]


@contextlib.contextmanager
def without_notices() -> Iterator[list[str]]:
    """Holds back what TensorFlow logs meanwhile, and afterwards puts its errors into the list.

    While they load, its libraries do not heed TF_CPP_MIN_LOG_LEVEL.
    """
    errors: list[str] = []
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL") == "0":
        yield errors
        return
    with tempfile.TemporaryFile() as caught, open(os.dup(2), "wb") as stderr:
        os.dup2(caught.fileno(), 2)
        try:
            with stacks_printed_to(stderr.fileno()):
                yield errors
        finally:
            os.dup2(stderr.fileno(), 2)
            caught.seek(0)
            lines = list(caught)
            stderr.writelines(line for line in lines if not _NOTICE.match(line))
            errors += (m[1].decode(errors="replace") for m in map(_ERROR.match, lines) if m)


@contextlib.contextmanager
def matching_the_host() -> Iterator[None]:
    """Explains the failure in a RASR that is linked to another TensorFlow than the installed."""
    host = ctypes.CDLL(None)
    linked = None
    if hasattr(host, "TF_Version"):
        host.TF_Version.restype = ctypes.c_char_p
        linked = host.TF_Version().decode()
    try:
        yield
    except Exception as error:  # It fails with an ImportError, or with one of its own.
        if linked is None:
            raise
        raise ConfigError(
            f"RASR is linked to TensorFlow {linked}, beside which this environment's cannot be "
            f"imported. Run `pip install tensorflow=={linked}`, or build RASR without "
            "MODULE_TENSORFLOW."
        ) from error
