"""Shows how much of some audio is done."""

from collections.abc import Sequence

from typing_extensions import Self

from sprint_bridge.speech.corpus.utterances import Utterance
from sprint_bridge.util.log import Progress


class AudioProgress:
    """Counts the seconds of measured utterances, so that one long recording shows progress too."""

    def __init__(self, title: str, utterances: Sequence[Utterance]) -> None:
        self._total = round(sum(utterance.seconds for utterance in utterances))
        self._finished = 0.0
        self._progress = Progress(title, self._total, unit="s")

    def show(self, seconds: float) -> None:
        """Takes how far the current utterance has come."""
        self._progress.show(round(self._finished + seconds), self._total)

    def finish(self, utterance: Utterance) -> None:
        self._finished += utterance.seconds
        self.show(0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._progress.close()
