"""The networks of a build, how large they are, and how long they train."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from sprint_bridge.nn.graph.rewriting import reading, sources_of

NetworkDict: TypeAlias = dict[str, dict[str, Any]]

_REFERENCE_HOURS = 0.6  # the amount of data at which the sizes were tuned
TRIAL_MINUTES = 2
ENCODER_MASKS = "encoder_masks"
_PROBE_UNITS = 80
_MIN_SUB_EPOCHS = 12
_ENCODER_RATE = 0.15  # of the head's learning rate


def is_trial(hours: float) -> bool:
    """So little audio only tries the commands out, and should not wait for long."""
    return 60 * hours < TRIAL_MINUTES


@dataclass(frozen=True)
class Effort:
    """How much work goes into a CTC model on an encoder.

    Args:
        tuned_layers: how many of the encoder's last transformer layers are trained with the head.
        trained_hours: the audio that training passes through, if there is an hour of it.
    """

    tuned_layers: int
    trained_hours: float

    def scaled(self, share: float) -> "Effort":
        return replace(self, trained_hours=share * self.trained_hours)


EFFORTS = {"quick": Effort(0, 14), "normal": Effort(2, 7), "best": Effort(2, 17)}


def flat_start_network(hours: float) -> NetworkDict:
    """One that sees a few frames cannot move a phone away from its sound, as a recurrent one does.

    Eleven give better boundaries than seven, but from little audio they swallow short pauses.
    """
    frames = 11 if hours >= 0.25 else 7
    # A low acoustic scale keeps many alignments in play until the model knows something. With less
    # of the prior, silence takes frames from speech; with all of it, pauses go to rare phones.
    scales = [0.1, 0.2, 0.3, 0.4, 0.5]
    loss = {"am_scale": scales, "prior_scale": [0.7 * s for s in scales], "tdp_scale": 0.1}
    return {
        "window": {"class": "window", "window_size": frames, "from": "data"},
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


def ctc_head_network(units: int) -> NetworkDict:
    """Standardises each of the encoder's outputs first, as a few are far larger than the rest."""
    # Training uses the running averages too. A batch may be one segment, and that only noise.
    standard = {"class": "batch_norm", "momentum": 0.02, "epsilon": 1e-5, "force_sample": True}
    standard |= {"update_sample_only_in_training": True, "use_std": False, "use_shift": False}
    head = head_network(units)
    return (
        {"standardised": standard} | head | {"projected": head["projected"] | _from("standardised")}
    )


def probe_network(depths: Sequence[int], width: int) -> NetworkDict:
    """Has a small CTC head on each of the encoder's layers, whose outputs stand side by side."""
    network: NetworkDict = {}
    for place, depth in enumerate(depths):
        own = f"depth{depth}"
        part = {"slice_start": place * width, "slice_end": (place + 1) * width}
        network[own] = {"class": "slice", "axis": "F", **part} | _from("data")
        head = reading(ctc_head_network(_PROBE_UNITS), own)
        names = {name: f"{own}_{name}" for name in head} | {"output": probe_output(depth, depths)}
        for name, layer in head.items():
            sources = _from(*(names.get(source, source) for source in sources_of(layer)))
            network[names[name]] = layer | sources | {"dropout": 0}  # It is to learn quickly.
        network[names["output"]] |= {"loss": "fast_bw", "target": "classes"}
    return network


def probe_output(depth: int, depths: Sequence[int]) -> str:
    return "output" if depth == depths[-1] else f"depth{depth}_output"


def expecting_blanks(network: NetworkDict, blank: int | None, classes: int) -> NetworkDict:
    """Starts each softmax with four blanks in five frames, or for a hybrid evenly.

    A CTC head that has to learn this first can stay stuck on blanks for hundreds of steps.
    """
    bias = [math.log(4 * classes) if label == blank else 0.0 for label in range(classes)]
    return {
        name: layer | {"bias_init": bias if any(bias) else 0.0}
        if layer["class"] == "softmax"
        else layer
        for name, layer in network.items()
    }


def on_encoder_layers(layers: NetworkDict, last: str, head: NetworkDict) -> NetworkDict:
    """Puts `head` on an encoder's last layers, whose input is masked and whose steps are small."""
    masks = {"time_masks": 3, "time_width": 8, "feature_masks": 0}
    slow = {name: layer | {"learning_rate_scale": _ENCODER_RATE} for name, layer in layers.items()}
    masked = {ENCODER_MASKS: {"class": "specaugment", **masks} | _from("data")}
    return masked | reading(slow, ENCODER_MASKS) | reading(head, last)


def _from(*sources: str) -> dict[str, Any]:
    return {"from": list(sources)}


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
    warm_up_steps: int = 0
    has_bfloat16_products: bool = False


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

    def network(self, is_ctc: bool = False) -> NetworkDict:
        if self.has_encoder:
            head = ctc_head_network if is_ctc else head_network
            return head(32 * self._scaled(4.5, 0.2, 3, 16))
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
        return Regimen(4 * parts, parts, 4000, learning_rate=3e-5, cost=5e-6 * parameters)

    def ctc(self, share: float) -> Regimen:
        """With no alignment to learn from, it needs more and smaller steps."""
        whole = self._whole_segments(share)
        rate = round(0.75 * whole.learning_rate, 4)
        return replace(whole, batch_frames=round(whole.batch_frames / 2), learning_rate=rate)

    def probe(self) -> Regimen:
        return Regimen(4, 1, batch_frames=400, learning_rate=0.003, cost=35, warm_up_steps=50)

    def ctc_on_encoder(self, effort: Effort, epoch_hours: float, width: int) -> Regimen:
        """`epoch_hours` counts all copies of the audio. `width` is that of the encoder."""
        hours = effort.trained_hours * max(self.hours**0.5, self.hours / 4)
        # The rate falls by sub-epochs, and a killed build loses one.
        parts = max(math.ceil(epoch_hours * _MIN_SUB_EPOCHS / hours), math.ceil(epoch_hours / 2))
        return Regimen(
            sub_epochs=max(round(hours / epoch_hours * parts), 1),
            partition_epoch=parts,
            batch_frames=self._scaled(600, 0.3, 400, 15000),
            learning_rate=0.0015,
            cost=13 + 65 * effort.tuned_layers * (width / 768) ** 2,
            warm_up_steps=100,
            has_bfloat16_products=True,
        )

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
