"""The command `transcribe`."""

from typing import Annotated

from sprint_bridge import api
from sprint_bridge.cli.arguments import AudioDir, Force, Positive, TextOutput, about, command
from sprint_bridge.cli.printing import output_lines, problems_by_line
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
    output: TextOutput = None,
    force: Force = False,
) -> None:
    """Print the words in audio."""
    if ctm and n_best > 1:
        raise ConfigError("--ctm has the best words only. Leave it or --n-best out.")
    recogniser = api.Recogniser(system)
    results = recogniser.transcribe_all(audio_or_data, audio_dir=audio_dir, n_best=n_best)
    with problems_by_line(), output_lines(output, force) as write:
        for result in results:
            if not ctm:
                for text in result.n_best:
                    write(result.name, text)
                continue
            for word, (start, end) in zip(result.words, result.times, strict=True):
                fields = (result.recording, "1", f"{start:.2f}", f"{end - start:.2f}", word)
                write(" ".join("_".join(field.split()) for field in fields))
