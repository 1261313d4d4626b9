"""The choice of a pretrained encoder, and the stage that stores it."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path

from sprint_bridge.nn.io.system_files import MODEL
from sprint_bridge.nn.pretrained.files import DownloadError
from sprint_bridge.nn.pretrained.loading import load_encoder
from sprint_bridge.nn.pretrained.model import Pretrained
from sprint_bridge.speech.building.networks import TRIAL_MINUTES, is_trial
from sprint_bridge.speech.building.stage import Outcome, Stage, Workspace
from sprint_bridge.util.errors import DataError
from sprint_bridge.util.log import log

DEFAULT_ENCODER = "openai/whisper-small"
NO_ENCODER = "none"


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
class EncoderStage(Stage[Path]):
    """Writes the encoder as a checkpoint. It counts by content, whichever name or folder it has."""

    encoder: Pretrained = field(compare=False)
    digest: str

    @classmethod
    def of(cls, encoder: Pretrained) -> "EncoderStage":
        digest = hashlib.sha256(repr((encoder.front_end, encoder.output)).encode())
        for name in sorted(encoder.weights):
            digest.update(encoder.weights[name].read().tobytes())
        return cls(encoder, digest.hexdigest())

    def result(self, folder: Path) -> Path:
        return folder / MODEL

    def caches(self) -> list[str]:
        return [MODEL]

    def cost(self) -> float:
        return 2

    def make(self, space: Workspace) -> Outcome:
        self.encoder.save(self.result(space.folder))
        return Outcome(f"{self.encoder.name}, {self.encoder.parameters:,} parameters")
