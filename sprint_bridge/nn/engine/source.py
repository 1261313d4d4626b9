"""What the source of the training segments says about them, and whether the network fits."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from sprint_bridge.nn.config.settings import Settings
from sprint_bridge.nn.data.dataset import Dataset
from sprint_bridge.nn.data.preprocessing import check_input_dim
from sprint_bridge.nn.data.targets import STREAMS_OF_RASR
from sprint_bridge.nn.graph.computation import Computation
from sprint_bridge.nn.graph.demands import check_sent_dim
from sprint_bridge.nn.graph.graph import Graph
from sprint_bridge.util.errors import ConfigError, some_of

_SENT = frozenset(STREAMS_OF_RASR)


@dataclass(frozen=True)
class DataSource:
    """What is known about where the segments come from. Zero is an unknown dimension."""

    input_dim: int = 0
    output_dim: int = 0
    gpu: int = -1  # the one that RASR itself runs on
    is_rasr: bool = True
    computes_criterion: bool = False
    exports_automata: bool = False
    evaluation_sets: Mapping[str, Dataset] = field(default_factory=dict)  # replace the config's

    def check_fits(self, settings: Settings, graph: Graph) -> None:
        # With further inputs, which may be appended, it takes `check_streams` to tell.
        if self.input_dim and settings.transform is None and graph.streams.keys() <= _SENT:
            check_input_dim(self.input_dim, graph.preprocessing, graph.input_dim, "RASR")
        classes = graph.streams.get("classes")
        if self.output_dim > 0 and classes and classes.dim != self.output_dim:
            raise ConfigError(
                f"RASR has {self.output_dim} classes, but `num_outputs` gives {classes.dim}. "
                "Change it, or RASR's `trainer-output-dimension`."
            )
        for limits in (settings.data.train_batches, settings.data.eval_batches):
            for key in limits.max_lengths.keys() - {"", "data", "classes", *graph.streams}:
                raise ConfigError(
                    f"`max_seq_length` names `{key}`, which is no input or target. Name one of "
                    f"{some_of(graph.streams)}."
                )

    def check_streams(self, settings: Settings, computation: Computation) -> None:
        """Refuses at `init` an input that a RASR host cannot send, or an output it cannot take."""
        output = computation.shapes.get(computation.graph.output)  # A factored model has none.
        if self.computes_criterion and output and output.timing.stride > 1:
            raise ConfigError(
                "The network shortens time, but RASR's criteria need one output a frame. Train it "
                "by `ce` with `subsample_alignment` (`rasr-config train`), or by `fast_bw`."
            )
        if self.input_dim:
            check_sent_dim(settings, computation, self.input_dim, "RASR", _SENT)
