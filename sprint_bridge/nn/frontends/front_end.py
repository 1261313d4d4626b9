"""What makes a model's features of samples. A checkpoint stores it with the weights."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, ClassVar

from sprint_bridge.util.arrays import Array
from sprint_bridge.util.errors import ConfigError

FRAMES_PER_SECOND = 100


@dataclass(frozen=True)
class FrontEnd(ABC):
    """Samples to a frame of features every 10 ms. Each kind is a subclass with its own `kind`."""

    kind: ClassVar[str]

    sample_rate: int

    @property
    def frame_samples(self) -> int:
        return self.sample_rate // FRAMES_PER_SECOND

    @property
    @abstractmethod
    def dimension(self) -> int:
        """The number of features in a frame."""

    @abstractmethod
    def features(self, samples: Array) -> Array:
        """Maps samples [N] between -1 and 1, at `sample_rate`, to [T, dimension]."""

    def describe(self) -> dict[str, Any]:
        """Returns what a config gives as `front_end`, and a checkpoint stores."""
        return {"class": self.kind, **asdict(self)}


def front_end_from(description: Mapping[str, Any]) -> FrontEnd:
    kinds = {subclass.kind: subclass for subclass in FrontEnd.__subclasses__()}
    options = dict(description)
    kind = options.pop("class", None)
    if kind not in kinds:
        raise ConfigError(f"The class of `front_end` is {kind!r}, but must be in {sorted(kinds)}.")
    try:
        return kinds[kind](**options)
    except TypeError as error:
        raise ConfigError(f"`front_end` has wrong options: {error}.") from error
