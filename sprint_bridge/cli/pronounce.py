"""The command `pronounce`."""

from typing import Annotated

from sprint_bridge import api
from sprint_bridge.cli.arguments import Force, TextOutput, about, command
from sprint_bridge.cli.endings import TABLE_ENDINGS, check_ending
from sprint_bridge.cli.printing import output_lines
from sprint_bridge.util.errors import ConfigError, DataError, some_of


@command("pronounce --lexicon words.dic blorft")
def pronounce(
    words: Annotated[list[str] | None, about("words to look up, or else to give to G2P")] = None,
    /,
    *,
    lexicon: Annotated[str, about("a CMU, Kaldi or Bliss lexicon to learn from")],
    text: Annotated[str | None, about("a file: pronounce all its OOV words")] = None,
    output: TextOutput = None,
    force: Force = False,
) -> None:
    """Print pronunciations, also of words that a lexicon lacks."""
    if not words and text is None:
        raise ConfigError("Give some words, or --text with a file of them.")
    check_ending(output, TABLE_ENDINGS)
    with output_lines(output, force) as write:
        found = api.pronounce(lexicon, words or (), text=text)
        for word, pronunciations in found.items():
            for phonemes in pronunciations:
                write(word, " ".join(phonemes))
    if left := [word for word, pronunciations in found.items() if not pronunciations]:
        raise DataError(
            f"No pronunciation for {some_of(left, 30)}: the lexicon does not teach all their "
            "letters. Write numbers and signs out as words."
        )
