"""What the stages of a build hand to each other."""

import json
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from sprint_bridge.nn.frontends.front_end import FrontEnd
from sprint_bridge.nn.io.cart import read_cart
from sprint_bridge.nn.io.checkpoint import read_checkpoint
from sprint_bridge.nn.pretrained.model import read_encoder
from sprint_bridge.nn.scoring.model import AcousticModel
from sprint_bridge.speech.building.augmentation import Augmentation
from sprint_bridge.speech.language.lexicon import read_lexicon
from sprint_bridge.speech.search.topology import HmmTopology, Topology
from sprint_bridge.util.atomic import written_aside

ENCODER_PRECISION = "int8"


@dataclass(frozen=True)
class DataFiles:
    """The lexicons of the training words and of all that can be recognised, and their model.

    The dev set is recognised with files of its own only if it was held out.
    """

    train_lexicon: Path
    other_train_lexicon: Path  # for the other topology
    lexicon: Path
    lm: Path
    dev_lexicon: Path
    dev_lm: Path
    words: Path
    g2p: Path  # It is absent if the lexicon is too small to train it on.


@dataclass(frozen=True)
class Encoder:
    """A pretrained encoder's checkpoint, with the sizes that planning needs before that exists."""

    checkpoint: Path
    dimension: int
    parameters: int


@dataclass(frozen=True)
class Features:
    """A RASR cache of a front end's or an encoder's outputs, for each copy of each utterance."""

    cache: Path
    front_end: FrontEnd
    augmentation: Augmentation
    hours: float = field(compare=False)  # without the copies
    encoder: Encoder | None = None

    @property
    def dimension(self) -> int:
        return self.encoder.dimension if self.encoder else self.front_end.dimension


@dataclass(frozen=True)
class Speech:
    """Features with the words of each utterance, by its name in the corpus.

    A network reads `inputs`. `features` are log-mel features, whose frames alignments count.
    """

    features: Features
    inputs: Features
    transcripts: Mapping[str, Sequence[str]]

    def with_copies(self, augmentation: Augmentation) -> "Speech":
        """Takes some of the copies that the caches hold."""
        return replace(self, features=replace(self.features, augmentation=augmentation))

    def segments(self) -> dict[str, Sequence[str]]:
        """Returns the words by each name in the cache."""
        return {
            copy.name: () if copy.kind == "pause" else words
            for utterance, words in self.transcripts.items()
            for copy in self.features.augmentation.copies(utterance)
        }


@dataclass(frozen=True)
class ModelLabelled:
    """Untranscribed audio. `labels` is JSON: for each kept segment, its words' classes."""

    inputs: Features
    labels: Path
    hours: float = field(compare=False)  # about those that are kept


@dataclass(frozen=True)
class Labelling:
    """A lexicon, and for triphones the decision tree, which together spell words in classes."""

    kind: type[Topology]
    lexicon: Path
    cart: Path | None = None

    def topology(self) -> Topology:
        return self.kind(read_lexicon(self.lexicon), read_cart(self.cart) if self.cart else None)

    def hmm(self) -> HmmTopology:
        topology = self.topology()
        assert isinstance(topology, HmmTopology)
        return topology


@dataclass(frozen=True)
class AlignmentCache:
    """A RASR cache of allophone states. It lacks the segments that could not be aligned."""

    cache: Path


@dataclass(frozen=True)
class Tying:
    """The decision tree, and for RASR the class of each allophone state that training has."""

    cart: Path
    table: Path


@dataclass(frozen=True)
class TrainedModel:
    """A checkpoint with its prior. Only one of a user's network has a config, for its code."""

    checkpoint: Path
    prior: Path
    config: Path | None
    encoder: Encoder | None  # whose outputs it reads
    precision: str

    def open(self) -> AcousticModel:
        options = {"prior_file": str(self.prior), "scorer_precision": self.precision}
        return AcousticModel(self.checkpoint, config=self.config, options=options)

    def save_whole(self, path: Path) -> None:
        """Writes one checkpoint that reads the front end's features."""
        if self.encoder:
            head = read_checkpoint(self.checkpoint, training_state=False, lazily=True)
            read_encoder(self.encoder.checkpoint).save(path, head)
        else:
            with written_aside(path) as aside:
                shutil.copyfile(self.checkpoint, aside)


@dataclass(frozen=True)
class DevChoices:
    """What the dev set decides besides the scales. `Description` has fields of the same names."""

    confidence: Sequence[float]
    oov_cost: float | None
    spelling_shift: Sequence[float]


@dataclass(frozen=True)
class TunedSearch:
    """A lexicon that spells words in the model's classes, and what the dev set has decided."""

    lexicon: Path
    lm: Path
    config: Path
    choices_file: Path

    def choices(self) -> DevChoices:
        return DevChoices(**json.loads(self.choices_file.read_bytes()))
