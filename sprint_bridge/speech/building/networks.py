"""The networks of a build, how large they are, and how long they train."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

NetworkDict: TypeAlias = dict[str, dict[str, Any]]

_REFERENCE_HOURS = 0.6  # the amount of data at which the sizes were tuned
TRIAL_MINUTES = 2


def is_trial(hours: float) -> bool:
    """So little audio only tries the commands out, and should not wait for long."""
    return 60 * hours < TRIAL_MINUTES


def flat_start_network() -> NetworkDict:
    """One that sees 70 ms cannot move a phone away from its sound, as a recurrent one does."""
    # A low acoustic scale keeps many alignments in play until the model knows something. With less
    # of the prior, silence takes frames from speech; with all of it, pauses go to rare phones.
    scales = [0.1, 0.2, 0.3, 0.4, 0.5]
    loss = {"am_scale": scales, "prior_scale": [0.7 * s for s in scales], "tdp_scale": 0.1}
    return {
        "window": {"class": "window", "window_size": 7, "from": "data"},
        "joined": {"class": "merge_dims", "axes": "except_time", "from": "window"},
        "hidden1": {"class": "linear", "activation": "relu", "n_out": 192, "from": "joined"},
        "hidden2": {"class": "linear", "activation": "relu", "n_out": 128, "from": "hidden1"},
        "output": {"class": "softmax", "from": "hidden2", "dropout": 0.1, "loss_opts": loss},
    }


def blstm_network(layers: int, units: int) -> NetworkDict:
    network: NetworkDict = {
        "masked": {"class": "specaugment", "time_masks": 2, "time_width": 10, "feature_masks": 3},
        "picture": {"class": "split_dims", "axis": "F", "dims": (-1, 1), "from": "masked"},
        # The stride in time makes the LSTMs take a step every 30 ms.
        "patterns": {"class": "conv", "filter_size": (5, 7), "strides": (3, 1), "padding": "same"}
        | {"n_out": units * 3 // 16, "from": "picture"},
        # Pooling over mel bins hides how speakers shift their formants.
        "pooled": {"class": "pool", "mode": "max", "pool_size": (1, 4), "from": "patterns"},
        "active": {"class": "activation", "activation": "relu", "from": "pooled"},
        "joined": {"class": "merge_dims", "axes": "except_time", "from": "active"},
    }
    return network | _blstm("joined", layers, units)


def head_network(units: int) -> NetworkDict:
    """What an encoder's outputs need to become states: a projection, and one layer of context."""
    projected = {"class": "linear", "activation": "relu", "n_out": 8 * units // 5, "dropout": 0.2}
    return {"projected": projected | {"from": "data"}} | _blstm("projected", 1, units)


def _blstm(source: str, layers: int, units: int) -> NetworkDict:
    network: NetworkDict = {}
    below = [source]
    for depth in range(layers):
        layer = {"class": "rec", "n_out": units, "dropout": 0.25 if depth else 0.1, "from": below}
        network[f"fw{depth}"] = layer | {"direction": 1}
        network[f"bw{depth}"] = layer | {"direction": -1}
        below = [f"fw{depth}", f"bw{depth}"]
    return network | {"output": {"class": "softmax", "from": below, "dropout": 0.25}}


@dataclass(frozen=True)
class Regimen:
    """How a stage trains. An epoch over the corpus has `partition_epoch` sub-epochs."""

    sub_epochs: int
    partition_epoch: int
    batch_frames: int
    learning_rate: float
    cost: float = field(compare=False)  # about the seconds for an epoch of an hour of audio
    chunking: str = "0"


@dataclass(frozen=True)
class Sizes:
    """What follows from the hours of training audio."""

    hours: float
    has_encoder: bool = False

    @property
    def layers(self) -> int:
        return self._scaled(2, 0.17, 2, 6)

    @property
    def units(self) -> int:
        return 32 * self._scaled(4, 0.25, 2, 16)

    @property
    def most_states(self) -> int:
        return self._scaled(400, 0.5, 200, 9001)

    @property
    def speeds(self) -> tuple[float, ...]:
        """With more audio, the encoder's time and disk space outweigh what they bring."""
        return (0.9, 1.0, 1.1) if not self.has_encoder or self.hours < 3 else (1.0,)

    def network(self) -> NetworkDict:
        if self.has_encoder:
            return head_network(32 * self._scaled(4.5, 0.2, 3, 16))
        return blstm_network(self.layers, self.units)

    def flat_start(self) -> Regimen:
        """Six sub-epochs of at most two hours each. Little audio needs more to settle."""
        batch_frames = self._scaled(1500, 0.5, 300, 2500)
        sub_epochs = 6 if is_trial(self.hours) else self._scaled(7.5, -1, 6, 16)
        return Regimen(
            sub_epochs, math.ceil(self.hours / 2), batch_frames, learning_rate=0.003, cost=25
        )

    def cross_entropy(self, share: float) -> Regimen:
        """`share` is the stage's part of the epochs. As chunks overlap, an epoch counts twice.

        Chunks keep the network from learning whole transcripts by heart.
        """
        whole = self._whole_segments(share / 2)
        return replace(
            whole, chunking="40:20" if self.has_encoder else "72:36", cost=2 * whole.cost
        )

    def fine_tuning(self, parameters: int) -> Regimen:
        """Whole segments, as the encoder sees them in use, and a rate that keeps what it knows."""
        parts = math.ceil(self.hours * len(self.speeds) / 5)
        return Regimen(4 * parts, parts, 4000, learning_rate=3e-5, cost=2e-5 * parameters)

    def ctc(self) -> Regimen:
        """With no alignment to learn from, it needs more and smaller steps."""
        whole = self._whole_segments(1.0)
        rate = round(0.75 * whole.learning_rate, 4)
        return replace(whole, batch_frames=round(whole.batch_frames / 2), learning_rate=rate)

    def _whole_segments(self, share: float) -> Regimen:
        """An epoch has all speeds. An encoder's frames last twice as long; it learns sooner."""
        epochs = share * self._scaled(21, -0.1, 10, 24) * (0.4 if self.has_encoder else 1)
        # The rate falls by sub-epochs, so a head's few epochs need short ones.
        parts = max(math.ceil(self.hours * len(self.speeds) / 5), 4 if self.has_encoder else 1)
        return Regimen(
            sub_epochs=max(round(epochs * parts), 1),
            partition_epoch=parts,
            batch_frames=self._scaled(1200 if self.has_encoder else 2400, 0.3, 600, 15000),
            learning_rate=round((0.25 if self.has_encoder else 0.5) / self.units, 4),
            cost=20 if self.has_encoder else 5 * self.layers * (self.units / 128) ** 2,
        )

    def _scaled(self, value: float, power: float, low: int, high: int) -> int:
        return min(max(round(value * (self.hours / _REFERENCE_HOURS) ** power), low), high)
