"""Settings for what is done with a trained model: forwarding, priors and evaluation."""

from dataclasses import dataclass
from typing import Literal

from sprint_bridge.nn.config.options import Options, option
from sprint_bridge.util.errors import ConfigError, did_you_mean

TASKS = ("train", "forward", "eval", "compute_priors", "nop")
_COLUMNS = ("seq_tag", "seq_len", "score", "error")


@dataclass(frozen=True)
class TaskSettings:
    """The empty text means that a file is not named."""

    name: str = option("task", "train")
    output_file: str = option("output_file", "")
    replaces_output: bool = option("forward_override_hdf_output", False)
    on_bad_segment: Literal["stop", "skip"] = option("on_bad_segment", "stop")
    saves_for_returnn: bool = option("save_returnn_checkpoints", True)  # The default under `run`.

    @property
    def skip_bad_segments(self) -> bool:
        return self.on_bad_segment == "skip"


@dataclass(frozen=True)
class EvalReport:
    """The files that the task `eval` writes, and the columns of the one by segment."""

    columns: tuple[str, ...]
    as_python: bool
    file: str = option("eval_output_file", "")
    segment_file: str = option("eval_output_file_per_seq", "")
    layer: str = option("loss_name", "")

    @classmethod
    def read(cls, options: Options) -> "EvalReport":
        columns = tuple(map(str, options.items("output_per_seq_format"))) or ("score",)
        if not set(columns) <= set(_COLUMNS):
            raise options.wrong("output_per_seq_format", f"some of {', '.join(_COLUMNS)}")
        as_python = options.choice("output_per_seq_file_format", ("txt", "py"), "txt") == "py"
        return options.fill(cls, columns=columns, as_python=as_python)


def check_task(name: str) -> None:
    if name not in TASKS:
        raise ConfigError(
            f"The task {name!r} is not offered; `task` must be one of {', '.join(TASKS)}. Run "
            f"this job with RETURNN, which reads our checkpoints.{did_you_mean(name, TASKS)}"
        )
