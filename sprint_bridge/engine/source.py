"""What the source of the training segments says about them, and whether the network fits."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from sprint_bridge.config.settings import Settings
from sprint_bridge.data.dataset import Dataset
from sprint_bridge.data.preprocessing import check_input_dim
from sprint_bridge.data.targets import STREAMS_OF_RASR
from sprint_bridge.errors import ConfigError, some_of
from sprint_bridge.graph.computation import Computation
from sprint_bridge.graph.graph import Graph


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
        if self.input_dim and settings.transform is None:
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
        others = computation.inputs.keys() - set(STREAMS_OF_RASR)
        if others and self.input_dim and settings.transform is None:
            raise ConfigError(
                f"The network reads `{min(others)}`, but RASR sends only "
                f"{', '.join(STREAMS_OF_RASR)}. Add it by a `segment_transform`, or run "
                "`sprint-bridge train` on a `MetaDataset`."
            )
