"""The choice of a pretrained encoder, and the stage that stores it."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from sprint_bridge.nn.io.system_files import MODEL
from sprint_bridge.nn.pretrained.files import DownloadError
from sprint_bridge.nn.pretrained.fillers import with_fillers
from sprint_bridge.nn.pretrained.loading import load_encoder
from sprint_bridge.nn.pretrained.model import Pretrained
from sprint_bridge.nn.pretrained.parts import (
    depth_of,
    lower_layers,
    shortened,
    side_by_side,
    upper_layers,
)
from sprint_bridge.speech.building.networks import TRIAL_MINUTES, is_trial
from sprint_bridge.speech.building.results import Encoder
from sprint_bridge.speech.building.stage import Outcome, Stage, Workspace
from sprint_bridge.util.errors import DataError
from sprint_bridge.util.log import log

DEFAULT_ENCODER = "openai/whisper-small"
NO_ENCODER = "none"
_UPPER = "upper.h5"


class EncoderFiles(NamedTuple):
    """The layers whose outputs are computed once, and the checkpoint of any that are trained."""

    lower: Encoder
    upper: Path | None


def chosen_encoder(name: str | None, has_own_network: bool, hours: float) -> Pretrained | None:
    if name is None and not has_own_network and is_trial(hours):
        log.info("With under %d minutes of audio, no pretrained encoder is used.", TRIAL_MINUTES)
        return None
    if name == NO_ENCODER or (name is None and has_own_network):
        return None
    try:
        return load_encoder(name or DEFAULT_ENCODER)
    except DownloadError as error:
        raise DataError(
            f"{error} Give --encoder FOLDER with a copy of the model, or --encoder none to train "
            "from scratch."
        ) from error


@dataclass(frozen=True)
class EncoderStage(Stage[EncoderFiles]):
    """Writes the encoder as a checkpoint. It counts by content, whichever name or folder it has.

    Args:
        depth: how many transformer layers to keep; None for all.
        tuned_layers: how many of the last of those go into a checkpoint of their own.
        side_by_side: the depths whose outputs it gives together, for a probe.
        adds_fillers: False if a head has been trained on the encoder as it is.
    """

    encoder: Pretrained = field(compare=False)
    digest: str
    depth: int | None = None
    tuned_layers: int = 0
    side_by_side: tuple[int, ...] = ()
    adds_fillers: bool = True

    @classmethod
    def of(cls, encoder: Pretrained) -> "EncoderStage":
        digest = hashlib.sha256(repr((encoder.front_end, encoder.output)).encode())
        for name in sorted(encoder.weights):
            digest.update(encoder.weights[name].read().tobytes())
        return cls(encoder, digest.hexdigest())

    def result(self, folder: Path) -> EncoderFiles:
        dimension = self.encoder.output_dim * max(len(self.side_by_side), 1)
        lower = Encoder(folder / MODEL, dimension, self.encoder.parameters)
        return EncoderFiles(lower, folder / _UPPER if self.tuned_layers else None)

    def caches(self) -> list[str]:
        return [MODEL, _UPPER]

    def cost(self) -> float:
        return 2

    def make(self, space: Workspace) -> Outcome:
        result = self.result(space.folder)
        encoder = shortened(self.encoder, self.depth) if self.depth else self.encoder
        summary = f"{encoder.name}, {depth_of(encoder)} layers, {encoder.parameters:,} parameters"
        if self.adds_fillers:
            encoder = with_fillers(encoder)
        if self.side_by_side:
            encoder = side_by_side(encoder, self.side_by_side)
        if result.upper:
            frozen = max(depth_of(encoder) - self.tuned_layers, 1)
            upper_layers(encoder, frozen).save(result.upper)
            encoder = lower_layers(encoder, frozen)
        encoder.save(result.lower.checkpoint)
        return Outcome(summary)
