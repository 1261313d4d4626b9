"""The layer and the control object through which `lattice-processor` trains by MMI or sMBR."""

from collections.abc import Sequence

import numpy as np

from sprint_bridge.nn.engine.source import DataSource
from sprint_bridge.nn.engine.sprint_loss import ExternalGradient
from sprint_bridge.rasr.plugin.boundary import callback, to_matrix, to_segment
from sprint_bridge.rasr.plugin.bridge import Bridge
from sprint_bridge.rasr.plugin.child import ChildBridge
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import ConfigError


class LatticeLayer:
    """Serves as both, because the loss comes to one and its gradient to the other."""

    def __init__(self, bridge: Bridge | ChildBridge, config: str) -> None:
        self._bridge = bridge
        self._config = config
        self._input_dim = 0
        self._output_dim = 0
        self._is_started = False
        self.is_finalized = False
        self._name: str | None = None
        self._loss: float | None = None

    def setInputDimension(self, stream: int, size: int) -> None:
        self._input_dim = size

    def setOutputDimension(self, size: int) -> None:
        self._output_dim = size

    def initializeNetworkParameters(self) -> None:
        """The weights are in our checkpoints, not in RASR's parameter files."""

    def loadNetworkParameters(self, filename: str) -> None:
        """See `initializeNetworkParameters`."""

    def saveNetworkParameters(self, filename: str) -> None:
        """See `initializeNetworkParameters`."""

    def isTrainable(self) -> bool:
        return True

    def getNumberOfFreeParameters(self) -> int:
        return 0

    @callback
    def forward(self, input: Sequence[Array]) -> Array:
        if len(input) != 1:
            raise ConfigError(f"RASR links {len(input)} streams to the Python layer; link one.")
        self._check_gradient_came()
        if not self._is_started:
            self._bridge.start(
                self._config, "lattice", DataSource(self._input_dim, self._output_dim)
            )
            self._is_started = True
        return to_matrix(self._bridge.outputs(to_segment(input[0], None), as_log=True))

    def init_segment(self, segment_name: str) -> None:
        self._name = segment_name

    def notify_segment_loss(self, segment_name: str, loss: float) -> None:
        self._loss = loss

    @callback
    def backpropagate(self, errorSignalIn: Array) -> tuple[Array]:
        loss = self._loss
        self._loss = None
        if loss is None:
            raise ConfigError(
                "RASR sent a gradient but no loss. Set `python-control-enabled = true`."
            )
        self._bridge.finish(ExternalGradient(loss, errorSignalIn.T, "scores"), self._name)
        return (np.zeros((self._input_dim, errorSignalIn.shape[1]), np.float32),)

    @callback
    def finalize(self) -> None:
        """This is the last call; `exit` never comes."""
        self.is_finalized = True
        self._check_gradient_came()
        self._bridge.close()

    def exit(self) -> None:
        self.finalize()

    def _check_gradient_came(self) -> None:
        if self._loss is not None and self._bridge.needs_gradients:
            raise ConfigError(
                f"RASR sent the loss of {self._name!r} but no gradient. Its config needs a layer "
                "above the Python one, such as `layer-type = identity`, and `estimator = dry-run`."
            )
