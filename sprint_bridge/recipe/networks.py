"""The networks and schedules of a build, as the text of model configs."""

import math
import pprint
from dataclasses import dataclass, replace
from pathlib import Path

from sprint_bridge.errors import ConfigError
from sprint_bridge.rasr.filterbank import BANDS
from sprint_bridge.text import read_text

FLAT_START = """\
# A network that sees 70 ms cannot move a phone away from its sound, as a recurrent one does.
network = {
    "window": {"class": "window", "window_size": 7, "from": "data"},
    "joined": {"class": "merge_dims", "axes": "except_time", "from": "window"},
    "hidden1": {"class": "linear", "activation": "relu", "n_out": 192, "from": "joined"},
    "hidden2": {"class": "linear", "activation": "relu", "n_out": 128, "from": "hidden1"},
    "output": {"class": "softmax", "from": "hidden2", "dropout": 0.1},
}
# A low acoustic scale keeps many alignments in play until the model knows something. With less
# of the prior, silence takes frames from speech; with all of it, pauses go to rare phones.
scales = [0.1, 0.2, 0.3, 0.4, 0.5]
loss_opts = {"am_scale": scales, "prior_scale": [0.7 * s for s in scales], "tdp_scale": 0.1}
"""
_BLSTM = """\
network = {{
    "masked": {{"class": "specaugment", "time_masks": 2, "time_width": 10, "feature_masks": 3}},
    "picture": {{"class": "split_dims", "axis": "F", "dims": (-1, 1), "from": "masked"}},
    # The stride in time makes the LSTMs take a step every 30 ms.
    "patterns": {{
        "class": "conv",
        "filter_size": (5, 7),
        "strides": (3, 1),
        "padding": "same",
        "n_out": {filters},
        "from": "picture",
    }},
    # Pooling over bands hides how speakers shift their formants.
    "pooled": {{"class": "pool", "mode": "max", "pool_size": (1, 4), "from": "patterns"}},
    "active": {{"class": "activation", "activation": "relu", "from": "pooled"}},
    "joined": {{"class": "merge_dims", "axes": "except_time", "from": "active"}},
}}
below = ["joined"]
for level in range({levels}):
    for side, direction in (("fw", 1), ("bw", -1)):
        network[f"{{side}}{{level}}"] = {{
            "class": "rec",
            "n_out": {units},
            "direction": direction,
            "dropout": 0.25 if level else 0.1,
            "from": below,
        }}
    below = [f"fw{{level}}", f"bw{{level}}"]
network["output"] = {{"class": "softmax", "from": below, "dropout": 0.25}}
"""
_REFERENCE_HOURS = 0.6  # the amount of data at which the sizes were tuned


@dataclass(frozen=True)
class Schedule:
    """How long a stage trains. An epoch is one of `parts` parts of a pass over the corpus."""

    epochs: int
    parts: int
    batch_frames: int
    learning_rate: float
    chunking: str = "0"


@dataclass(frozen=True)
class Sizes:
    """What follows from the hours of training audio."""

    hours: float

    @property
    def levels(self) -> int:
        return self._scaled(2, 0.17, 2, 6)

    @property
    def units(self) -> int:
        return 32 * self._scaled(4, 0.25, 2, 16)

    @property
    def most_states(self) -> int:
        return self._scaled(400, 0.5, 200, 9001)

    def flat_start(self) -> Schedule:
        """Six epochs of at most two hours each."""
        return Schedule(6, math.ceil(self.hours / 2), self._scaled(1500, 0.5, 300, 2500), 0.003)

    def cross_entropy(self, share: float) -> Schedule:
        """`share` is the stage's part of the passes. As chunks overlap, a pass counts twice.

        Chunks keep the network from learning whole transcripts by heart.
        """
        return replace(self._whole_segments(share / 2), chunking="72:36")

    def ctc(self) -> Schedule:
        """With no alignment to learn from, it needs more and smaller steps."""
        whole = self._whole_segments(1.0)
        rate = round(0.75 * whole.learning_rate, 4)
        return replace(whole, batch_frames=round(whole.batch_frames / 2), learning_rate=rate)

    def _whole_segments(self, share: float) -> Schedule:
        """A pass has all three speeds."""
        passes = share * self._scaled(21, -0.1, 10, 24)
        parts = math.ceil(self.hours * 3 / 5)
        batch_frames = self._scaled(2400, 0.3, 600, 15000)
        return Schedule(round(passes * parts), parts, batch_frames, round(0.5 / self.units, 4))

    def _scaled(self, value: float, power: float, least: int, most: int) -> int:
        return min(max(round(value * (self.hours / _REFERENCE_HOURS) ** power), least), most)


def main_network(sizes: Sizes, own: Path | None) -> str:
    if own is None:
        return _BLSTM.format(levels=sizes.levels, units=sizes.units, filters=sizes.units * 3 // 16)
    text = read_text(own, "config file")
    if not text.lstrip().startswith("#!") and own.suffix != ".py":
        raise ConfigError(f"--model takes a Python config, but {own} does not start with `#!`.")
    return f"{text}\n"


def model_config(network: str, schedule: Schedule, loss: str, options: dict[str, object]) -> str:
    """Returns a config in which `network` may change the first settings, but not `options`."""
    first = {
        "window": 1,
        "chunking": schedule.chunking,
        # Whole segments of about one length waste little on padding.
        "batching": "laplace:.100" if schedule.chunking == "0" else "random",
        "shuffle_batches": schedule.chunking != "0",
        "batch_size": schedule.batch_frames,
        "optimizer": {"class": "adam", "epsilon": 1e-8},
        "learning_rate": schedule.learning_rate,
        "loss_opts": {},
    }
    last = {
        **dict.fromkeys(("dev", "eval", "extern_data", "load", "pretrain")),
        "partition_epoch": schedule.parts,
        "num_epochs": schedule.epochs,
        "model": "models/am",
        "learning_rate_file": "learning_rates",
        "learning_rate_control": "constant",
        "cleanup_old_models": {"keep_last_n": 1, "keep_best_n": 0, "keep": []},
        "save_interval": 1,
        "on_bad_segment": "skip",
        "subsample_alignment": True,
        **options,
    }
    lines = [
        "#!returnn",
        *_assignments(first),
        f"\n{network}",
        *_assignments(last),
        f"num_inputs = {BANDS} * window",
        'network["output"].pop("n_out", None)',
        f'network["output"].update(target="classes", {loss})',
        "# The rate holds for a third of the epochs, and then falls evenly.",
        "shares = [min(1.5 * (1 - epoch / num_epochs), 1) for epoch in range(num_epochs)]",
        "learning_rates = [learning_rate * share for share in shares]",
    ]
    return "\n".join([*lines, ""])


def _assignments(options: dict[str, object]) -> list[str]:
    return [f"{key} = {pprint.pformat(value, sort_dicts=False)}" for key, value in options.items()]
