"""The plugin's role inside a RASR child: it passes data to the parent and loads no TensorFlow."""

import os
import socket
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from sprint_bridge.nn.data.segment import Segment
from sprint_bridge.nn.engine.source import DataSource
from sprint_bridge.nn.engine.sprint_loss import ExternalGradient
from sprint_bridge.rasr.children.channel import SOCKET_VARIABLE, Channel
from sprint_bridge.rasr.children.datasets import segment_lengths
from sprint_bridge.rasr.plugin.boundary import export_automaton, to_matrix, unnamed_frames_error
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import BridgeError, ConfigError


class ChildBridge:
    """Takes the same calls as `Bridge`. Each name or request from the parent gets one answer."""

    needs_automata = False
    needs_gradients = True

    def __init__(self, role: str) -> None:
        self._role = role
        self._channel = Channel(socket.socket(fileno=int(os.environ[SOCKET_VARIABLE])))
        self._ask_rasr: Callable[..., Any] | None = None
        self._version = 0
        self._is_serving = False
        self._class_counts: dict[str, tuple[int, str]] = {}
        self._request: dict[str, Any] = {}
        self._answer: dict[str, Any] = {}

    def take_callback(self, ask_rasr: Callable[..., Any], version: int) -> None:
        self._ask_rasr = ask_rasr
        self._version = version

    def segment_order(
        self, names: Sequence[str], info: Mapping[str, Mapping[str, float]] | None, config: str
    ) -> Iterator[str]:
        if self._is_serving:  # RASR is listing the transcripts for one of our own callbacks.
            return iter(names)
        if self._role == "dataset":
            return self._extracting(names, info)
        return self._rescoring(set(names))

    def start(
        self, config: str, mode: str, source: DataSource, allow_downsampling: bool = False
    ) -> None:
        if self._role == "dataset" and mode in ("criterion-by-sprint", "forward-only", "lattice"):
            self._refuse(f"`target-mode` is {mode}, but a dataset needs one that sends targets.")
        if source.output_dim > 0:
            self._class_counts = {"classes": (source.output_dim, "the config of the RASR child")}

    def feed(self, segment: Segment) -> None:
        if self._role != "dataset":
            self._refuse("It iterates over the corpus, but `sprint_opts` needs a control loop.")
        if segment.name is None:
            self._refuse(str(unnamed_frames_error("a dataset needs whole segments")))
        self._answer = {"segment": segment.replace(class_counts=self._class_counts).to_message()}

    def outputs(self, segment: Segment, as_log: bool = False) -> Array:
        scores: Array = self._request["scores"]
        if len(scores) != segment.frames:
            self._refuse(
                f"It has {segment.frames} frames, but the network gave {len(scores)} outputs."
            )
        return scores

    def finish(self, gradient: ExternalGradient | None, name: str | None = None) -> None:
        self._answer = (
            {} if gradient is None else {"loss": gradient.loss, "gradient": gradient.gradient}
        )

    def close(self) -> None:
        """The parent ends the child once it has all answers."""

    def serve_control_loop(self) -> None:
        for request in self._requests():
            labels = request["labels"]
            # Some RASR versions have criteria that work from the transcript alone.
            target = (
                {"orthography": self._orthography(request)}
                if labels is None
                else {"alignment": labels.astype(np.float32)}
            )
            loss, gradient = self._callback(
                "calculate_criterion",
                posteriors=to_matrix(np.exp(request["scores"])),
                output_error_type="error-signal-before-softmax",
                segment_name=request["name"],
                **target,
            )
            self.finish(None if loss is None else ExternalGradient(loss, gradient.T))

    def _extracting(
        self, names: Sequence[str], info: Mapping[str, Mapping[str, float]] | None
    ) -> Iterator[str]:
        self._channel.send(names=names, lengths=segment_lengths(names, info))
        for name in self._channel.receive()["names"]:
            self._answer = {"segment": None}
            yield name
            self._channel.send(**self._answer)

    def _rescoring(self, known: set[str]) -> Iterator[str]:
        for request in self._requests():
            if request["name"] not in known:
                self._refuse("Its `corpus.file` does not have that segment.")
            yield request["name"]

    def _requests(self) -> Iterator[dict[str, Any]]:
        """Answers requests for automata itself, and yields those for a loss."""
        self._is_serving = True
        if self._ask_rasr is None:
            self._refuse("Its config needs `python-control-enabled = true`.")
        self._channel.send(version=self._version)
        while True:
            try:
                self._request = self._channel.receive()
                self._answer = {}
            except (EOFError, ConnectionError):
                return
            if "scores" in self._request:
                yield self._request
            else:
                try:
                    orthography = self._orthography(self._request)
                    self._answer = vars(export_automaton(self._callback, orthography, "It"))
                except BridgeError as error:
                    self._refuse(str(error))
            self._channel.send(**self._answer)

    def _orthography(self, request: Mapping[str, Any]) -> str:
        try:
            return str(
                self._callback("get_orthography_by_segment_name", segment_name=request["name"])
            )
        except KeyError:
            raise ConfigError("Its `corpus.file` does not have that segment.") from None

    def _callback(self, command: str, **arguments: Any) -> Any:
        assert self._ask_rasr is not None
        return self._ask_rasr(command, **arguments)

    def _refuse(self, reason: str) -> None:
        """Tells the parent that another child would fail as well."""
        self._channel.send(refusal=reason)
        raise ConfigError(reason)
