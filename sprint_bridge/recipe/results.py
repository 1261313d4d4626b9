"""What the stages of a build hand to each other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sprint_bridge.audio.front_end import FrontEnd
from sprint_bridge.formats.cart import read_cart
from sprint_bridge.language.lexicon import read_lexicon
from sprint_bridge.scoring.model import AcousticModel
from sprint_bridge.search.topology import CtcTopology, HmmTopology


@dataclass(frozen=True)
class DataFiles:
    """The lexicons of the training words and of all that can be recognised, and their model."""

    train_lexicon: Path
    lexicon: Path
    lm: Path


@dataclass(frozen=True)
class Features:
    """A RASR cache, which has each utterance once for each speed."""

    cache: Path
    front_end: FrontEnd
    speeds: tuple[float, ...]
    hours: float = field(compare=False)  # at one speed

    def names(self, utterance: str) -> list[str]:
        return [utterance if speed == 1 else f"{utterance}#{speed}" for speed in self.speeds]


@dataclass(frozen=True)
class Speech:
    """Features with the words of each utterance, by its name in the corpus."""

    features: Features
    transcripts: Mapping[str, Sequence[str]]

    def segments(self) -> dict[str, Sequence[str]]:
        """Returns the words by each name in the cache."""
        return {
            name: words
            for utterance, words in self.transcripts.items()
            for name in self.features.names(utterance)
        }


@dataclass(frozen=True)
class Labelling:
    """A lexicon, and for triphones the decision tree, which together spell words in classes."""

    lexicon: Path
    cart: Path | None = None

    def topology(self) -> HmmTopology | CtcTopology:
        lexicon = read_lexicon(self.lexicon)
        if "blank" in lexicon.special_phonemes:
            return CtcTopology(lexicon)
        return HmmTopology(lexicon, read_cart(self.cart) if self.cart else None)

    def hmm(self) -> HmmTopology:
        topology = self.topology()
        assert isinstance(topology, HmmTopology)
        return topology


@dataclass(frozen=True)
class Alignment:
    """A RASR cache of allophone states. It lacks the segments that could not be aligned."""

    cache: Path


@dataclass(frozen=True)
class Tying:
    """The decision tree, and the class of each allophone state that training has."""

    cart: Path
    table: Path


@dataclass(frozen=True)
class TrainedModel:
    """A checkpoint with its prior. Only one of a user's network has a config, for its code."""

    checkpoint: Path
    prior: Path
    config: Path | None

    def open(self) -> AcousticModel:
        options = {"prior_file": str(self.prior)}
        return AcousticModel(self.checkpoint, config=self.config, options=options)


@dataclass(frozen=True)
class TunedSearch:
    """A lexicon that spells words in the model's classes, and the scales that did best."""

    lexicon: Path
    lm: Path
    config: Path
