"""Settings for what is done with a trained model: forwarding, priors and evaluation."""

from dataclasses import dataclass

from sprint_bridge.config.options import Options
from sprint_bridge.errors import ConfigError, did_you_mean

TASKS = ("train", "forward", "eval", "compute_priors", "nop")
_COLUMNS = ("seq_tag", "seq_len", "score", "error")


@dataclass(frozen=True)
class TaskSettings:
    """The empty text means that a file is not named."""

    name: str
    output_file: str
    replaces_output: bool
    skip_bad_segments: bool
    saves_for_returnn: bool  # under `run`, where it is the default

    @classmethod
    def read(cls, options: Options) -> "TaskSettings":
        return cls(
            options.text("task", "train"),
            options.text("output_file"),
            options.flag("forward_override_hdf_output"),
            options.choice("on_bad_segment", ("stop", "skip"), "stop") == "skip",
            options.flag("save_returnn_checkpoints", True),
        )


@dataclass(frozen=True)
class EvalReport:
    """The files that the task `eval` writes, and the columns of the one by segment."""

    file: str
    segment_file: str
    columns: tuple[str, ...]
    as_python: bool
    layer: str

    @classmethod
    def read(cls, options: Options) -> "EvalReport":
        columns = tuple(map(str, options.items("output_per_seq_format"))) or ("score",)
        if not set(columns) <= set(_COLUMNS):
            raise options.wrong("output_per_seq_format", f"some of {', '.join(_COLUMNS)}")
        return cls(
            options.text("eval_output_file"),
            options.text("eval_output_file_per_seq"),
            columns,
            options.choice("output_per_seq_file_format", ("txt", "py"), "txt") == "py",
            options.text("loss_name"),
        )


def check_task(name: str) -> None:
    if name not in TASKS:
        raise ConfigError(
            f"The task {name!r} is not offered; `task` must be one of {', '.join(TASKS)}. Run "
            f"this job with RETURNN, which reads our checkpoints.{did_you_mean(name, TASKS)}"
        )
