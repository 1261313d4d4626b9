"""The flags that give one run of `transcribe` its hot words or phrases."""

import os
from dataclasses import dataclass
from typing import Annotated

from cyclopts import Parameter

from sprint_bridge.cli import groups
from sprint_bridge.cli.arguments import about
from sprint_bridge.util.errors import ConfigError
from sprint_bridge.util.text import content_lines, read_text


@Parameter(name="*", group=groups.LANGUAGE)
@dataclass(frozen=True, kw_only=True)
class WordFlags:
    """Each list may come from the command line, from a file, or from both."""

    hotwords: Annotated[
        list[str] | None, about("names and terms to make likelier", several=True)
    ] = None
    hotwords_file: Annotated[str | None, about("a file with one hot word or term a line")] = None
    phrases: Annotated[
        list[str] | None, about("the only sentences; other speech is rejected", several=True)
    ] = None
    phrases_file: Annotated[str | None, about("a file with one phrase a line")] = None

    def lists(self) -> dict[str, list[str] | None]:
        """Returns the keywords of `Recogniser.with_words`."""
        return {
            "hotwords": _joined("--hotwords", self.hotwords, self.hotwords_file),
            "phrases": _joined("--phrases", self.phrases, self.phrases_file),
        }


def _joined(flag: str, texts: list[str] | None, path: str | None) -> list[str] | None:
    # G2P would pronounce a file's name like any other word.
    if names := [t for t in texts or () if os.path.splitext(t)[1] and os.path.isfile(t)]:
        raise ConfigError(
            f"{flag} takes words, but {names[0]} is a file. Give a list as {flag}-file, and the "
            f"audio before {flag}."
        )
    if path is None:
        return texts
    return [*(texts or ()), *(line for _, line in content_lines(read_text(path, "list of words")))]
