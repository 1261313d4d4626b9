"""The command `transcribe`."""

from typing import Annotated

from sprint_bridge import api
from sprint_bridge.cli.arguments import (
    AudioDir,
    Force,
    Positive,
    TextOutput,
    TrustCode,
    about,
    command,
)
from sprint_bridge.cli.printing import output_lines, problems_by_line
from sprint_bridge.corpus.problems import InputError
from sprint_bridge.errors import ConfigError


@command("transcribe system hello.wav")
def transcribe(
    system: Annotated[str, about("the --output of `build`")],
    audio_or_data: Annotated[list[str], about("audio files, Kaldi folders or Bliss corpora")],
    /,
    *,
    audio_dir: AudioDir = "",
    ctm: Annotated[bool, about("print each word with its times")] = False,
    n_best: Annotated[Positive, about("print up to so many texts")] = 1,
    trust_code: TrustCode = False,
    output: TextOutput = None,
    force: Force = False,
) -> None:
    """Print the words in audio."""
    if ctm and n_best > 1:
        raise ConfigError("--ctm has the best words only. Leave it or --n-best out.")
    from sprint_bridge.formats.ctm import ctm_lines

    recogniser = api.Recogniser(system, trust_code=trust_code)
    results = recogniser.transcribe_all(audio_or_data, audio_dir=audio_dir, n_best=n_best)
    words = []
    unread = None
    with output_lines(output, force) as write:
        try:
            for result in results:
                words += result.ctm if ctm else []
                for text in [] if ctm else result.n_best:
                    write(result.name, text)
        except InputError as error:  # The output of all other files is kept.
            unread = error
        for line in ctm_lines(words):
            write(line)
    with problems_by_line():
        if unread:
            raise unread
