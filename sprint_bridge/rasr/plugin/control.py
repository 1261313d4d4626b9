"""The object behind RASR's `action = python-control`."""

from collections.abc import Callable
from typing import Any

from sprint_bridge.nn.data.segment import Segment
from sprint_bridge.nn.engine.source import DataSource
from sprint_bridge.rasr.children.pool import AutomatonCache
from sprint_bridge.rasr.plugin.boundary import callback, export_automaton, to_segment
from sprint_bridge.rasr.plugin.bridge import Bridge
from sprint_bridge.rasr.plugin.child import ChildBridge
from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import ConfigError


class CorpusControl:
    """RASR calls it with each segment of the corpus, or lets it run a control loop in a child."""

    def __init__(
        self, bridge: Bridge | ChildBridge, config: str, ask_rasr: Callable[..., Any]
    ) -> None:
        self._bridge = bridge
        self._config = config
        self._ask_rasr = ask_rasr
        self._automata = AutomatonCache()

    @callback
    def init_processing(self, input_dim: int, output_dim: int) -> None:
        source = DataSource(max(input_dim, 0), max(output_dim, 0), exports_automata=True)
        self._bridge.start(self._config, "python-control", source)

    @callback
    def process_segment(
        self,
        name: str,
        orthography: bytes | None = None,
        speaker_name: str | None = None,
        features: Array | None = None,
        alignment: Array | None = None,
        soft_alignment: tuple[Array, Array, Array] | None = None,
        **_: Any,
    ) -> None:
        segment = to_segment(
            features,
            name,
            alignment=alignment,
            soft_alignment=soft_alignment,
            orth=orthography,
            speaker_name=speaker_name,
        )
        self._bridge.feed(self._with_automaton(segment) if self._bridge.needs_automata else segment)

    @callback
    def run_control_loop(self, callback: Callable[..., Any]) -> None:
        if not isinstance(self._bridge, ChildBridge):
            raise ConfigError(
                "RASR's control loop sends no features; it serves `sprint_opts`. To train, set "
                "`python-control-loop-type = iterate-corpus`."
            )
        self._bridge.serve_control_loop()

    @callback
    def exit(self) -> None:
        self._bridge.close()

    def _with_automaton(self, segment: Segment) -> Segment:
        orthography = segment.texts.get("orth", "")
        automaton = self._automata.get(orthography)
        if automaton is None:
            # By transcript, because asking by name would make RASR run the segment order again.
            exported = export_automaton(self._ask_rasr, orthography, segment.title)
            automaton = self._automata.put(orthography, exported)
        return segment.replace(automaton=automaton)
