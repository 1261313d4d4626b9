"""The errors that users can act on. Each message says what is wrong, where, and what to change."""

import difflib
from collections.abc import Iterable

MAX_NAMED_WORDS = 100  # in a message about words that a system cannot say


class BridgeError(Exception):
    """Base of all errors whose message is enough without a traceback."""


class ConfigError(BridgeError):
    """A setting is wrong, in our config or in RASR's."""


class DataError(BridgeError):
    """A file is missing, damaged or of the wrong kind."""


class SegmentError(DataError):
    """One segment is unusable. `reason` is the short label under which a skip is counted."""

    def __init__(self, message: str, reason: str = "malformed") -> None:
        super().__init__(message)
        self.reason = reason


class TrainingError(BridgeError):
    """Training cannot go on."""


class Stopped(TrainingError):  # noqa: N818 - a stop on request is no fault
    """Training saved its state and ended on request."""


def did_you_mean(word: str, choices: Iterable[str], cutoff: float = 0.7) -> str:
    """Returns a sentence that suggests the nearest choice, or nothing if none is near."""
    nearest = difflib.get_close_matches(word, list(choices), n=1, cutoff=cutoff)
    return f" Did you mean `{nearest[0]}`?" if nearest else ""


def some_of(names: Iterable[object], max_shown: int = 5) -> str:
    """Lists the first few names, quoted."""
    listed = [repr(name) for name in dict.fromkeys(names)]
    rest = f" and {len(listed) - max_shown} more" if len(listed) > max_shown else ""
    return ", ".join(listed[:max_shown]) + rest
