"""Frees what `tf.custom_gradient` keeps for ever."""

import contextlib
import threading
from collections.abc import Iterator

from sprint_bridge.nn.backends.tensorflow.framework import gradient_registry

_one_trace_at_a_time = threading.RLock()


class CustomGradients:
    """The entries that some traces have made in TensorFlow's global table of gradients.

    Each holds its whole graph, and through that all weights and the optimiser's state.
    """

    def __init__(self) -> None:
        self._names: set[str] = set()

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        with _one_trace_at_a_time:
            known = set(gradient_registry.list())
            try:
                yield
            finally:
                new = set(gradient_registry.list()) - known
                self._names |= {name for name in new if name.startswith("CustomGradient")}

    def release(self) -> None:
        """The traced functions still run, but can no longer be differentiated."""
        while self._names:
            del gradient_registry._registry[self._names.pop()]
