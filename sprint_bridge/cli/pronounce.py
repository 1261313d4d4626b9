"""The command `pronounce`."""

from typing import Annotated

from sprint_bridge import api
from sprint_bridge.cli import groups
from sprint_bridge.cli.arguments import Force, TextOutput, about, command
from sprint_bridge.cli.endings import TABLE_ENDINGS, check_ending
from sprint_bridge.cli.printing import output_lines
from sprint_bridge.util.errors import ConfigError, DataError, some_of


@command("pronounce --lexicon words.dic blorft", groups.SPEECH)
def pronounce(
    words: Annotated[
        list[str] | None, about("words to look up; G2P pronounces the OOV ones")
    ] = None,
    /,
    *,
    lexicon: Annotated[str, about("a CMU, Kaldi or Bliss lexicon, on which G2P is trained")],
    text: Annotated[str | None, about("a text file, all of whose OOV words are pronounced")] = None,
    output: TextOutput = None,
    force: Force = False,
) -> None:
    """Print pronunciations, by G2P for out-of-vocabulary (OOV) words."""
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
            f"No pronunciation for {some_of(left, 30)}: G2P has not seen all their letters in the "
            "lexicon. Write numbers and symbols out as words."
        )
